"""The backward pass: one loop over the history, newest node first, which never recurses."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from heapq import heappop, heappush
from typing import Any

import numpy as np

from yuloh.core.conversion import as_tensor
from yuloh.core.drawing import draw_history
from yuloh.core.history import ZEROS, Branch, Node, Rule, new_node, owner, writes
from yuloh.core.mode import CaptureError, current_mode, recording_tape, set_mode
from yuloh.core.mutation import clone, is_recorded
from yuloh.core.selected_rows import SelectedRows, merged_rows, selected_rows
from yuloh.core.spec import Spec
from yuloh.core.tensor import Tensor, method, set_history, wrap
from yuloh.core.watching import Watched, watchers
from yuloh.engine.dtypes import is_inexact
from yuloh.engine.interpreter import QUIET

_NODE, _TIME = operator.attrgetter("_node"), operator.attrgetter("time")


def _as_tensor(gradient: Any, spec: Spec | None) -> Tensor:
    return gradient if isinstance(gradient, Tensor) else wrap(gradient, spec.device if spec else None)


def _private(gradient: Tensor) -> Tensor:
    """A gradient for user code, which may write to it while its memory is still on its way to other nodes."""
    return gradient if gradient.is_selected_rows() else clone(gradient)


def _widened(gradient: Tensor) -> Tensor:
    if not gradient.is_selected_rows():
        return gradient.astype("float32")
    rows, values = merged_rows(gradient)
    return selected_rows(rows, values.astype("float32"), len(gradient))


def _checked(gradient: Any, spec: Spec, giver: str) -> Tensor:
    """A gradient from user code, with the type of the tensor that it belongs to."""
    gradient = as_tensor(gradient)
    if gradient._spec.shape != spec.shape:
        if not gradient.size == 1 == np.prod(spec.shape):
            raise ValueError(
                f"(InvalidArgument) {giver} gave a gradient of shape {list(gradient.shape)} "
                f"for a tensor of shape {list(spec.shape)}"
            )
        gradient = gradient.reshape(spec.shape)
    return gradient if gradient._spec.dtype == spec.dtype else gradient.astype(spec.dtype)


def _early_turns(outputs: Sequence[Tensor]) -> dict[Node, float]:
    """For each leaf whose gradient is awaited, a time just after its last reader's. By age it would come at the end."""
    last_reads: dict[Node, int] = {}
    frontier = [tensor._node for tensor in outputs if tensor._node]
    seen = set(frontier)
    while frontier:
        for parent in (node := frontier.pop()).parents:
            if parent.on_grad:
                last_reads[parent] = max(last_reads.get(parent, node.time), node.time)
            if parent not in seen:
                seen.add(parent)
                frontier.append(parent)
    return {leaf: time + number / (len(last_reads) + 1) for number, (leaf, time) in enumerate(last_reads.items(), 1)}


def _totals(parents: Sequence[Node], sums: dict[Node, Any], wanted: Sequence[bool]) -> list[Any]:
    """For each parent, the sum that its gradient can be added to, if any. Empty where the rule should run as usual."""
    if sums.keys().isdisjoint(parents) or len(set(parents)) < len(parents) or False in wanted:
        return []
    return list(map(sums.get, parents))


def _watched(rule: Rule, run: Callable[..., Sequence[Any]], totals: Sequence[Any] = ()) -> Callable[..., Sequence[Any]]:
    return Watched(f"{rule.name}_grad", run, lambda _: totals) if watchers and not isinstance(rule, Branch) else run


class _Pass:
    """One walk. Gradients travel as arrays, or with `create_graph` as tensors that have histories of their own."""

    def __init__(self, retain_graph: bool, create_graph: bool) -> None:
        self.retain_graph, self.create_graph = retain_graph, bool(create_graph)
        self.targets: dict[Any, Any] | None = None  # where to collect gradients, instead of in `.grad`
        self.wanted: dict[Node, tuple[bool, ...]] = {}  # for each node that leads to a target, which parents do
        self._claimed: dict[int, weakref.ref[np.ndarray]] = {}  # memory that a tensor already holds, by id

    def _claim(self, array: np.ndarray) -> bool:
        """Note that a tensor holds this memory. False if another already did."""
        memory = array if array.base is None else owner(array)
        if (earlier := self._claimed.get(key := id(memory))) and earlier() is memory:
            return False
        self._claimed[key] = weakref.ref(memory)
        return True

    def _enter(self, gradient: Tensor) -> Any:
        """A gradient from user code, as it travels."""
        if gradient.is_selected_rows():
            return gradient
        self._claim(gradient._data)
        return gradient if self.create_graph else gradient._data

    def own(self, gradient: Any, spec: Spec) -> Tensor:
        """The gradient as a tensor that can be written to without changing any other."""
        if not isinstance(tensor := gradient, Tensor):
            tensor = wrap(gradient, spec.device)
        elif tensor.is_selected_rows():
            return tensor
        array = tensor._data
        return tensor if array.flags.writeable and 0 not in array.strides and self._claim(array) else clone(tensor)

    def _watch(self, node: Node, gradient: Any) -> Any:
        spec = node.spec
        assert spec is not None
        for hook in list(node.hooks.values()) if node.hooks else ():
            shown = _private(_as_tensor(gradient, spec))
            replacement = hook(shown)
            gradient = self._enter(shown if replacement is None else _checked(replacement, spec, "a hook"))
        if node.keeps_grad and self.targets is None:
            if node.widens_grad:
                gradient = _widened(_as_tensor(gradient, spec))
            while True:
                if (before := node.grad) is None or before is ZEROS:
                    total = self.own(gradient, spec)
                else:
                    total = _as_tensor(self._add(spec, before, gradient), spec)
                if node.grad is before:  # or else another thread added to it meanwhile
                    node.grad = total
                    break
            if node.on_grad:
                node.on_grad()
        return gradient

    def _add(self, spec: Spec | None, a: Any, b: Any) -> Any:
        if spec is None:  # a joint node; a result that a gradient's own history revived arrives by a second branch
            for index, part in b.items():
                a[index] = self._add(_as_tensor(part, None)._spec, a[index], part) if index in a else part
            return a
        if isinstance(a, SelectedRows) and isinstance(b, SelectedRows):
            return a.joined(b)
        total = _as_tensor(a, spec) + _as_tensor(b, spec)
        return total if self.create_graph else total._data

    def run(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> None:
        """Call it in a copy of the context, which takes its settings along however it ends."""
        set_mode(current_mode().in_backward[self.create_graph])
        for variable, setting in QUIET.items():
            variable.set(setting)
        pending: dict[Node, Any] = {}
        sums: dict[Node, Any] = {}  # the large ones among those that were added up here, and so are not shared
        heap: list[tuple[float, Node]] = []
        turns: dict[Node, float] | None = None
        array, targets, releases = np.ndarray, self.targets, not self.retain_graph
        usual = targets is None and not self.create_graph and not watchers
        parents: Sequence[Any] = [tensor._node for tensor in outputs]
        parts: Sequence[Any] = list(map(self._seed, outputs, seeds))
        while True:
            for parent, part in zip(parents, parts):
                if part is None:
                    continue
                if (earlier := pending.get(parent)) is None:
                    pending[parent] = part
                    if parent.on_grad and turns is None:
                        turns = _early_turns(outputs)
                    heappush(heap, (turns.get(parent, parent.time) if turns else parent.time, parent))
                elif type(earlier) is array and type(part) is array:
                    (pending[parent],) = parent.spec.add(earlier, part)
                    if parent.spec.is_summed_in_place:
                        sums[parent] = pending[parent]
                else:
                    sums.pop(parent, None)
                    pending[parent] = self._add(parent.spec, earlier, part)
            parents = parts = ()
            part = earlier = None
            if not heap:
                return
            time, node = heappop(heap)
            gradient = pending.pop(node)
            if sums:
                sums.pop(node, None)
            if node.watched and (targets is None or node.rule):  # as in Paddle, a leaf's hooks serve only its `.grad`
                gradient = self._watch(node, gradient)
            if targets is not None and node in targets:
                targets[node] = gradient
            if (rule := node.rule) is None:
                continue
            if not usual:
                wanted = (True,) * len(node.parents) if targets is None else self.wanted.get(node, ())
                if True not in wanted:
                    continue
            if (saved := node.saved) is None:
                raise RuntimeError(
                    f"(PermissionDenied) {rule.name}: an earlier backward pass released what this one needs; "
                    "give that one retain_graph=True"
                )
            if writes.latest < time:
                writes.check(node)
            parents = node.parents
            if usual and rule.is_heavy and releases:
                held, node.saved, saved = list(saved), None, None
                parts = rule.run_releasing(held, gradient)
            elif sums and rule.accumulates and (totals := _totals(parents, sums, self.wanted.get(node, ()))):
                parts = _watched(rule, rule.accumulating(totals), totals)(*saved, gradient)
            elif usual:
                parts = rule.run(*saved, gradient)
            else:
                if self.create_graph:
                    parts = rule.differentiably(node, gradient, wanted)
                else:
                    parts = _watched(rule, rule.restricted(wanted))(*saved, gradient)
                if False in wanted:
                    parts = [part if keep else None for part, keep in zip(parts, wanted)]
            if type(rule) is _UserRule:
                parts = [part if part is None else self._enter(part) for part in parts]
            if saved and releases:
                node.saved = saved = None

    def collect(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        seeds: Sequence[Tensor | None],
        barriers: Sequence[Tensor],
    ) -> list[Tensor | None]:
        """Like `run`, but only as far as the inputs, whose gradients it gives."""
        targets: dict[Any, Any] = {x._node: None for x in inputs if x._spec.requires_grad}
        self.targets = targets
        oldest = max(map(_TIME, targets)) if targets else 0
        seen = set(map(_NODE, barriers))
        found, frontier = [], list(map(_NODE, outputs))
        while frontier:
            if (node := frontier.pop()) and node not in seen and node.time <= oldest:
                seen.add(node)
                found.append(node)
                frontier += node.parents
        found.sort(key=_TIME)
        for node in reversed(found):
            if True in (wanted := tuple(map(self.wanted.__contains__, node.parents))) or node in targets:
                self.wanted[node] = wanted
        self.run(outputs, seeds)
        return [
            self.own(targets[x._node], x._spec) if x._spec.requires_grad and targets[x._node] is not None else None
            for x in inputs
        ]

    def _seed(self, output: Tensor, seed: Tensor | None) -> Any:
        if not (output._spec.requires_grad and is_inexact(output._spec.dtype)):
            return None
        if seed is None:
            array = output._data
            ones = np.ones_like(array) if array.ndim or type(array) is not np.ndarray else np.array(1, array.dtype)
            return wrap(ones, output._spec.device) if self.create_graph else ones
        return self._enter(_checked(seed, output._spec, "the caller"))


# What to call when the outermost backward pass ends, if one is running.
_afterwards: ContextVar[list[Callable[[], None]] | None] = ContextVar("afterwards", default=None)


def after_backward(action: Callable[[], None]) -> bool:
    """Have the running backward pass call `action` at its end. False if it was already going to."""
    actions = _afterwards.get()
    assert actions is not None
    if is_new := action not in actions:
        actions.append(action)
    return is_new


def run_backward(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], retain_graph: bool, create_graph: bool = False
) -> None:
    """Add to `.grad` of every leaf that the outputs depend on. A seed of None means ones."""
    if tape := recording_tape():
        tape.backward(outputs, seeds, retain_graph)
    elif _afterwards.get() is not None:
        copy_context().run(_Pass(retain_graph, create_graph).run, outputs, seeds)
    else:
        actions: list[Callable[[], None]] = []
        (context := copy_context()).run(_afterwards.set, actions)
        context.run(_Pass(retain_graph, create_graph).run, outputs, seeds)
        for action in actions:
            action()


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    retain_graph: bool,
    create_graph: bool,
    barriers: Sequence[Tensor] = (),
) -> list[Tensor | None]:
    """The gradient for each input, or None if none reaches it. No gradient passes through `barriers`."""
    if tape := recording_tape():
        return tape.gradients(outputs, inputs, seeds, create_graph, barriers)
    return copy_context().run(_Pass(retain_graph, create_graph).collect, outputs, inputs, seeds, barriers)


class _UserRule(Rule):
    """A backward function on tensors."""

    def __init__(self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.name = name
        self._inputs = [tensor._spec for tensor in inputs]
        self._outputs = [tensor._spec for tensor in outputs]
        self.run = self._run

    def _run(self, backward: Callable[..., Any], *rest: Any) -> list[Any]:
        arrived = rest[-1]
        cotangents = [_as_tensor(arrived[i], spec) if i in arrived else None for i, spec in enumerate(self._outputs)]
        parts = backward([None if part is None else _private(part) for part in cotangents])
        return [
            None if part is None else _checked(part, spec, self.name)
            for part, spec in zip(parts, self._inputs, strict=True)
            if spec.requires_grad
        ]


def record(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    backward: Callable[[list[Tensor | None]], Sequence[Tensor | None]],
    saved: Sequence[Tensor] = (),
) -> None:
    """Enter a computation in the history, if any input wants a gradient.

    `backward` maps the gradient of each output (None if unused) to the gradient of each input. It is refused if one
    of `saved` has been overwritten by then. For a leaf it may give SelectedRows.
    """
    if not is_recorded(*inputs):
        return
    parents = [tensor._node for tensor in inputs if tensor._spec.requires_grad and tensor._node]
    joint = new_node(None, _UserRule(name, inputs, outputs), parents, [backward, *(item._data for item in saved)])
    for index, tensor in enumerate(outputs):
        if is_inexact(tensor._spec.dtype):
            set_history(tensor, new_node(tensor._spec, Branch(name, index), [joint]))


class HookHandle:
    _numbers = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._hook_id = hooks, next(self._numbers)
        hooks[self._hook_id] = hook

    def remove(self) -> bool:
        return self._hooks.pop(self._hook_id, None) is not None


def _watched_node(tensor: Tensor, purpose: str) -> Node:
    if tensor.stop_gradient or tensor._node is None:
        raise RuntimeError(f"{purpose}: tensor {tensor.name} has stop_gradient=True, so it gets no gradient")
    tensor._node.watched = True
    return tensor._node


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Call `hook` with this tensor's gradient in each backward pass. What it returns replaces the gradient."""
    if (tape := recording_tape()) and not self.stop_gradient:
        return tape.register_hook(self, hook)
    node = _watched_node(self, "register_hook")
    if node.hooks is None:
        node.hooks = {}
    return HookHandle(node.hooks, hook)


@method
def retain_grads(self: Tensor) -> None:
    """Keep the gradient in `.grad` although this tensor is not a leaf."""
    if not self.stop_gradient:
        if recording_tape():
            raise CaptureError("a program does not keep the gradients of its intermediate results")
        _watched_node(self, "retain_grads").keeps_grad = True


@method
def backward(
    self: Tensor,
    grad_tensor: Tensor | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add this tensor's gradient to `.grad` of each leaf that it depends on. `grad_tensor` defaults to ones."""
    if dump_backward_graph_path is not None:
        draw_history([self], dump_backward_graph_path)
    run_backward([self], [grad_tensor], retain_graph)
