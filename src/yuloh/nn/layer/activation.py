"""Activation layers."""

from __future__ import annotations

from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Constant
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops import neural as F

__all__ = [
    "ReLU", "ReLU6", "LeakyReLU", "RReLU", "ThresholdedReLU", "ELU", "CELU", "SELU", "GELU", "Silu", "Swish",
    "Mish", "Sigmoid", "LogSigmoid", "Tanh", "Softplus", "Softsign", "Hardtanh", "Hardsigmoid", "Hardswish",
    "Hardshrink", "Softshrink", "Tanhshrink", "Softmax", "LogSoftmax", "GLU", "Maxout", "SiLU", "Softmax2D",
    "PReLU",
]  # fmt: skip


class _Activation(Stateless):
    _prefix = "_"


class ReLU(_Activation, function=F.relu): ...


class ReLU6(_Activation, function=F.relu6): ...


class LeakyReLU(_Activation, function=F.leaky_relu): ...


class RReLU(_Activation, function=F.rrelu): ...


class ThresholdedReLU(_Activation, function=F.thresholded_relu): ...


class ELU(_Activation, function=F.elu): ...


class CELU(_Activation, function=F.celu): ...


class SELU(_Activation, function=F.selu): ...


class GELU(_Activation, function=F.gelu): ...


class Silu(_Activation, function=F.silu): ...


class Swish(_Activation, function=F.swish): ...


class Mish(_Activation, function=F.mish): ...


class Sigmoid(_Activation, function=F.sigmoid): ...


class LogSigmoid(_Activation, function=F.log_sigmoid): ...


class Tanh(_Activation, function=F.tanh): ...


class Softplus(_Activation, function=F.softplus): ...


class Softsign(_Activation, function=F.softsign): ...


class Hardtanh(_Activation, function=F.hardtanh): ...


class Hardsigmoid(_Activation, function=F.hardsigmoid, settings=["name"]): ...


class Hardswish(_Activation, function=F.hardswish): ...


class Hardshrink(_Activation, function=F.hardshrink): ...


class Softshrink(_Activation, function=F.softshrink): ...


class Tanhshrink(_Activation, function=F.tanhshrink): ...


class Softmax(_Activation, function=F.softmax, settings=["axis", "name"]): ...


class LogSoftmax(_Activation, function=F.log_softmax, settings=["axis", "name"]): ...


class GLU(_Activation, function=F.glu): ...


class Maxout(_Activation, function=F.maxout): ...


SiLU = Silu


class Softmax2D(Layer):
    """A softmax over the channels of each pixel of [channels, height, width], or of a batch of those."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"(InvalidArgument) Softmax2D: expected 3 or 4 axes, got shape {list(x.shape)}")
        return F.softmax(x, -3)


class PReLU(Layer):
    """A leaky ReLU that learns its slope, starting from `init`: one for all, or one per channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_parameters, self._init, self._data_format, self._name = num_parameters, init, data_format, name
        self._weight_attr = weight_attr
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return (
            f"num_parameters={self._num_parameters}, data_format={self._data_format}, init={self._init}, "
            f"dtype={self._dtype}"
        )
