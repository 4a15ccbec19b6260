"""Normalization layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from yuloh.core.aliases import formerly_positional
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.place import Place
from yuloh.core.tensor import Tensor
from yuloh.engine import FLOAT32, HALVES, normalize_axis
from yuloh.nn import functional
from yuloh.nn.initializer import Constant, Normal
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.nn.param_attr import ParamAttr
from yuloh.ops import spatial as F
from yuloh.ops.spatial.geometry import Sizes, as_tuple
from yuloh.ops.spatial.normalization import spectral_norm

__all__ = [
    "BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "SyncBatchNorm", "LayerNorm", "GroupNorm",
    "InstanceNorm1D", "InstanceNorm2D", "InstanceNorm3D", "LocalResponseNorm", "SpectralNorm",
]  # fmt: skip


def _scale_and_shift(
    layer: Layer,
    size: int,
    weight_attr: Any,
    bias_attr: Any,
    dtype: DTypeLike = None,
    device: Place | str | None = None,
) -> tuple[Any, Any]:
    """A weight of ones and a bias of zeros. Either is None if its attribute is False."""
    return (
        layer.create_parameter([size], weight_attr, dtype, default_initializer=Constant(1.0), device=device),
        layer.create_parameter([size], bias_attr, dtype, is_bias=True, device=device),
    )


def _add_batch_norm_parameters(
    layer: Layer,
    size: int,
    weight_attr: Any,
    bias_attr: Any,
    dtype: DTypeLike,
    names: Sequence[str | None],
    average: bool = True,
) -> None:
    """The running statistics are parameters too, which never train. None of the four is kept in half precision."""
    dtype = FLOAT32 if numpy_dtype(dtype) in HALVES else dtype
    layer.weight, layer.bias = _scale_and_shift(layer, size, weight_attr, bias_attr, dtype)
    layer._mean, layer._variance = (
        layer.create_parameter(
            [size], ParamAttr(name, Constant(start), trainable=False, do_model_average=average), dtype
        )
        for name, start in zip(names, (0.0, 1.0))
    )


def _check_rank(layer: Layer, x: Tensor, ranks: Sequence[int]) -> None:
    if x.ndim not in ranks:
        expected = " or ".join(map(str, ranks))
        raise ValueError(f"{type(layer).__name__} expects a tensor of rank {expected}, got shape {list(x.shape)}")


class BatchNorm(Layer):
    """Batch normalization for any rank, followed by the activation that `act` names.

    `in_place` only permits the input's memory to be reused, which it never is.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(dtype=dtype)
        names = (moving_mean_name, moving_variance_name)
        _add_batch_norm_parameters(
            self, num_channels, param_attr, bias_attr, dtype, names, do_model_average_for_mean_and_var
        )
        self._param_attr, self._bias_attr, self._act, self._in_place = param_attr, bias_attr, act, in_place
        self._momentum, self._epsilon, self._data_layout, self._is_test = momentum, epsilon, data_layout, is_test
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        if act:
            _activation(act)

    def forward(self, input: Tensor) -> Tensor:
        training = not self._use_global_stats and (self._trainable_statistics or (self.training and not self._is_test))
        y = F.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            training,
            self._momentum,
            self._epsilon,
            self._data_layout,
        )
        return _activation(self._act)(y) if self._act else y


def _activation(name: str) -> Any:
    """The function for an activation, under its operator's name (`hard_swish`) or its own (`hardswish`)."""
    if name == "hard_sigmoid":  # the operator's default slope is not the function's
        return partial(functional.hardsigmoid, slope=0.2)
    if not callable(function := getattr(functional, name, None) or getattr(functional, name.replace("_", ""), None)):
        raise ValueError(f"there is no activation named {name!r}")
    return function


class _BatchNormBase(Layer):
    """`batch_norm` with a learned scale and shift: by the batch's statistics in training, and running ones after."""

    _ranks: Sequence[int] = range(2, 6)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=self._helper.get_default_dtype())
        names = (name and f"{name}_mean", name and f"{name}_variance")
        _add_batch_norm_parameters(self, num_features, weight_attr, bias_attr, None, names)
        self._num_features, self._weight_attr, self._bias_attr = num_features, weight_attr, bias_attr
        self._momentum, self._epsilon, self._data_format = momentum, epsilon, data_format
        self._use_global_stats, self._name = use_global_stats, name

    def forward(self, input: Tensor) -> Tensor:
        _check_rank(self, input, self._ranks)
        return F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias,
            self.training, self._momentum, self._epsilon, self._data_format, self._use_global_stats,
        )  # fmt: skip

    def extra_repr(self) -> str:
        text = f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}"
        text += f", data_format={self._data_format}" if self._data_format != "NCHW" else ""
        return f"{text}, name={self._name}" if self._name else text


class BatchNorm1D(_BatchNormBase):
    """`batch_norm` of vectors or sequences, with a learned scale and shift and running statistics."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class BatchNorm2D(_BatchNormBase):
    """`batch_norm` of images, with a learned scale and shift and running statistics."""

    _ranks = (4,)


class BatchNorm3D(_BatchNormBase):
    """`batch_norm` of volumes, with a learned scale and shift and running statistics."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class SyncBatchNorm(_BatchNormBase):
    """Batch normalization over the batches of all processes."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)
        self._freeze_absent()

    def _freeze_absent(self) -> None:
        """Unlike other norms, Paddle's has a weight and a bias in its checkpoints even if they are not learned."""
        for name, start in ("weight", 1.0), ("bias", 0.0):
            if getattr(self, name) is None:
                attr = ParamAttr(initializer=Constant(start), trainable=False)
                setattr(self, name, self.create_parameter([self._num_features], attr, self._mean.dtype, name == "bias"))

    def forward(self, x: Tensor) -> Tensor:
        from yuloh.distributed.normalization import get_group, sync_batch_norm

        by_batch = self.training if self._use_global_stats is None else not self._use_global_stats
        if not by_batch or get_group().nranks == 1:
            return super().forward(x)
        _check_rank(self, x, self._ranks)
        state = self._mean, self._variance, self.weight, self.bias
        return sync_batch_norm(x, *state, self._momentum, self._epsilon, self._data_format)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with each BatchNorm1D, 2D and 3D in it replaced by one of these that has the same parameters."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, cls):
            twin = cls(layer._num_features, layer._momentum, layer._epsilon, data_format=layer._data_format)
            for name in (
                "weight",
                "bias",
                "_mean",
                "_variance",
                "_weight_attr",
                "_bias_attr",
                "_use_global_stats",
                "training",
            ):
                setattr(twin, name, getattr(layer, name))
            twin._freeze_absent()
            return twin
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer


class LayerNorm(Layer):
    """`layer_norm` with a learned scale and shift, which are kept flat."""

    @formerly_positional("weight_attr", "bias_attr", "name")
    def __init__(
        self,
        normalized_shape: Sizes,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype or self._helper.get_default_dtype())
        self._normalized_shape = list(as_tuple(normalized_shape))
        self._epsilon = epsilon
        self._weight_attr = weight_attr if elementwise_affine else False
        self._bias_attr = bias_attr if elementwise_affine and bias else False
        size = math.prod(self._normalized_shape)
        self.weight, self.bias = _scale_and_shift(self, size, self._weight_attr, self._bias_attr, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(Layer):
    """`group_norm` with a learned scale and shift for each channel."""

    @formerly_positional("weight_attr", "bias_attr", "data_format", "name")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype or self._helper.get_default_dtype())
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        self._weight_attr = weight_attr if affine else False
        self._bias_attr = bias_attr if affine else False
        self.weight, self.bias = _scale_and_shift(self, num_channels, self._weight_attr, self._bias_attr, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, num_channels={self._num_channels}, epsilon={self._epsilon}"


class _InstanceNormBase(Layer):
    """`instance_norm` with a learned `scale` and `bias`. It keeps no running statistics for `momentum` to affect."""

    _ranks: Sequence[int]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=self._helper.get_default_dtype())
        self._num_features, self._weight_attr, self._bias_attr = num_features, weight_attr, bias_attr
        self._momentum, self._epsilon, self._data_format = momentum, epsilon, data_format
        self.scale, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        _check_rank(self, input, self._ranks)
        return F.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(_InstanceNormBase):
    """`instance_norm` of sequences, with a learned scale and shift."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """`instance_norm` of images, with a learned scale and shift."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """`instance_norm` of volumes, with a learned scale and shift."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class LocalResponseNorm(Stateless, function=F.local_response_norm, inputs=["input"]): ...


class SpectralNorm(Layer):
    """Divides a weight by its largest singular value. Every call iterates from the same random vectors."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._weight_shape, self._dim, self._power_iters, self._eps = list(weight_shape), dim, power_iters, eps
        others = list(weight_shape)
        rows = others.pop(normalize_axis(dim, len(others)))
        self.weight_u, self.weight_v = (
            self.create_parameter([size], ParamAttr(trainable=False), dtype, default_initializer=Normal())
            for size in (rows, math.prod(others))
        )

    def forward(self, x: Tensor) -> Tensor:
        return spectral_norm(x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps)
