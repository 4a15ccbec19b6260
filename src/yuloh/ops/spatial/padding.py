"""Extending a tensor's edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.spatial.geometry import FORMATS, is_channels_last

__all__ = ["pad", "zeropad2d"]

# From positions beyond either end of an axis of some size, the positions inside that they copy.
_SOURCES: dict[str, Callable[[Value, int], Value]] = {
    "reflect": lambda at, size: size - 1 - E.absolute(size - 1 - E.absolute(at)),
    "replicate": lambda at, size: E.minimum(E.maximum(at, 0), size - 1),
    "circular": lambda at, size: at % size,
}


def _extended(x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    size, widest = x.shape[axis], max(before, after)
    if widest <= 0:
        return x
    if size == 0 or (mode == "reflect" and widest >= size):
        raise ValueError(f"axis {axis} of shape {list(x.shape)} is too short for {mode} padding of {widest}")

    def border(start: int, width: int) -> list[Value]:
        return [E.gather(x, [_SOURCES[mode](E.iota((width,)) + start, size)], axis)] if width > 0 else []

    return E.concat([*border(-before, before), x, *border(size, after)], axis)


def _widths(x: Value, pad: Sequence[int], data_format: str | None, from_first: bool) -> list[tuple[int, int]]:
    """(before, after) for every axis."""
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad must hold two numbers each for at most {x.ndim} axes, got {list(pad)}")
    pairs = list(zip(pad[::2], pad[1::2]))
    if len(pairs) == x.ndim:
        return pairs if from_first else pairs[::-1]
    spatial = len(pairs) == x.ndim - 2 and len(pairs) in FORMATS
    if data_format is not None and is_channels_last(data_format, len(pairs) if spatial else None) and spatial:
        pairs.insert(0, (0, 0))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@operator("pad", names={"pad": "paddings"})
def pad(
    x: Value,
    pad: Sequence[int],
    mode: str = "constant",
    value: Operand = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Value:
    """Add elements before and after some axes, or remove them where a width is negative.

    `pad` lists (before, after) from the last axis backward, skipping the channels if it names just the spatial axes.
    When it names every axis, it runs from the first unless `pad_from_left_axis` is false.
    """
    if mode != "constant" and mode not in _SOURCES:
        raise Unmet(f"mode must be one of constant, {', '.join(_SOURCES)}, got {mode!r}")
    widths = _widths(x, pad, data_format, pad_from_left_axis)
    if mode != "constant":
        for axis, (before, after) in enumerate(widths):
            x = _extended(x, axis, before, after, mode)
        widths = [(min(before, 0), min(after, 0)) for before, after in widths]
    if any(size + min(before, 0) + min(after, 0) < 0 for size, (before, after) in zip(x.shape, widths)):
        raise ValueError(f"pad {list(pad)} removes more than there is of shape {list(x.shape)}")
    return E.pad(x, widths, E.reshape(value, ()) if isinstance(value, Value) else value)


@operator("zeropad2d")
def zeropad2d(x: Value, padding: Sequence[int], data_format: str = "NCHW", name: str | None = None) -> Value:
    """Add zeros to the left, right, top and bottom."""
    return pad(x, padding, data_format=data_format)
