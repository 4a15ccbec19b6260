"""Trading time for memory: running part of a model again in the backward pass, instead of keeping its activations."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from yuloh.core import tape
from yuloh.core.history import Node, new_leaf, tick
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.rng import default_generator
from yuloh.core.tensor import Tensor, set_history, wrap
from yuloh.distributed.fleet.layers.mpu.random import get_rng_state_tracker, replaying
from yuloh.jit.dy2static import convert
from yuloh.jit.recorder import CaptureRecorder
from yuloh.jit.replay import recorded_for_replay
from yuloh.utils.structure import flatten, pack_sequence_as

__all__ = ["recompute", "recompute_sequential", "recompute_hybrid"]


class _Run:
    """One recorded call of a function, and the part of the history that it added."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._start = tick()
        self.returned = call()
        made = (item for item in flatten(self.returned) if isinstance(item, Tensor) and not item.stop_gradient)
        self.outputs = list({id(tensor): tensor for tensor in made if self._added(tensor._node)}.values())
        self.inside: list[Node] = []
        self.sources: list[Node] = []  # the earlier nodes that it leads to: arguments, parameters, captured tensors
        seen, frontier = set(), [tensor._node for tensor in self.outputs]
        while frontier:
            if (node := frontier.pop()) and node not in seen:
                seen.add(node)
                if self._added(node):
                    self.inside.append(node)
                    frontier += node.parents
                else:
                    self.sources.append(node)

    def _added(self, node: Node | None) -> bool:
        return node is not None and node.rule is not None and node.time < self._start

    def gradients(self, sources: Sequence[Node], cotangents: Sequence[Tensor | None]) -> list[Tensor | None]:
        """What the cotangents of the outputs give the sources. The pass goes no further, and skips their hooks."""
        ends = {node: new_leaf(_stand_in(node)._spec) for node in sources}
        for node, end in ends.items():
            end.time = node.time  # a parent must be older than its children
        for node in self.inside:
            node.parents = tuple(ends.get(parent, parent) for parent in node.parents)
        used = [index for index, cotangent in enumerate(cotangents) if cotangent is not None]
        tape.run_backward([self.outputs[i] for i in used], [cotangents[i] for i in used], retain_graph=False)
        return [end.grad for end in ends.values()]


def _stand_in(node: Node) -> Tensor:
    """A tensor with this history and type, and no memory to speak of."""
    assert node.spec is not None
    return set_history(wrap(node.spec.device.uniform(0, node.spec.shape, node.spec.dtype), node.spec.device), node)


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments: the backward pass calls it again.

    That call sees the same precision and, unless `preserve_rng_state=False`, the same random numbers. Gradients reach
    everything that the function used, whatever `use_reentrant` says.
    """
    replays_rng = kwargs.pop("preserve_rng_state", True)
    kwargs.pop("use_reentrant", None)
    mode, rng_state = current_mode(), default_generator.get_state()
    streams = get_rng_state_tracker().get_states_tracker()
    if mode.grad and isinstance(mode.recorder, CaptureRecorder):
        return recorded_for_replay(mode.recorder, lambda: convert(function)(*args, **kwargs))
    if not mode.grad or mode.recorder:
        return function(*args, **kwargs)

    # Lists and dicts, such as a cache, may have changed by the time of the second call.
    arguments = flatten((args, kwargs))
    same_args, same_kwargs = pack_sequence_as((args, kwargs), arguments)
    first = _Run(lambda: function(*args, **kwargs))
    sources, shapes = first.sources, [tensor.shape for tensor in first.outputs]

    def backward(cotangents: list[Tensor | None]) -> list[Tensor | None]:
        if current_mode().grad:
            raise NotImplementedError("(Unimplemented) recompute: create_graph=True is not supported")
        with (
            replaying(rng_state, streams) if replays_rng else contextlib.nullcontext(),
            using_mode(grad=True, casting=mode.casting),
        ):
            second = _Run(lambda: function(*same_args, **same_kwargs))
        if (found := [tensor.shape for tensor in second.outputs]) != shapes:
            raise RuntimeError(f"recompute: the function first gave results of shapes {shapes}, and then {found}")
        return second.gradients(sources, cotangents)

    twins = {id(tensor): tensor.detach() for tensor in first.outputs}
    saved = [item for item in arguments if isinstance(item, Tensor)]
    tape.record("recompute", list(map(_stand_in, sources)), list(twins.values()), backward, saved)
    return pack_sequence_as(first.returned, [twins.get(id(item), item) for item in flatten(first.returned)])


def chained(functions: Sequence[Callable[..., Any]], x: Any) -> Any:
    for function in functions:
        x = function(x)
    return x


def recompute_sequential(ctx: Mapping[str, Any], functions: Iterable[Callable[..., Any]], x: Any, **kwargs: Any) -> Any:
    """Call each function on the last one's result, in `ctx["segments"]` runs. All but the last run are recomputed."""
    functions, segments = list(functions), ctx.get("segments", 1)
    if not 0 < segments <= len(functions):
        raise ValueError(f"(InvalidArgument) {len(functions)} functions cannot make {segments} segments")
    kwargs.setdefault("preserve_rng_state", ctx.get("preserve_rng_state", True))
    size = len(functions) // segments
    for start in range(0, last := size * (segments - 1), size):
        x = recompute(functools.partial(chained, functions[start : start + size]), x, **kwargs)
    return chained(functions[last:], x)


def recompute_hybrid(ctx: Mapping[str, Any], function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`recompute`. The arguments stay whole and where they are, whatever `ctx` says."""
    return recompute(function, *args, **kwargs)
