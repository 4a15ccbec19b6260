"""Paddle's ways of spelling layouts, sizes and padding, turned into the engine's one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from yuloh import engine as E
from yuloh.core.conversion import plain
from yuloh.engine import Value

Sizes: TypeAlias = int | Sequence[int]  # one for every spatial axis, or one for each
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_ANY_FORMAT = ("NC", "NCW", "NWC", *FORMATS[1], *FORMATS[2], *FORMATS[3])


def is_channels_last(data_format: str, dims: int | None = None) -> bool:
    """Given `dims`, the format must have that many spatial axes."""
    allowed = _ANY_FORMAT if dims is None else FORMATS[dims]
    if str(data_format).upper() not in allowed:
        raise ValueError(f"data_format must be one of {', '.join(allowed)}, got {data_format!r}")
    return data_format[1] not in "Cc"


def channels_first(x: Value, data_format: str, dims: int | None = None) -> Value:
    """A view of `x` as [batch, channels, *space]."""
    last = is_channels_last(data_format, dims)
    if x.ndim < 2 or dims not in (None, x.ndim - 2):
        rank = "2 or more" if dims is None else dims + 2
        raise ValueError(f"expected a tensor of rank {rank} ({data_format}), got shape {list(x.shape)}")
    return E.move_axis(x, -1, 1) if last else x


def in_format(y: Value, data_format: str) -> Value:
    """Undo `channels_first`."""
    return E.move_axis(y, 1, -1) if is_channels_last(data_format) else y


def per_channel(vector: Value, x: Value, what: str) -> Value:
    """`vector`, shaped to broadcast along axis 1 of `x`."""
    if vector.size != x.shape[1]:
        raise ValueError(f"{what} has shape {list(vector.shape)}, but there are {x.shape[1]} channels")
    return E.reshape(vector, (x.shape[1],) + (1,) * (x.ndim - 2))


def as_tuple(given: Any) -> tuple[Any, ...]:
    return items if isinstance(items := plain(given), tuple) else (items,)


def per_axis(given: Any, dims: int, what: str) -> tuple[Any, ...]:
    items = as_tuple(given)
    if len(items) not in (1, dims):
        raise ValueError(f"{what} must have one value or {dims}, got {list(items)}")
    return items * (dims // len(items))


def sizes(given: Any, dims: int, what: str, least: int = 1) -> tuple[int, ...]:
    items = per_axis(given, dims, what)
    if not all(hasattr(item, "__index__") and item >= least for item in items):
        raise ValueError(f"{what} must be integers of at least {least}, got {given}")
    if any(isinstance(item, int) and item >= 2**31 for item in items):  # so that no position in a kernel overflows
        raise ValueError(f"{what} must be less than 2**31, got {given}")
    return items


def padding_pairs(padding: Any, dims: int, data_format: str = "NC") -> list[tuple[int, int]]:
    """(before, after) for each spatial axis, from numbers, from flat pairs or from a pair for every axis."""
    if isinstance(padding, Sequence) and padding and all(isinstance(pair, list | tuple) for pair in padding):
        pairs = [sizes(pair, 2, "padding", 0) for pair in padding]
        if len(pairs) == dims + 2:
            channels = pairs.pop(-1 if is_channels_last(data_format) else 1)
            if any(pairs.pop(0) + channels):
                raise ValueError(f"the batch and channel axes of {data_format} cannot be padded, got {padding}")
        return list(per_axis(pairs, dims, "padding"))
    if isinstance(padding, Sequence) and len(padding) == 2 * dims:
        flat = sizes(padding, 2 * dims, "padding", 0)
        return list(zip(flat[::2], flat[1::2]))
    return [(width, width) for width in sizes(padding, dims, "padding", 0)]


def sliding_windows(
    extents: E.Shape, kernel_size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, data_format: str
) -> list[E.Sliding]:
    dims = len(extents)
    kernel, strides = sizes(kernel_size, dims, "the kernel size"), sizes(stride, dims, "stride")
    dilations = sizes(dilation, dims, "dilation")
    if not isinstance(padding, str):
        pairs = padding_pairs(padding, dims, data_format)
    elif padding.upper() == "VALID":
        pairs = [(0, 0)] * dims
    elif padding.upper() == "SAME":
        totals = [E.larger(size - 1 - (n - 1) % step, 0) for n, size, step in zip(extents, kernel, strides)]
        pairs = [(total // 2, total - total // 2) for total in totals]
        dilations = (1,) * dims  # Paddle's SAME does not dilate, and weights trained there rely on that
    else:
        raise ValueError(f"padding must be 'SAME', 'VALID' or integers, got {padding!r}")
    return list(map(E.Sliding, kernel, strides, dilations, *zip(*pairs)))


def covered_extent(window: E.Sliding, positions: int) -> int:
    """The shortest axis along which the window has this many positions."""
    return (positions - 1) * window.stride + window.reach - window.before - window.after


def filter_order(rank: int) -> tuple[int, ...]:
    """The order in memory in which the kernels read a filter's axes: the taps first."""
    return (*range(2, rank), 1, 0)
