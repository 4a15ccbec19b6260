"""Layers that round to a grid of whole numbers and back while training. Gradients pass straight through."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import Tensor, matmul
from yuloh.core.mode import training_only
from yuloh.core.mutation import store
from yuloh.nn import Identity, Layer
from yuloh.nn.initializer import Constant
from yuloh.nn.param_attr import ParamAttr

__all__ = [
    "FakeQuantAbsMax", "FakeQuantMovingAverageAbsMax", "FakeQuantChannelWiseAbsMax", "MovingAverageAbsMaxScale",
    "QuantStub", "MAOutputScaleLayer", "FakeQuantMAOutputScaleLayer", "QuantizedConv2D", "QuantizedConv2DTranspose",
    "QuantizedLinear", "QuantizedRowParallelLinear", "QuantizedColumnParallelLinear", "QuantizedMatmul",
]  # fmt: skip

Factory = Callable[[], Layer] | None


def _rounded(input: Tensor, scale: Tensor, bits: int) -> Tensor:
    x, scale, top = input.detach().astype(scale.dtype), scale.clip(1e-30), 2 ** (bits - 1) - 1
    return (((x / scale).clip(-1, 1) * top).round() * scale / top).astype(input.dtype) + (input - input.detach())


class _Measuring(Layer):
    """Keeps statistics as parameters that are not trained. With `reduce_type="max"` they cover all ranks."""

    def __init__(self, dtype: str, reduce_type: str | None) -> None:
        super().__init__(dtype=dtype)
        if reduce_type not in (None, "max"):
            raise ValueError(f"(InvalidArgument) reduce_type must be 'max' or None, got {reduce_type!r}")
        self._reduce_type = reduce_type

    def _statistic(self, start: float, size: int = 1) -> Tensor:
        return self.create_parameter([size], ParamAttr(initializer=Constant(start), trainable=False))

    def _peak(self, input: Tensor, kept_axis: int | None = None) -> Tensor:
        others = [axis for axis in range(input.ndim) if kept_axis is None or axis != kept_axis % input.ndim]
        magnitudes = input.detach().astype(self._dtype).abs()
        peak = magnitudes.max(others, keepdim=kept_axis is not None) if others else magnitudes
        if self._reduce_type:
            from yuloh import distributed

            distributed.all_reduce(peak, distributed.ReduceOp.MAX)
        return peak


class FakeQuantAbsMax(_Measuring):
    """The grid reaches to the greatest magnitude of each input."""

    def __init__(
        self,
        name: str | None = None,
        quant_bits: int = 8,
        dtype: str = "float32",
        quant_on_weight: bool = False,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__(dtype, reduce_type)
        self._quant_bits, self._scale = quant_bits, self._statistic(0.001) if quant_on_weight else None

    def forward(self, input: Tensor) -> Tensor:
        peak = self._peak(input)
        if self._scale is not None:
            store(self._scale, peak)
        return _rounded(input, peak, self._quant_bits)


class FakeQuantChannelWiseAbsMax(_Measuring):
    """Each of the `channel_num` slices of a weight along `quant_axis` has a grid of its own."""

    def __init__(
        self,
        name: str | None = None,
        channel_num: int | None = None,
        quant_bits: int = 8,
        quant_axis: int = 0,
        dtype: str = "float32",
        quant_on_weight: bool = False,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__(dtype, reduce_type)
        if not (quant_on_weight and channel_num):
            raise ValueError("(InvalidArgument) a grid for each channel needs quant_on_weight=True and a channel_num")
        self._quant_bits, self._quant_axis, self._scale = quant_bits, quant_axis, self._statistic(0, channel_num)

    def forward(self, input: Tensor) -> Tensor:
        store(self._scale, (peaks := self._peak(input, self._quant_axis)).flatten())
        return _rounded(input, peaks, self._quant_bits)


class MovingAverageAbsMaxScale(_Measuring):
    """Passes its input on, and while training keeps a moving average of each batch's greatest magnitude."""

    _STARTS = 0.0, 0.0, 0.0

    def __init__(
        self, name: str | None = None, moving_rate: float = 0.9, dtype: str = "float32", reduce_type: str | None = None
    ) -> None:
        super().__init__(dtype, reduce_type)
        self._moving_rate = moving_rate
        self._scale, self._state, self._accum = map(self._statistic, self._STARTS)

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            with training_only():
                store(self._state, self._state * self._moving_rate + 1)
                store(self._accum, self._accum * self._moving_rate + self._peak(input))
                store(self._scale, self._accum / self._state)
        return input


QuantStub = MovingAverageAbsMaxScale


class FakeQuantMovingAverageAbsMax(MovingAverageAbsMaxScale):
    """The grid reaches to a moving average of each batch's greatest magnitude."""

    _STARTS = 0.001, 1.0, 1.0

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        dtype: str = "float32",
        reduce_type: str | None = None,
    ) -> None:
        super().__init__(name, moving_rate, dtype, reduce_type)
        self._quant_bits = quant_bits

    def forward(self, input: Tensor) -> Tensor:
        return _rounded(super().forward(input), self._scale.reshape([]), self._quant_bits)


class MAOutputScaleLayer(Layer):
    """A layer, and a `MovingAverageAbsMaxScale` of its result if that is one tensor."""

    def __init__(
        self,
        layer: Any = None,
        moving_rate: float = 0.9,
        name: str | None = None,
        dtype: str = "float32",
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        self._layer, self._ma_output_scale = layer, MovingAverageAbsMaxScale(name, moving_rate, dtype, reduce_type)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._ma_output_scale(y) if isinstance(y := self._layer(*inputs, **kwargs), Tensor) else y


class FakeQuantMAOutputScaleLayer(Layer):
    """A layer, and a `FakeQuantMovingAverageAbsMax` of its result if that is one tensor."""

    def __init__(
        self,
        layer: Layer,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        name: str | None = None,
        reduce_type: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._layer = layer
        self._fake_quant_output = FakeQuantMovingAverageAbsMax(
            name, moving_rate, activation_bits, "float32", reduce_type
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._fake_quant_output(y) if isinstance(y := self._layer(*inputs, **kwargs), Tensor) else y


def _quanter(own: Factory, kind: str, bits: int, moving_rate: float, channels: int = 0, axis: int = 0) -> Layer:
    """Only a weight has `channels`."""
    if own:
        return own()
    if kind == "abs_max":
        return FakeQuantAbsMax(quant_bits=bits, quant_on_weight=channels > 0)
    if kind == "moving_average_abs_max":
        return FakeQuantMovingAverageAbsMax(moving_rate=moving_rate, quant_bits=bits)
    if kind == "channel_wise_abs_max":
        return FakeQuantChannelWiseAbsMax(None, channels, bits, axis, quant_on_weight=channels > 0)
    raise ValueError(f"(InvalidArgument) choose abs_max, moving_average_abs_max or channel_wise_abs_max, got {kind!r}")


class _Reweighted:
    """Stands for a layer in that layer's own `forward`, with other parameters."""

    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor | None) -> None:
        self._original, self.weight, self.bias = layer, weight, bias

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _Quantized(Layer):
    """Takes over the parameters of `layer`, and does what it does with the input and the weight rounded.

    The last four arguments make layers: those that come before the rounding, and those that replace it.
    """

    _OUTPUT_AXIS = 1  # of the weight

    def __init__(
        self,
        layer: Any,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "abs_max",
        weight_pre_layer: Factory = None,
        act_pre_layer: Factory = None,
        weight_quant_layer: Factory = None,
        act_quant_layer: Factory = None,
    ) -> None:
        super().__init__()
        vars(self)["_original"] = layer  # no sublayer, or its parameters would be listed twice
        self.weight, self.bias = layer.weight, layer.bias
        channels = self.weight.shape[self._OUTPUT_AXIS], self._OUTPUT_AXIS
        self._fake_quant_weight = _quanter(
            weight_quant_layer, weight_quantize_type, weight_bits, moving_rate, *channels
        )
        self._fake_quant_input = _quanter(act_quant_layer, activation_quantize_type, activation_bits, moving_rate)
        self._act_preprocess, self._weight_preprocess = (act_pre_layer or Identity)(), (weight_pre_layer or Identity)()

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = self._fake_quant_input(self._act_preprocess(input))
        layer = _Reweighted(self._original, self._fake_quant_weight(self._weight_preprocess(self.weight)), self.bias)
        return type(self._original).forward(layer, x, *args, **kwargs)


class QuantizedConv2D(_Quantized):
    _OUTPUT_AXIS = 0


class QuantizedConv2DTranspose(_Quantized):
    pass


class QuantizedLinear(_Quantized):
    pass


class QuantizedColumnParallelLinear(_Quantized):
    """Each rank's slice of the weight has its own scales."""


class QuantizedRowParallelLinear(_Quantized):
    """Each rank's slice of the weight has its own scales."""


class QuantizedMatmul(Layer):
    """`matmul` of two rounded activations. It has no weight, and takes those settings only to be made like the rest."""

    def __init__(
        self,
        layer: Any = None,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "abs_max",
        weight_pre_layer: Factory = None,
        act_pre_layer: Factory = None,
        weight_quant_layer: Factory = None,
        act_quant_layer: Factory = None,
    ) -> None:
        super().__init__()
        settings = act_quant_layer, activation_quantize_type, activation_bits, moving_rate
        self._fake_quant_x, self._fake_quant_y = _quanter(*settings), _quanter(*settings)
        self._act_preprocess_x, self._act_preprocess_y = (act_pre_layer or Identity)(), (act_pre_layer or Identity)()

    def forward(
        self, x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: str | None = None
    ) -> Tensor:
        x, y = self._fake_quant_x(self._act_preprocess_x(x)), self._fake_quant_y(self._act_preprocess_y(y))
        return matmul(x, y, transpose_x, transpose_y)
