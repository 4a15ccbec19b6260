"""Rounding to a fixed grid. The whole numbers are held in floating point."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor, to_tensor
from yuloh.nn import Layer

_SMALLEST_SCALE = 1e-30  # so that a tensor of zeros stays zeros


class _Grid(Layer):
    """`scales` is the value of the top level: one number, one for each index of `quant_axis`, or a row per group."""

    def __init__(
        self,
        scales: Any,
        zero_point: Any = None,
        quant_axis: int | None = None,
        bit_length: int = 8,
        group_size: int = 128,
    ) -> None:
        super().__init__()
        self.register_buffer("_scales", to_tensor(scales, "float32"))
        self.register_buffer("_zero_point", to_tensor(0 if zero_point is None else zero_point, "float32"))
        self._quant_axis, self._group_size, self._top = quant_axis, group_size, 2 ** (bit_length - 1) - 1

    @classmethod
    def from_quanter(cls, quanter: Any) -> Any:
        grid = quanter.scales(), quanter.zero_points(), quanter.quant_axis(), quanter.bit_length()
        return cls(*grid, getattr(quanter, "group_size", 128))

    def _spread(self, values: Tensor, x: Tensor) -> Tensor:
        if values.ndim == 2:
            return values.repeat_interleave(self._group_size, 0)
        if values.size == 1:
            return values.reshape([])
        return values.reshape([-1] + [1] * (x.ndim - 1 - (self._quant_axis or 0) % x.ndim))


class LinearQuanter(_Grid):
    """From values to levels."""

    def forward(self, input: Tensor) -> Tensor:
        levels = input / self._spread(self._scales, input).clip(_SMALLEST_SCALE) * self._top
        return (
            (levels.round() + self._spread(self._zero_point, input)).clip(-self._top - 1, self._top).astype(input.dtype)
        )


class LinearDequanter(_Grid):
    """From levels to values."""

    def forward(self, input: Tensor) -> Tensor:
        levels = input - self._spread(self._zero_point, input)
        return (levels * self._spread(self._scales, input) / self._top).astype(input.dtype)


class LinearQuanterDequanter(Layer):
    """Both in turn. Weights that are stored as levels need no `quanter`."""

    def __init__(self, quanter: Layer | None, dequanter: Layer) -> None:
        super().__init__()
        self._quanter, self._dequanter = quanter, dequanter

    @classmethod
    def from_quanter(cls, quanter: Any) -> LinearQuanterDequanter:
        return cls(LinearQuanter.from_quanter(quanter), LinearDequanter.from_quanter(quanter))

    def forward(self, input: Tensor) -> Tensor:
        return self._dequanter(input if self._quanter is None else self._quanter(input))


class ConvertibleQuantedLayer(Layer):
    """A layer with quanters, which says which of them belong to weights so that `convert` can store those as levels."""

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        """The names of each weight and its quanter."""
        raise NotImplementedError(f"{type(self).__name__} must define weights_to_quanters")
