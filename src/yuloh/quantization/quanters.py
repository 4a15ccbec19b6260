"""Rounding while training."""

from __future__ import annotations

from yuloh import Tensor
from yuloh.core.mutation import store
from yuloh.nn import Layer
from yuloh.nn.initializer import Constant
from yuloh.nn.param_attr import ParamAttr
from yuloh.quantization.factory import BaseQuanter, QuanterFactory

__all__ = ["FakeQuanterWithAbsMaxObserver"]


class FakeQuanterWithAbsMaxObserverLayer(BaseQuanter):
    def __init__(
        self,
        layer: Layer,
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: str = "float32",
    ) -> None:
        super().__init__()
        self._moving_rate, self._bit_length = moving_rate, bit_length
        self._scale, self._state, self._accum = (
            self.create_parameter([1], ParamAttr(initializer=Constant(start), trainable=False), dtype)
            for start in (0.001, 1.0, 1.0)
        )

    def forward(self, input: Tensor) -> Tensor:
        x = input.detach().astype(self._scale.dtype)
        if self.training:
            store(self._state, self._state * self._moving_rate + 1)
            store(self._accum, self._accum * self._moving_rate + x.abs().max())
            store(self._scale, self._accum / self._state)
        scale, top = self._scale.reshape([]).clip(1e-30), 2 ** (self._bit_length - 1) - 1
        rounded = ((x / scale).clip(-1, 1) * top).round() * scale / top
        return rounded.astype(input.dtype) + (input - input.detach())  # the gradient passes straight through

    def scales(self) -> Tensor:
        return self._scale

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._bit_length


class FakeQuanterWithAbsMaxObserver(QuanterFactory):
    """Rounds to a grid whose scale is a moving average of each batch's largest magnitude."""

    def __init__(
        self, moving_rate: float = 0.9, bit_length: int = 8, dtype: str = "float32", name: str | None = None
    ) -> None:
        super().__init__(name=name, moving_rate=moving_rate, bit_length=bit_length, dtype=dtype)

    def _get_class(self) -> type[BaseQuanter]:
        return FakeQuanterWithAbsMaxObserverLayer
