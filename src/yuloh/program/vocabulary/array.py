"""Reshaping, joining, slicing and indexing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.tensor import Tensor
from yuloh.engine import Shape, Value
from yuloh.ops import array as A
from yuloh.program.vocabulary.attributes import attribute, dtype_code
from yuloh.program.vocabulary.creation import LISTED_VALUES, listed_values
from yuloh.program.vocabulary.entry import alike, defines, entry, on_host, registered, unused

alike("gather_nd index_select index_sample scatter scatter_nd_add where where_index size is_empty shape64 stack unbind")
alike("diagonal diag_embed broadcast_tensors")
alike("shard_index", index_num=int, nshards=int, shard_id=int)
entry("assign share_data", "X -> Out", registered("assign"))
entry("memcpy memcpy_h2d memcpy_d2h", "X -> Out", registered("assign"), dst_place_type=unused(0))
entry("shape", "Input -> Out", lambda x: E.cast(A.shape(x), E.INT32))

_LIKE = "X -> Out XShape"
entry("reshape reshape2", _LIKE, A.reshape, shape=attribute((), slots="ShapeTensor* Shape"))
entry("transpose transpose2", _LIKE, A.transpose, axis=attribute(list[int], to="perm"), data_format=unused("AnyLayout"))
entry("flatten_contiguous_range", _LIKE, A.flatten, start_axis=1, stop_axis=1)
entry("squeeze squeeze2", _LIKE, lambda x, axes: A.squeeze(x, axes or None), axes=())
entry("unsqueeze unsqueeze2", _LIKE, A.unsqueeze, axes=attribute((), to="axis", slots="AxesTensorList* AxesTensor"))
entry(
    "flatten flatten2",
    _LIKE,
    lambda x, axis: E.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))),
    axis=1,
)
entry("expand_v2", "X -> Out", A.expand, shape=attribute((), slots="Shape expand_shapes_tensor*"))
entry("tile", "X -> Out", A.tile, repeat_times=attribute((), slots="RepeatTimes repeat_times_tensor*"))
entry(
    "expand",
    "X -> Out",
    A.tile,
    expand_times=attribute((), to="repeat_times", slots="ExpandTimes expand_times_tensor*"),
)
entry("meshgrid", "X* -> Out*", lambda x: registered("meshgrid")(x, "ij"))
entry("flip reverse", "X -> Out", A.flip, axis=list[int])
entry("unstack", "X -> Y*", lambda x, axis, num: A.unstack(x, axis, num or None), axis=0, num=0)
entry("gather", "X Index -> Out", A.gather, axis=attribute(0, slots="Axis"), overwrite=unused(True))
entry("index_add", "X Index AddValue:value -> Out", A.index_add, axis=0)
entry("diag_v2", "X -> Out", A.diag, offset=0, padding_value=0.0)
entry("fill_diagonal", "X -> Out", registered("fill_diagonal"), value=0.0, offset=0, wrap=False)
entry("take_along_axis", "Input Index -> Result", lambda x, at, Axis: A.take_along_axis(x, at, Axis, False), Axis=int)
entry(
    "crop_tensor",
    "X -> Out",
    A.crop,
    shape=attribute((), slots="ShapeTensor* Shape"),
    offsets=attribute((), slots="OffsetsTensor* Offsets"),
)


@defines("put_along_axis", "Input Index Value -> Result", Axis=int)
def _put_along_axis(
    x: Value, at: Value, new: Value, Axis: int, *, Reduce: str = "assign", Include_self: bool = True
) -> Value:
    return A.put_along_axis(x, at, new, Axis, Reduce, Include_self, False)


@defines("expand_as_v2", "X Y? -> Out")
def _expand_as(x: Value, y: Value | None, *, target_shape: Shape = ()) -> Value:
    return A.expand(x, target_shape if y is None else y.shape)


@defines("roll", "X -> Out", shifts=attribute((), slots="ShiftsTensor"), axis=())
def _roll(x: Value, shifts: Shape, axis: Shape) -> Value:
    return A.roll(x, shifts, axis or None)


@defines("tril_triu", "X -> Out")
def _triangle(x: Value, *, diagonal: int = 0, lower: bool = False) -> Value:
    return (A.tril if lower else A.triu)(x, diagonal)


_AXIS = attribute(0, slots="AxisTensor")


@defines("concat", "X* -> Out", axis=_AXIS)
def _concat(parts: Sequence[Value], axis: int) -> Value:
    # Files from before Paddle 2.5, which had no 0-D tensors, join single numbers.
    return A.concat([part if part.ndim else E.reshape(part, (1,)) for part in parts], axis)


@defines("split", "X -> Out*", sections=attribute((), slots="SectionsTensorList*"), num=0, axis=_AXIS)
def _split(x: Value, sections: Shape, num: int, axis: int) -> list[Value]:
    return list(A.split(x, sections or num, axis))


def _bounds(*names: str) -> dict[str, Any]:
    return {name: attribute((), slots=f"{name.title()}Tensor {name.title()}TensorList*") for name in names}


def _key(x: Value, axes: Shape, starts: Shape, ends: Shape, steps: Shape, dropped: Shape) -> list[Any]:
    """The subscript that these describe. An axis that is dropped is indexed by its start."""
    key: list[Any] = [(None, None, None)] * x.ndim
    for axis, *span in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        key[E.normalize_axis(axis, x.ndim)] = span[0] if axis in dropped else tuple(span)
    return key


@defines("slice", "Input -> Out", axes=list[int], **_bounds("starts", "ends"), decrease_axis=())
@defines("strided_slice", "Input -> Out", axes=list[int], **_bounds("starts", "ends", "strides"), decrease_axis=())
def _slice(x: Value, axes: Shape, starts: Shape, ends: Shape, decrease_axis: Shape, strides: Shape = ()) -> Value:
    return registered("subscript")(x, tuple(_key(x, axes, starts, ends, strides, decrease_axis)))


@defines(
    "set_value", "Input ValueTensor? -> Out", axes=list[int], **_bounds("starts", "ends", "steps"), **LISTED_VALUES
)
def _set_value(
    x: Value,
    given: Value | None,
    axes: Shape,
    starts: Shape,
    ends: Shape,
    steps: Shape,
    *,
    decrease_axes: Shape = (),
    none_axes: Shape = (),
    **listed: Any,
) -> Value:
    key = _key(x, axes, starts, ends, steps, decrease_axes)
    for axis in sorted(none_axes, reverse=True):
        key.insert(axis, None)
    return registered("set_value")(
        x, listed_values(**listed | {"dtype": x.dtype}) if given is None else given, tuple(key)
    )


@defines("index_put", "x indices* value -> out")
def _index_put(x: Value, indices: Sequence[Value], value: Value, *, accumulate: bool = False) -> Value:
    if [index.dtype for index in indices] == [E.BOOL] and value.size == 1:
        mask = E.reshape(indices[0], indices[0].shape + (1,) * (x.ndim - indices[0].ndim))
        value = E.reshape(value, ())
        return x + E.where(mask, value, 0) if accumulate else A.masked_fill(x, mask, value)
    return registered("index_put")(x, indices, value, 0, accumulate)


def _resized(x: Value, axis: int, dtype: E.DType | None = None) -> Value:
    shape = list(x.shape)
    shape[axis] = E.DATA_DEPENDENT
    return Value(E.Type(tuple(shape), dtype or x.dtype))


def _unique_types(x: Value, axis: Shape, dtype: E.DType) -> list[Value]:
    values = _resized(x, axis[0]) if axis else _resized(A.flatten(x), 0)
    return [values, *(_resized(A.flatten(x), 0, dtype) for _ in range(3))]


def _repeat(x: Tensor, given: Tensor | None, Repeats: int, dim: int) -> Tensor:
    return A.repeat_interleave(x, Repeats if given is None else given, dim)


on_host("masked_select", "X Mask -> Y", A.masked_select, lambda x, mask: _resized(A.flatten(x), 0))
on_host(
    "repeat_interleave",
    "X RepeatsTensor? -> Out",
    _repeat,
    lambda x, given, Repeats, dim: (
        registered("repeat_interleave")(x, Repeats, dim) if given is None else _resized(x, dim)
    ),
    Repeats=0,
    dim=0,
)
on_host(
    "unique",
    "X -> Out Indices Index Counts",
    lambda x, axis, dtype: A.unique(x, True, True, True, axis[0] if axis else None, dtype),
    _unique_types,
    axis=(),
    dtype=dtype_code("int64"),
    is_sorted=unused(False, check=bool),
    **{f"return_{what}": unused(False) for what in ("index", "inverse", "counts")},
)
