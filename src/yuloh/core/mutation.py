"""Writing into tensors: what that does to their memory, to their history and to their views'."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS, blame
from yuloh.core.history import owner
from yuloh.core.mode import current_mode
from yuloh.core.operator import Operator, operator
from yuloh.core.tensor import EagerTensor, Tensor, method, set_history, wrap
from yuloh.core.views import base_of, live_views, positions_in_base
from yuloh.engine import Value
from yuloh.engine.dtypes import category


@method
@operator("assign")
def clone(x: Value, name: str | None = None) -> Value:
    """A copy, through which gradients flow."""
    return x


@operator("memcpy", updates=["target"])
def _store(target: Value, x: Value) -> Value:
    return x


@operator("view_read")
def _read_view(base: Value, positions: Value) -> Value:
    return E.gather(E.reshape(base, [base.size]), [positions])


@operator("view_write")
def _write_view(base: Value, positions: Value, x: Value) -> Value:
    return E.reshape(E.scatter(E.reshape(base, [base.size]), [positions], x), base.shape)


@operator("write")
def _write_all(base: Value, x: Value) -> Value:
    # `base` stays in the history, so that it gets a gradient of zero rather than none.
    return E.where(E.constant(True), E.cast(x, base.dtype), base)


def shares_memory(a: Tensor, b: Any) -> bool:
    return isinstance(b, Tensor) and current_mode().recorder is None and owner(a._data) is owner(b._data)


def unaliased(source: Any, target: Tensor) -> Any:
    """`source`, copied if writing into `target` could change it."""
    return clone(source) if shares_memory(target, source) else source


def store(target: Tensor, source: Any) -> None:
    """Copy elements into `target`, casting and broadcasting, and leave its history as it is."""
    if (
        isinstance(source, EagerTensor)
        and source._spec.device is not target._spec.device
        and not current_mode().recorder
    ):
        source = wrap(source._data, target._spec.device)
    _store(target, unaliased(source, target))


def is_recorded(*tensors: Any) -> bool:
    """Whether an operation on these would enter the history."""
    for item in tensors:
        if isinstance(item, Tensor) and item._spec.requires_grad:
            return current_mode().grad
    return False


def _refuse_leaf(tensor: Tensor) -> None:
    if tensor.is_leaf and is_recorded(tensor):
        raise ValueError(
            f"leaf tensor {tensor.name} has stop_gradient=False and cannot be changed in place; "
            "use paddle.no_grad(), or change a clone"
        )


def write(target: Tensor, source: Any) -> Tensor:
    """Like `overwrite`, for a number or any tensor that broadcasts to `target`."""
    if current_mode().recorder is None and is_recorded(base_of(target), source):
        return overwrite(target, _write_all(target, source))
    store(target, source)
    return target


def overwrite(target: Tensor, result: Tensor) -> Tensor:
    """Make `target` hold `result`, in its own memory. Its base and all their views take on the new history."""
    if current_mode().recorder:
        return write(target, result)
    if result._spec.shape != target._spec.shape:
        raise ValueError(f"a result of shape {list(result.shape)} cannot be written into {list(target.shape)}")
    base = base_of(target)
    if not (is_recorded(base, result) and E.is_inexact(target._spec.dtype)):
        store(target, result)
        return target
    _refuse_leaf(base)
    if base is not target:
        history = _write_view(base, wrap(positions_in_base(target, base), base._spec.device), result)
    elif result._spec is target._spec.tracked(True) and not result.is_leaf:
        history = result
    else:
        history = _write_all(base, result)
    if result._data is not target._data:
        store(target, result)
    set_history(base, history._node)
    for view in live_views(base):
        set_history(view, _read_view(base, wrap(positions_in_base(view, base), base._spec.device))._node)
    return target


def rebind(target: Tensor, result: Tensor) -> Tensor:
    """Make `target` be `result`: for in-place operators that change the shape or the dtype."""
    if recorder := current_mode().recorder:
        return recorder.rebind(target, result)
    if views := live_views(target):  # they need a base that keeps the old shape and history
        former = set_history(target.detach(), target._node if target._spec.requires_grad else None)
        for view in views:
            view._base = former
    keeps_leaf = target._spec.requires_grad and not result._spec.requires_grad and target.is_leaf
    target._data, target._spec, target._node = result._data, result._spec, result._node
    target._base, target._sharers = result._base, None
    if result._sharers is not None:
        result._share_with(target)
    if keeps_leaf:
        target.stop_gradient = False
    return target


@method
def _receive(out: Tensor, result: Tensor) -> None:
    """Serve as the `out` argument of an operator."""
    if out._spec.type == result._spec.type and not (out.is_leaf and is_recorded(out)):
        overwrite(out, result)
    else:
        rebind(out, result)


def _check_fits(result: Any, target: Any) -> None:
    if category(result.dtype) > category(target.dtype):
        raise ValueError(f"a result of {result.dtype} cannot be written into {target.dtype}")


@functools.cache
def _twin(original: Operator) -> Callable[..., Any]:
    """An operator with the same formula, whose result updates its first input."""
    first = next(iter(original.inputs))

    @functools.wraps(original.body)
    def body(**arguments: Any) -> Value:
        result, target = original.body(**arguments), arguments[first]
        _check_fits(result, target)
        if result.shape != target.shape:
            raise ValueError(f"a result of shape {list(result.shape)} cannot be written into {list(target.shape)}")
        return result

    twin = original.twin = Operator(original.type, body, {}, (), [first], False, None)
    twin.name, twin.is_twin = f"{original.name}_", True
    return twin.dispatcher()


def _overlaps(target: Tensor, others: Iterable[Any]) -> bool:
    for item in others:
        if item is target or (target._sharers and shares_memory(target, item)):
            return True
        if type(item) in (list, tuple) and _overlaps(target, item):
            return True
    return False


def wrote_directly(function: Any, target: Tensor, *others: Any) -> bool:
    """Write an operator's result into its first input with no temporary, unless that is a view or another input."""
    sharers, mode = target._sharers, current_mode()
    if mode.recorder or (sharers and (target._base is not None or sharers.whole is not target._data)):
        return False
    if _overlaps(target, others) or (target._spec.requires_grad and mode.grad and target.is_leaf):
        return False
    if (result := _twin(function.operator)(target, *others)) is not None:
        overwrite(target, result)
    return True


def in_place(function: Callable[..., Tensor], reshapes: bool = False) -> Callable[..., Tensor]:
    """The form of a function, named with a trailing underscore and also a method, that writes into its first argument.

    With `reshapes`, the result may have another shape or dtype, and the tensor takes those on.
    """
    name, formula = f"{function.__name__}_", getattr(function, "operator", None)
    if formula and (function.__wrapped__ is not formula.body or formula.run or formula.updates):  # type: ignore[attr-defined]
        formula = None  # it does more than call its formula

    @functools.wraps(function)
    def changed(*args: Any, **kwargs: Any) -> Tensor:
        if not args:
            first = next(iter(inspect.signature(function).parameters))
            args = (kwargs.pop(first if first in kwargs else "input"),)
        target = args[0]
        if reshapes:
            _refuse_leaf(target)
            return rebind(target, function(*args, **kwargs))
        if formula and not kwargs and wrote_directly(function, *args):
            return target
        if is_recorded(*args, *kwargs.values()):  # the gradient may need the elements that are about to go
            args = tuple(unaliased(item, target) for item in args)
            kwargs = {key: unaliased(item, target) for key, item in kwargs.items()}
        try:
            result = function(*args, **kwargs)
            _check_fits(result._spec, target._spec)
            return overwrite(target, result)
        except USER_ERRORS as error:
            blame(name, error)
            raise

    changed.__name__ = changed.__qualname__ = name
    changed.__doc__ = f"`{function.__name__}`, written into the first argument."
    return method(changed)
