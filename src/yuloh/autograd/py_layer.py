"""Operations whose gradient the user writes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.core import tape
from yuloh.core.history import Branch, Node, new_node
from yuloh.core.mode import current_mode, recording_tape, using_mode
from yuloh.core.mutation import is_recorded, overwrite
from yuloh.core.packing import Packed
from yuloh.core.spec import Spec
from yuloh.core.tensor import Tensor, set_history, wrap
from yuloh.core.views import live_views

__all__ = ["PyLayer", "PyLayerContext", "Function"]


def _members(item: Any) -> Sequence[Any]:
    return item if isinstance(item, list | tuple) else [item]


def _tensors_in(item: Any) -> list[Tensor]:
    """An argument or result takes part in differentiation if it is a tensor, or a list with tensors in it."""
    return [member for member in _members(item) if isinstance(member, Tensor)]


def _with_tensors(item: Any, replacements: Any) -> Any:
    """The same nesting, with each tensor exchanged for the next of `replacements`."""
    if isinstance(item, Tensor):
        return next(replacements)
    if not _tensors_in(item):
        return item
    return type(item)([next(replacements) if isinstance(member, Tensor) else member for member in item])


class PyLayerContext:
    """What one call of a PyLayer's `forward` leaves for its `backward`. It takes any attribute."""

    container: tuple[Any, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    not_inplace_tensors: tuple[Tensor, ...] = ()
    materialize_grads = True
    _joint: weakref.ref[Node] | None = None  # weak, since that node holds this context
    _result_indices: tuple[int | None, ...] = ()  # for each saved tensor, which result it is

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors for `backward`, which is refused if one has been overwritten by then."""
        self.container = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        saved = tuple(item.tensor() if isinstance(item, Packed) else item for item in self.container)
        joint = self._joint() if self._joint and current_mode().grad else None
        if joint is None:
            return saved
        # The gradient may be differentiated in turn, so saved results need their history.
        return tuple(
            item if index is None else set_history(item.detach(), _branch(joint, index, item))
            for item, index in zip(saved, self._result_indices)
        )

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Give these results `stop_gradient=True`."""
        self.non_differentiable = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Leave the history of these inputs alone, although `forward` returns them."""
        self.not_inplace_tensors = args

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether the gradient of an unused result reaches `backward` as zeros, the default, or as None."""
        self.materialize_grads = value


def _branch(joint: Node, index: int, result: Tensor) -> Node:
    return new_node(result._spec.tracked(True), Branch(joint.name(), index), [joint])


def _zeros(spec: Spec) -> Tensor:
    return wrap(np.zeros(spec.shape, spec.dtype), spec.device)


class _Backward:
    """A PyLayer's `backward` as the tape calls it. It keeps the types of the inputs and results, not their memory."""

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, arguments: list[Any], results: list[Any]) -> None:
        self.layer, self.context = layer, context
        self.input_groups = [[tensor._spec for tensor in _tensors_in(item)] for item in arguments]
        self.result_groups = [(isinstance(item, Tensor), [t._spec for t in _tensors_in(item)]) for item in results]

    def __call__(self, cotangents: list[Tensor | None]) -> list[Tensor | None]:
        arrived, arguments = iter(cotangents), []
        for is_lone, specs in self.result_groups:
            group = [
                _zeros(spec) if part is None and self.context.materialize_grads else part
                for spec, part in zip(specs, arrived)
            ]
            arguments.append(group[0] if is_lone else group)
        return self._per_input(self.layer.backward(self.context, *arguments))

    def _per_input(self, returned: Any) -> list[Tensor | None]:
        groups, given = self.input_groups, list(_members(returned))
        if len(groups) == 1 and len(given) == len(groups[0]) > 1:  # the gradients of a lone list, not nested again
            given = [given]
        if len(given) > len(groups) or any(spec.requires_grad for specs in groups[len(given) :] for spec in specs):
            raise self._miscounted(len(given), f"{len(groups)} tensor inputs")
        parts: list[Tensor | None] = []
        for specs, item in zip(groups, given + [None] * len(groups)):
            members = [None] * len(specs) if item is None else _members(item)
            if len(members) != len(specs):
                raise self._miscounted(len(members), f"a list of {len(specs)} tensors")
            parts += members
        return parts

    def _miscounted(self, count: int, inputs: str) -> ValueError:
        return ValueError(f"(InvalidArgument) {self.layer.__name__}.backward returned {count} gradients for {inputs}")


def _take_history(target: Tensor, result: Tensor) -> Tensor:
    """Give an input that `forward` wrote to the history of the result that shares its memory."""
    if target._base is None and not live_views(target) and (target.stop_gradient or not target.is_leaf):
        return set_history(target, result._node)
    return overwrite(target, result)


class PyLayer:
    """Subclass this with static methods `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    `backward` takes a gradient for each tensor that `forward` returned, and returns one for each tensor that it took.
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        raise NotImplementedError("a PyLayer must define backward to be differentiated")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` without recording it, and enter `backward` in the history as its gradient."""
        if recording := recording_tape():
            return recording.py_layer(cls, args, kwargs)
        arguments = [item for item in (*args, *kwargs.values()) if _tensors_in(item)]
        inputs = [tensor for item in arguments for tensor in _tensors_in(item)]
        versions = {id(tensor): tensor.inplace_version for tensor in inputs}
        context = PyLayerContext()
        with using_mode(grad=False):
            returned = cls.forward(context, *args, **kwargs)
        results = [item for item in _members(returned) if _tensors_in(item)]
        if not (results and is_recorded(*inputs)):
            return returned

        # The caller gets twins. If the context held the very tensors that lead back to it, none would be freed.
        originals = [tensor for item in results for tensor in _tensors_in(item)]
        outputs = [tensor.detach() for tensor in originals]
        kept = context.container
        if current_mode().packing:
            context.container = tuple(Packed(item) if isinstance(item, Tensor) else item for item in kept)
        saved = [tensor for item in context.container for tensor in _tensors_in(item)]
        tape.record(cls.__name__, inputs, outputs, _Backward(cls, context, arguments, results), saved)
        constant, untouched = set(map(id, context.non_differentiable)), set(map(id, context.not_inplace_tensors))
        indices = {}
        for index, (original, output) in enumerate(zip(originals, outputs)):
            key = id(original)
            if key in constant or output._node is None:
                set_history(output, None)
                continue
            context._joint = weakref.ref(output._node.parents[0])
            if key not in versions:
                indices[key] = index
            elif versions[key] != original.inplace_version and key not in untouched:
                outputs[index] = _take_history(original, output)
        context._result_indices = tuple(indices.get(id(item)) for item in kept)

        twins = iter(outputs)
        members = [_with_tensors(item, twins) for item in _members(returned)]
        return getattr(returned, "_make", type(returned))(members) if isinstance(returned, list | tuple) else members[0]


Function = PyLayer
