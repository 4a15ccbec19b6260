"""Layers whose weights and inputs pass through quanters."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor
from yuloh.nn import Layer
from yuloh.nn import functional as F
from yuloh.nn.quant.format import ConvertibleQuantedLayer


class _Quanted(ConvertibleQuantedLayer):
    """Takes over the parameters of `layer`. `q_config` has a factory, or None, as its `weight` and `activation`."""

    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.weight_quanter = q_config.weight and q_config.weight._instance(layer)
        self.activation_quanter = q_config.activation and q_config.activation._instance(layer)

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        return [("weight", "weight_quanter")]

    def _quanted(self, input: Tensor) -> list[Tensor]:
        pairs = (input, self.activation_quanter), (self.weight, self.weight_quanter)
        return [x if quanter is None else quanter(x) for x, quanter in pairs]


class QuantedLinear(_Quanted):
    def forward(self, input: Tensor) -> Tensor:
        return F.linear(*self._quanted(input), self.bias)


class QuantedConv2D(_Quanted):
    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__(layer, q_config)
        self._border = None if layer._padding_mode == "zeros" else (layer._border, layer._padding_mode)
        self._geometry = layer._stride, 0 if self._border else layer._padding, layer._dilation, layer._groups
        self._data_format = layer._data_format

    def forward(self, input: Tensor) -> Tensor:
        x, weight = self._quanted(input)
        x = F.pad(x, *self._border, data_format=self._data_format) if self._border else x
        return F.conv2d(x, weight, self.bias, *self._geometry, self._data_format)


class Stub(Layer):
    """Marks a tensor that no layer takes in. Quantizing puts `observer` here, or else the one for activations."""

    def __init__(self, observer: Any = None) -> None:
        super().__init__()
        self._observer = observer

    def forward(self, input: Tensor) -> Tensor:
        return input


class QuanterStub(Layer):
    def __init__(self, layer: Stub, q_config: Any) -> None:
        super().__init__()
        factory = layer._observer or q_config.activation
        self._observer = factory and factory._instance(layer)

    def forward(self, input: Tensor) -> Tensor:
        return input if self._observer is None else self._observer(input)
