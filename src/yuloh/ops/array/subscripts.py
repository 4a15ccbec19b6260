"""`x[key]` and `x[key] = value`.

A key acts in two steps. Its integers, slices and new axes give a view; its lists, integer tensors and masks then
pick from that view. So, as in Paddle and unlike in NumPy, an integer never moves an axis: `x[0, :, i]` is `x[0][:, i]`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.conversion import as_tensor, to_tensor
from yuloh.core.errors import USER_ERRORS, blame
from yuloh.core.mode import current_mode
from yuloh.core.mutation import in_place, is_recorded, overwrite, unaliased, wrote_directly
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method, wrap
from yuloh.core.views import link_views
from yuloh.engine import Value
from yuloh.engine.device import ARRAYS
from yuloh.ops.array.joining import unbind
from yuloh.ops.array.selection import masked_fill, masked_select, nonzero
from yuloh.ops.array.shaping import moveaxis

__all__ = ["index_put", "index_put_"]

_BASIC = frozenset({int, slice, NoneType, EllipsisType})

# A key of those types, with each slice as a tuple so that it can be hashed.
Frozen: TypeAlias = tuple[Any, ...]


class _Position(NamedTuple):
    """A 0-D tensor in a key, which a program reads as an integer when it runs."""

    tensor: Tensor


def _frozen(key: Sequence[Any]) -> Frozen:
    return tuple([(item.start, item.stop, item.step) if type(item) is slice else item for item in key])


def _spelled_out(key: Sequence[Any], widths: Sequence[int], shape: Sequence[int]) -> list[Any]:
    """The key with its ellipsis, written or implied, as whole slices. `widths` are the axes that each item takes."""
    if (spare := len(shape) - sum(widths)) < 0:
        raise E.AxisError(f"{sum(widths)} indices are too many for shape {list(shape)}")
    ellipses = [position for position, item in enumerate(key) if item is ...] or [len(key)]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    return [*key[: ellipses[0]], *[slice(None)] * spare, *key[ellipses[0] + 1 :]]


def _locate(x: Value, key: Frozen) -> tuple[list[E.Span], list[int]]:
    """What a key selects from each axis, and the shape of the view."""
    spans: list[E.Span] = []
    shape = []
    for item in _spelled_out(key, [item is not None and item is not ... for item in key], x.shape):
        if item is None:
            shape.append(1)
            continue
        size = x.shape[len(spans)]
        if isinstance(item, tuple | slice):
            spans.append(E.Span.of(slice(*item) if isinstance(item, tuple) else item, size))
            shape.append(spans[-1].length)
        elif -size <= item < size:
            spans.append(E.Span(E.from_start(item, size), 1))
        else:
            raise IndexError(f"index {item} is out of bounds for axis {len(spans)} with size {size}")
    return spans, shape


def _fitted(value: Value, shape: Sequence[int]) -> Value:
    """A value to assign, broadcast to its place. It may have surplus leading axes of size 1."""
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = E.squeeze(value, 0)
    return E.broadcast_to(value, shape)


@operator("subscript", view=True)
def _getitem(x: Value, key: Frozen) -> Value:
    spans, shape = _locate(x, key)
    return E.reshape(E.strided_slice(x, spans), shape)


@operator("set_value", names={"x": "Input", "value": "ValueTensor"})
def _setitem(x: Value, value: Value, key: Frozen) -> Value:
    spans, shape = _locate(x, key)
    return E.update_slice(x, E.reshape(_fitted(E.cast(value, x.dtype), shape), [span.length for span in spans]), spans)


@operator("index_get")
def _pick(x: Value, indices: Sequence[Value], axis: int) -> Value:
    return E.gather(x, indices, axis)


@operator("select", view=True)
def _select(x: Value, index: Value, axis: int) -> Value:
    return E.gather(x, [index], axis)


@operator("index_put")
def _put(x: Value, indices: Sequence[Value], value: Value, axis: int, accumulate: bool) -> Value:
    if indices:
        value = _fitted(E.cast(value, x.dtype), E.gather(x, indices, axis).shape)
        return E.scatter(x, indices, value, axis, "add" if accumulate else "set")
    value = _fitted(E.cast(value, x.dtype), x.shape)
    return x + value if accumulate else value


@operator("index_put_", updates=["x"])
def _put_in_place(x: Value, indices: Sequence[Value], value: Value, axis: int) -> Value:
    return _put(x, indices, value, axis, False)


def _view(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    if (mode := current_mode()).recorder or (mode.grad and x._spec.requires_grad):
        return _getitem(x, _frozen(key))
    # With no gradient to derive, the array can slice itself. A plan for each key would make a walk through a
    # data set compile at every step.
    array = x._data[key]
    view = wrap(array if isinstance(array, ARRAYS) else x._data[(*key, ...)], x._spec.device)
    link_views(x, (view,))
    return view


def _item(item: Any, x: Tensor) -> Any:
    """One item of a key, as one of the basic types, a mask, or an integer tensor with at least one axis."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, np.integer):
        return int(item)
    if not isinstance(item, Tensor | np.ndarray | np.bool_ | bool | list | tuple | range):
        raise ValueError(f"a tensor cannot be indexed by {item!r}")
    index = as_tensor(item, x)
    if index._spec.dtype == E.BOOL:
        return index
    if E.is_integer(index._spec.dtype):
        return index if index.ndim else int(index) if current_mode().recorder is None else _Position(index)
    if index.size:
        raise ValueError(f"indices must be integers or booleans, got {index._spec.dtype}")
    return index.astype("int64")


def _with_positions(key: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([item.tensor if type(item) is _Position else item for item in key])


def _is_whole(item: Any) -> bool:
    return type(item) is slice and item.start is item.stop is item.step is None


def _position_axis(key: Sequence[Any]) -> int | None:
    """The axis, if a program's key only takes one position on it. As an input, that needs no plan for each value."""
    if current_mode().recorder and key and isinstance(last := key[-1], Tensor) and not last.ndim:
        return len(key) - 1 if E.is_integer(last._spec.dtype) and all(map(_is_whole, key[:-1])) else None
    return None


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item._spec.dtype == E.BOOL


def _is_pick(item: Any) -> bool:
    return isinstance(item, Tensor) and item._spec.dtype != E.BOOL


def _masks_all(key: Sequence[Any], x: Tensor) -> bool:
    return len(key) == 1 and _is_mask(key[0]) and key[0]._spec.shape == x._spec.shape


def _resolve(x: Tensor, key: Sequence[Any]) -> tuple[Tensor, list[Tensor], int, tuple[Any, ...], list[int]]:
    """A view of `x`, the indices that pick from it, and the first of the adjacent axes that they index.

    Then how the view was made: by which basic key, if any, and by moving which axes to the front.
    """
    key = [_item(item, x) for item in key]
    first = 0
    while first < len(key) and _is_whole(key[first]):
        first += 1
    if first < len(key) <= x.ndim and all(map(_is_pick, key[first:])):  # the usual cases, quickly
        return x, key[first:], first, (), []
    widths = [item.ndim if _is_mask(item) else item is not None and item is not ... for item in key]
    basic: list[Any] = []
    picks: dict[int, Tensor] = {}  # by axis of the view
    masks: dict[int, Tensor] = {}
    for item in _spelled_out(key, widths, x._spec.shape):
        axis = sum(type(earlier) not in (int, _Position) for earlier in basic)
        if not isinstance(item, Tensor):
            basic.append(item)
        elif not _is_mask(item):
            picks[axis] = item
            basic.append(slice(None))
        else:  # a 0-D mask applies to a new axis
            masks[axis] = item if item.ndim else item[None]
            basic += [slice(None)] * item.ndim or [None]
    window = () if all(map(_is_whole, basic)) else _with_positions(basic)
    view = _view(x, window) if window else x
    for axis, mask in masks.items():
        if any(a != b and -1 not in (a, b) for a, b in zip(mask._spec.shape, view._spec.shape[axis:])):
            raise IndexError(f"a mask of shape {list(mask.shape)} does not match {list(view.shape)} at axis {axis}")
        picks.update(enumerate(nonzero(mask, as_tuple=True), axis))
    axes = sorted(picks)
    indices = [picks[axis] for axis in axes]
    if axes and axes[-1] - axes[0] >= len(axes):  # axes that are not adjacent go to the front
        return moveaxis(view, axes, range(len(axes))), indices, 0, window, axes
    return view, indices, min(axes, default=0), window, []


def _replaced(x: Tensor, key: Sequence[Any], value: Any, accumulate: bool = False) -> Tensor:
    """A copy of `x` with `value` at the key. A program has no views to write through, so they are undone instead."""
    if (axis := _position_axis(key)) is not None:
        return _put(x, [key[-1]], value, axis, accumulate)
    view, indices, axis, window, moved = _resolve(x, key)
    result = _put(view, indices, value, axis, accumulate)
    result = moveaxis(result, range(len(moved)), moved) if moved else result
    return _setitem(x, result, _frozen(window)) if window else result


@method
def __getitem__(x: Tensor, key: Any) -> Tensor:
    key = key if type(key) is tuple else (key,)
    try:
        if _BASIC.issuperset(map(type, key)):
            return _view(x, key)
        if (axis := _position_axis(key)) is not None:
            return _select(x, key[-1], axis)
        if _masks_all(key, x):
            return masked_select(x, key[0])
        view, indices, axis, _, _ = _resolve(x, key)
        return _pick(view, indices, axis) if indices else view
    except USER_ERRORS as error:
        blame("getitem", error)
        raise


def _update(function: Callable[..., Tensor], x: Tensor, *arguments: Any) -> None:
    if not wrote_directly(function, x, *arguments):
        overwrite(x, function(x, *arguments))


def _assign(x: Tensor, key: tuple[Any, ...], value: Any) -> None:
    recorded = is_recorded(x, value) or current_mode().recorder is not None
    if _BASIC.issuperset(map(type, key)):
        if recorded:
            _update(_setitem, x, value, _frozen(key))
        else:
            _put_in_place(_view(x, key), (), unaliased(value, x), 0)
    elif _masks_all(key, x) and not getattr(value, "ndim", 0):
        _update(masked_fill, x, key[0], value)  # one pass, and no sizes that depend on the mask
    elif recorded:
        overwrite(x, _replaced(x, key, value))
    else:
        view, indices, axis, _, _ = _resolve(x, key)
        _put_in_place(view, [unaliased(index, x) for index in indices], unaliased(value, x), axis)


@method
def __setitem__(x: Tensor, key: Any, value: Any) -> None:
    try:
        if isinstance(value, list | tuple):
            value = to_tensor(value, x.dtype)
        _assign(x, key if type(key) is tuple else (key,), value)
    except USER_ERRORS as error:
        blame("setitem", error)
        raise


@method
def __iter__(x: Tensor) -> Iterator[Tensor]:
    # The gradient of `unbind` is one concatenation, where each row's own would fill a whole array.
    count = len(x)
    return iter(unbind(x)) if is_recorded(x) else (_view(x, (row,)) for row in range(count))


@method
@aliased
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """A copy of `x` with `value` at `x[indices]`, or with `accumulate` added there, once for each occurrence."""
    return _replaced(x, indices, value, accumulate)


index_put_ = in_place(index_put)
