"""Tensors as text, laid out as Paddle does it, since documentation and logs are compared with that."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.core.parameter import Parameter
from yuloh.core.tensor import Tensor, method
from yuloh.engine.device import on_host

_INDENT = len("Tensor(")


@dataclasses.dataclass
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Change how tensors print. One of more than `threshold` elements shows `edgeitems` at each end of an axis."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, kind := type(getattr(_Options, name))):
            raise TypeError(f"{name} must be of type {kind.__name__}, got {value!r}")
        if value < 0:
            raise ValueError(f"{name} must not be negative, got {value}")
    vars(_options).update(given)


def _text(number: Any) -> str:
    style = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    if isinstance(number, complex):
        return f"({number.real:{style}}{number.imag:+{style}}j)"
    if not isinstance(number, float):
        return str(number)
    return f"{number:.0f}." if np.ceil(number) == number and not _options.sci_mode else format(number, style)


def _shown(array: np.ndarray, edge: int | None) -> np.ndarray:
    """The elements that will be printed."""
    for axis, size in enumerate(array.shape):
        if edge is not None and size > 2 * edge:
            array = array[(slice(None),) * axis + (np.r_[:edge, size - edge : size],)]
    return array


def _cell_format(numbers: list[Any]) -> tuple[Callable[[Any], str], int]:
    """How to print each of the numbers so that they line up, and the width that they then have."""
    texts = list(map(_text, numbers))
    width = max(map(len, texts), default=0)
    signed = any((number.real, number.imag) < (0, 0) for number in numbers)

    def cell(number: Any) -> str:
        text = _text(number)
        return (" " + text if signed and len(text) < width and not text.startswith("-") else text).ljust(width)

    return cell, width


def _block(array: np.ndarray, indent: int, edge: int | None, cell: Callable[[Any], str], width: int) -> str:
    size = len(array)
    positions = range(size) if edge is None or size <= 2 * edge else [*range(edge), None, *range(size - edge, size)]
    newline = "\n" * max(array.ndim - 1, 1) + " " * (indent + 1)
    if array.ndim > 1:
        lines = ["..." if i is None else _block(array[i], indent + 1, edge, cell, width) for i in positions]
    else:
        cells = ["..." if i is None else cell(array.item(i)) for i in positions]
        per_line = max((_options.linewidth - indent) // (width + 2), 1)
        lines = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    return f"[{f',{newline}'.join(lines)}]"


def elements_text(array: np.ndarray, indent: int = _INDENT) -> str:
    array = on_host(array)
    if not array.ndim:
        return _text(array.item())
    edge = _options.edgeitems if array.size > _options.threshold else None
    return _block(array, indent, edge, *_cell_format(_shown(array, edge).ravel().tolist()))


@method
def __repr__(self: Tensor) -> str:
    heading = "Parameter containing:\n" if isinstance(self, Parameter) else ""
    facts = (
        f"shape={list(self.shape)}, dtype={self._spec.dtype}, place={self.place}, stop_gradient={self.stop_gradient}"
    )
    return f"{heading}Tensor({facts},\n{' ' * _INDENT}{elements_text(self._data)})"


@method
def __format__(self: Tensor, format_spec: str) -> str:
    """A 0-D tensor formats as its number, and so does any single element if a format is given."""
    if not self.ndim or (format_spec and self.size == 1):
        return format(self.item(), format_spec)
    return object.__format__(self, format_spec)
