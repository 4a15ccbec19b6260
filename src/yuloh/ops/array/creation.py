"""New tensors: constant, evenly spaced, or copied from other data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased, formerly_positional
from yuloh.core.conversion import plain, to_tensor
from yuloh.core.dlpack import share_array
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import current_mode
from yuloh.core.mutation import clone, is_recorded, store
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.engine.sizes import is_static
from yuloh.engine.varying import is_varying
from yuloh.ops.array.arguments import Ints, PlaceLike, Scalar, ShapeLike, as_ints, attach, delivered, variadic

__all__ = [
    "full", "zeros", "ones", "empty", "full_like", "zeros_like", "ones_like", "empty_like",
    "arange", "linspace", "logspace", "eye", "meshgrid", "assign", "from_numpy",
]  # fmt: skip


def _filled(shape: Ints, value: Value, dtype: E.DType) -> Value:
    if value.size != 1:
        raise ValueError(f"the fill value must be a single number, got shape {list(value.shape)}")
    return E.full(as_ints(shape), E.reshape(E.stop_gradient(value), ()), dtype)


@operator("fill_constant", names={"value": "ValueTensor"})
def _full(shape: Ints, value: Value, dtype: DTypeLike) -> Value:
    natural = value.dtype if (value.type.weak and value.dtype == E.BOOL) or E.is_complex(value.dtype) else None
    return _filled(shape, value, numpy_dtype(dtype, natural))


@operator("fill_any_like")
def _full_like(x: Value, value: Value, dtype: DTypeLike) -> Value:
    return _filled(x.shape, value, numpy_dtype(dtype, x.dtype))


@aliased
def full(
    shape: ShapeLike,
    fill_value: Scalar | str,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`fill_value` everywhere. Without a dtype, any real number but a boolean gives the default float type."""
    value = float(fill_value) if isinstance(fill_value, str) else fill_value
    return delivered(_full(shape, value, dtype), out, device, requires_grad)


@variadic(0)
@aliased
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of zeros. The sizes may also come as separate arguments."""
    return delivered(_full(shape, 0, dtype), out, device, requires_grad)


@variadic(0)
@aliased
def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of ones. The sizes may also come as separate arguments."""
    return delivered(_full(shape, 1, dtype), out, device, requires_grad)


@aliased
def full_like(
    x: Tensor,
    fill_value: Scalar,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`fill_value` in the shape of `x`, and by default in its dtype."""
    return delivered(_full_like(x, fill_value, dtype), None, device, requires_grad)


@aliased
def zeros_like(
    x: Tensor,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Zeros in the shape of `x`, and by default in its dtype."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


@aliased
def ones_like(
    x: Tensor,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Ones in the shape of `x`, and by default in its dtype."""
    return full_like(x, 1, dtype, device=device, requires_grad=requires_grad)


# Stale memory would make a program's results depend on what ran before it.
empty, empty_like = zeros, zeros_like


@operator("range")
def _arange(start: Value, step: Value, count: int, dtype: DTypeLike) -> Value:
    working = E.FLOAT64 if E.is_inexact(dtype) else E.INT64
    return E.cast(E.iota((count,), 0, working) * step + start, dtype)


def _progression(bounds: list[Any], dtype: E.DType) -> tuple[Any, Any, int]:
    """The start, the step and the count, from the start, the end and the step."""
    is_exact = is_varying(*bounds) and E.is_integer(dtype) and all(isinstance(bound, int) for bound in bounds)
    if is_exact or (not is_static(*bounds) and not any(isinstance(bound, float) and bound % 1 for bound in bounds[1:])):
        start, end, step = (bound if not isinstance(bound, float) else int(bound) for bound in bounds)
        if isinstance(bounds[0], float) and E.is_inexact(dtype):  # whole steps reach a whole end just as soon from here
            start = math.floor(bounds[0]) if step > 0 else math.ceil(bounds[0])
        return bounds[0] if E.is_inexact(dtype) else start, step, E.larger(-((start - end) // step), 0)
    if not all(map(math.isfinite, bounds)) or not (bounds[2] if E.is_inexact(dtype) else int(bounds[2])):
        raise ValueError(f"(InvalidArgument) arange: start, end and step {bounds} give no finite range of {dtype}")
    if E.is_inexact(dtype):
        # Counted in the result's precision, which decides whether a value within rounding of `end` is included.
        first, last, stride = np.array(bounds, E.FLOAT32 if dtype == E.FLOAT32 else E.FLOAT64)
        count = math.ceil((last - first) / stride)
    else:
        bounds = [int(bound) for bound in bounds]
        count = len(range(*bounds))
    return bounds[0], bounds[2], max(count, 0)


@operator("arange")
def _arange_between(step: float, start: float, end: float, dtype: DTypeLike) -> Value:
    """For a program, in which the bounds may be variables."""
    return _arange(*_progression([start, end, step], dtype), dtype)


def _is_float(bound: Any) -> bool:
    return E.is_inexact(bound._spec.dtype) if isinstance(bound, Tensor) else np.asarray(bound).dtype.kind == "f"


@formerly_positional("name")
def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """From `start` up to but excluding `end`: int64 if all three are integers, else the default float type."""
    bounds: list[Any] = [0, start, step] if end is None else [start, end, step]
    dtype = numpy_dtype(dtype, None if any(map(_is_float, bounds)) else E.INT64)
    if current_mode().recorder and any(isinstance(bound, Tensor) for bound in bounds):
        result = _arange_between(bounds[2], bounds[0], bounds[1], dtype)
    else:
        result = _arange(*_progression([n.item() if hasattr(n, "item") else n for n in bounds], dtype), dtype)
    return delivered(result, out, device, requires_grad)


def _spaced(start: Operand, stop: Operand, num: int) -> Value:
    num = int(num) if isinstance(num, float) else num
    if num < 0:
        raise ValueError(f"num must not be negative, got {num}")
    first, last = (_filled((), E.as_value(end), E.FLOAT64) for end in (start, stop))
    position, steps = E.iota((num,), 0, E.FLOAT64), E.larger(num - 1, 1)
    return E.where(position < steps, first + position * (last - first) / steps, last)


@operator("linspace")
def _linspace(start: Operand, stop: Operand, num: int, dtype: DTypeLike) -> Value:
    dtype = numpy_dtype(dtype)
    ends = (start, stop) if E.is_inexact(dtype) else (E.cast(start, dtype), E.cast(stop, dtype))
    return E.cast(_spaced(*ends, num), dtype)


@aliased
def linspace(
    start: float | Tensor,
    stop: float | Tensor,
    num: int | Tensor,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`num` evenly spaced values, both ends included."""
    return delivered(_linspace(start, stop, num, dtype), out, device, requires_grad)


@operator("logspace")
def logspace(
    start: Operand, stop: Operand, num: int, base: Operand = 10.0, dtype: DTypeLike = None, name: str | None = None
) -> Value:
    """`base` to the power of each of `linspace(start, stop, num)`."""
    return E.cast(E.power(_filled((), E.as_value(base), E.FLOAT64), _spaced(start, stop, num)), numpy_dtype(dtype))


@operator("eye")
def _eye(num_rows: int, num_columns: int | None, dtype: DTypeLike) -> Value:
    shape = (num_rows, num_rows if num_columns is None else num_columns)
    if min(shape) < 0:
        raise ValueError(f"shape {list(shape)} has a negative size")
    return E.cast(E.equal(E.iota(shape, 0, E.INT32), E.iota(shape, 1, E.INT32)), numpy_dtype(dtype))


@aliased
def eye(
    num_rows: int | Tensor,
    num_columns: int | Tensor | None = None,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere, by default square."""
    return delivered(_eye(num_rows, num_columns, dtype), out, device, requires_grad)


@operator("meshgrid")
def _meshgrid(x: Sequence[Value], indexing: str) -> list[Value]:
    if indexing not in ("ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', got {indexing!r}")
    if not x or any(vector.ndim > 1 for vector in x):
        raise ValueError(f"expected one or more vectors, got shapes {[list(vector.shape) for vector in x]}")
    axes = [1, 0, *range(2, len(x))] if indexing == "xy" and len(x) > 1 else range(len(x))
    lines = [
        E.reshape(vector, [vector.size if a == axis else 1 for a in range(len(x))]) for vector, axis in zip(x, axes)
    ]
    return [E.broadcast_to(line, [x[axis].size for axis in axes]) for line in lines]


def meshgrid(*args: Any, indexing: str | None = "ij", name: str | None = None) -> list[Tensor]:
    """Each vector spread over the grid that they span together. They may come as one list."""
    return _meshgrid(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args, indexing or "ij")


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, an array or numbers, written into `output` if that is given."""
    if isinstance(x, Tensor):
        copy = clone(x)
    else:  # unlike in `to_tensor`, floats stay double and a number becomes a vector
        copy = to_tensor(x if isinstance(x, np.ndarray) else np.array(plain(x), ndmin=1))
    if output is not None and output.is_leaf and is_recorded(output) and output._spec.type == copy._spec.type:
        store(output, copy)  # a parameter stays a leaf
        return output
    return delivered(copy, output, None, False)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares the array's memory."""
    return share_array(ndarray)


@method
def new_full(
    var: Tensor,
    size: ShapeLike,
    fill_value: Scalar,
    *,
    dtype: DTypeLike = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Like `full`, with this tensor's dtype unless another is given."""
    return full(size, fill_value, var.dtype if dtype is None else dtype, device=device, requires_grad=requires_grad)


def _new_filled(value: int) -> Callable[..., Tensor]:
    @variadic(1)
    def new(
        var: Tensor,
        size: ShapeLike,
        *,
        dtype: DTypeLike = None,
        device: PlaceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        """`new_full` with ones for `new_ones`, and otherwise with zeros."""
        return new_full(var, size, value, dtype=dtype, device=device, requires_grad=requires_grad)

    return new


attach(new_zeros=_new_filled(0), new_ones=_new_filled(1), new_empty=_new_filled(0))
