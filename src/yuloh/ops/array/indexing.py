"""Reading and writing at positions given by integer tensors. A negative position counts from the end."""

from __future__ import annotations

from typing import Any

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.array.arguments import Ints, as_ints, attach, given_an_axis
from yuloh.ops.array.joining import extent

__all__ = [
    "gather", "index_select", "gather_nd", "index_sample", "take", "take_along_axis", "take_along_dim",
    "scatter", "scatter_", "scatter_nd", "scatter_nd_add", "index_add", "index_add_", "index_fill", "index_fill_",
    "put_along_axis", "scatter_add", "scatter_add_", "scatter_reduce", "shard_index",
]  # fmt: skip

_REDUCTIONS: dict[str, Any] = {
    "assign": "set",
    **dict.fromkeys(["add", "sum", "mean"], "add"),
    **dict.fromkeys(["mul", "multiply", "prod"], "multiply"),
    "amax": "maximum",
    "amin": "minimum",
}


def _within(index: Value, size: int) -> Value:
    """For the operators at which Paddle reports a stray index as ValueError rather than IndexError."""
    return E.in_range(index, -size, size)


def _vector(index: Value) -> Value:
    """An index that is 0-D, a vector or a single column, with the column as a vector."""
    if index.shape[1:] not in ((), (1,)):
        raise ValueError(f"the index must be a vector, got shape {list(index.shape)}")
    return E.reshape(index, index.shape[:1])


def _coordinates(index: Value) -> list[Value]:
    """The last axis of an index, as an index per axis."""
    return [E.squeeze(E.narrow(index, -1, axis, 1), -1) for axis in range(extent(index, -1))]


def _along(x: Value, index: Value, axis: int, broadcast: bool) -> list[Value]:
    """The indices that take `index` along one axis. On the others they span `x`, or with no broadcast `index`."""
    axis = E.normalize_axis(axis, x.ndim)
    others = [sizes for a, sizes in enumerate(zip(index.shape, x.shape)) if a != axis]
    if index.ndim != x.ndim or not all(1 in (m, n) or m == n if broadcast else m <= n for m, n in others):
        raise ValueError(f"indices of shape {list(index.shape)} do not suit {list(x.shape)} along axis {axis}")
    return [index if a == axis else E.iota(x.shape if broadcast else index.shape, a) for a in range(x.ndim)]


@method
@operator("take_along_axis", names={"arr": "Input", "indices": "Index", "axis": "Axis"}, outputs=["Result"])
def take_along_axis(
    arr: Value, indices: Value, axis: int, broadcast: bool = True, *, out: Tensor | None = None
) -> Value:
    """For `axis=1`, `out[i, j] = arr[i, indices[i, j]]`."""
    return E.gather(arr, _along(arr, indices, axis, broadcast))


take_along_dim = take_along_axis
attach(take_along_dim=take_along_axis)


@aliased
def _gather_along(x: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return take_along_axis(x, index, dim, False, out=out)


@method
@given_an_axis(_gather_along)
@operator("gather")
def gather(
    x: Value, index: Value, axis: int | None = None, name: str | None = None, out: Tensor | None = None
) -> Value:
    """The listed positions of one axis. `gather(x, axis, index)` is `take_along_axis` without broadcasting."""
    return E.gather(x, [_vector(index)], axis or 0)


@aliased
def _select_along(x: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    return index_select(x, index, dim, out=out)


@method
@given_an_axis(_select_along)
@operator("index_select", names={"axis": "dim"})
def index_select(x: Value, index: Value, axis: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The listed positions of one axis, which stays even if the index is 0-D."""
    return E.gather(x, [_within(E.reshape(_vector(index), [index.size]), extent(x, axis))], axis)


@method
@operator("gather_nd")
def gather_nd(x: Value, index: Value, name: str | None = None) -> Value:
    """The last axis of `index` holds coordinates in the first axes of `x`."""
    if extent(index, -1) > x.ndim:
        raise ValueError(f"an index of shape {list(index.shape)} has too many coordinates for {list(x.shape)}")
    coordinates = list(map(_within, _coordinates(index), x.shape))
    return E.gather(x, coordinates) if coordinates else E.broadcast_to(x, index.shape[:-1] + x.shape)


@method
@operator("index_sample")
def index_sample(x: Value, index: Value) -> Value:
    """`out[i, j] = x[i, index[i, j]]`, with no negative positions."""
    if x.ndim != 2 or index.shape[:-1] != x.shape[:1]:
        raise ValueError(f"expected matrices with equally many rows, got {list(x.shape)} and {list(index.shape)}")
    return E.gather(x, E.along_axis(E.in_range(index, 0, x.shape[1]), 1))


@method
@operator("take")
def take(x: Value, index: Value, mode: str = "raise", name: str | None = None) -> Value:
    """Elements by flat position. One that is out of range may "raise", "wrap" around or "clip" to an end."""
    choices = {
        "raise": _within(index, x.size),
        "wrap": index % E.larger(x.size, 1),
        "clip": E.minimum(E.maximum(index, 0), x.size - 1),
    }
    if mode not in choices:
        raise ValueError(f"mode must be one of {list(choices)}, got {mode!r}")
    return E.gather(E.reshape(x, [x.size]), [choices[mode]])


@method
@operator("put_along_axis", names={"arr": "Input", "indices": "Index", "values": "Value"}, outputs=["Result"])
def put_along_axis(
    arr: Value,
    indices: Value,
    values: Value,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Value:
    """A copy of `arr` with `values` where `take_along_axis` would read, replacing or combined with what was there."""
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce must be one of {list(_REDUCTIONS)}, got {reduce!r}")
    positions, combine = _along(arr, indices, axis, broadcast), _REDUCTIONS[reduce]
    if not broadcast and values.size != 1:
        if values.ndim != indices.ndim or any(m < n for m, n in zip(values.shape, indices.shape)):
            raise ValueError(f"values of shape {list(values.shape)} do not cover indices of {list(indices.shape)}")
        values = E.strided_slice(values, [E.Span(0, size) for size in indices.shape])
    if not include_self and combine != "set":
        neutral = {"add": 0, "multiply": 1} | dict(zip(("maximum", "minimum"), E.extremes(arr.dtype)))
        arr = E.scatter(arr, positions, neutral[combine])
    result = E.scatter(arr, positions, values, combine=combine)
    if reduce != "mean":
        return result
    counts = E.maximum(E.scatter(E.full(arr.shape, int(include_self), E.INT64), positions, 1, combine="add"), 1)
    return result / counts if E.is_inexact(arr.dtype) else E.cast(result // counts, arr.dtype)


@method
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`put_along_axis` without broadcasting, with PyTorch's parameters."""
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


@method
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_reduce` with a sum."""
    return scatter_reduce(input, dim, index, src, "add")


@aliased
def _scatter_along(
    x: Tensor, dim: int, index: Tensor, src: Any = None, reduce: str | None = None, value: Any = None
) -> Tensor:
    return scatter_reduce(x, dim, index, value if src is None else src, reduce or "assign")


@method
@given_an_axis(_scatter_along)
@operator("scatter", names={"index": "Ids"})
def scatter(
    x: Value, index: Value, updates: Value, overwrite: bool = True, name: str | None = None, out: Tensor | None = None
) -> Value:
    """A copy of `x` with the listed rows replaced. A repeated row gets its last update, or else their sum.

    `scatter(x, axis, index, values)` is `put_along_axis` without broadcasting.
    """
    rows = [index := _vector(index)]
    if index.ndim and updates.ndim == x.ndim:
        updates = E.narrow(updates, 0, 0, E.smaller(index.size, updates.shape[0]))
    if updates.shape != index.shape + x.shape[1:]:
        raise ValueError(f"updates of shape {list(updates.shape)} do not suit {index.size} rows of {list(x.shape)}")
    return E.scatter(x, rows, updates) if overwrite else E.scatter(E.scatter(x, rows, 0), rows, updates, combine="add")


@method
@operator("scatter_nd_add")
def scatter_nd_add(x: Value, index: Value, updates: Value, name: str | None = None) -> Value:
    """`x` with `updates` added where `gather_nd` would read."""
    if updates.shape != (expected := gather_nd(x, index).shape):
        raise ValueError(f"updates must have shape {list(expected)}, got {list(updates.shape)}")
    if coordinates := _coordinates(index):
        return E.scatter(x, coordinates, updates, combine="add")
    return x + E.reduce_sum(updates, range(index.ndim - 1))


@method
@operator("scatter_nd")
def scatter_nd(index: Value, updates: Value, shape: Ints, name: str | None = None) -> Value:
    """`scatter_nd_add` into zeros."""
    return scatter_nd_add(E.full(as_ints(shape), 0, updates.dtype), index, updates)


@aliased
def _add_along(
    x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1, out: Tensor | None = None
) -> Tensor:
    return index_add(x, index, dim, source, alpha, out=out)


@method
@given_an_axis(_add_along)
@operator("index_add", names={"value": "AddValue"})
def index_add(
    x: Value,
    index: Value,
    axis: int,
    value: Value,
    alpha: float = 1,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """`x` with `alpha * value` added where `index_select` would read."""
    if value.shape != (expected := index_select(x, index, axis).shape):
        raise ValueError(f"value must have shape {list(expected)}, got {list(value.shape)}")
    positions = _within(E.reshape(index, [index.size]), extent(x, axis))
    return E.scatter(x, [positions], value if alpha == 1 else value * alpha, axis, "add")


@method
@operator("index_fill")
def index_fill(x: Value, index: Value, axis: int, value: Operand, name: str | None = None) -> Value:
    """A copy of `x` with `value` where `index_select` would read."""
    return E.scatter(x, [_vector(index)], value, axis)


@method
@operator("shard_index", names={"input": "X"})
def shard_index(input: Value, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Value:
    """Each index counted from the start of one of `nshards` equal ranges, or `ignore_value` if it lies in another."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_id {shard_id} is outside [0, {nshards})")
    size = -(-index_num // nshards)
    local = E.in_range(input, 0, index_num) - shard_id * size
    return E.where((local >= 0) & (local < size), local, ignore_value)


scatter_, scatter_add_, index_add_, index_fill_, put_along_axis_ = map(
    in_place, (scatter, scatter_add, index_add, index_fill, put_along_axis)
)
