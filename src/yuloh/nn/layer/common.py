"""Linear maps, embeddings, dropout and other layers that every kind of network uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike
from yuloh.core.parameter import Parameter, Trainable
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer.initializer import initializing
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops import neural as F
from yuloh.ops.neural.lookup import padding_row

__all__ = [
    "Identity", "Linear", "Bilinear", "Embedding", "Flatten", "Unflatten", "Dropout", "Dropout2D", "Dropout3D",
    "AlphaDropout", "FeatureAlphaDropout", "PairwiseDistance", "CosineSimilarity",
]  # fmt: skip


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """`input @ weight + bias`, with `weight` of shape [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}, dtype={}".format(*self.weight.shape, self._dtype)


class Bilinear(Layer):
    """For each output `k`, `x1 @ weight[k] @ x2 + bias[0, k]`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight_attr, self._bias_attr, self._name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in1_features={1}, in2_features={2}, out_features={0}, dtype={3}".format(*self.weight.shape, self._dtype)


class Embedding(Layer):
    """A table with a learnt vector for each id, or the given table `_weight`. See `functional.embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if isinstance(max_norm, bool):  # Paddle 2 had `sparse` in this position, and then `weight_attr`
            max_norm, sparse = None, sparse or max_norm
            if not isinstance(norm_type, int | float):
                norm_type, weight_attr = 2.0, norm_type
        self._size = [num_embeddings, embedding_dim]
        if min(self._size) <= 0:
            raise ValueError(f"(InvalidArgument) Embedding: the table's sizes must be positive, got {self._size}")
        if _weight is not None and _weight.shape != self._size:
            raise ValueError(f"(InvalidArgument) Embedding: _weight has shape {list(_weight.shape)}, not {self._size}")
        self._num_embeddings, self._embedding_dim, self._padding_idx = num_embeddings, embedding_dim, padding_idx
        self._max_norm, self._norm_type, self._scale_grad_by_freq = max_norm, norm_type, scale_grad_by_freq
        self._sparse, self._weight_attr, self._name = sparse, weight_attr, name
        padding = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        if _weight is not None:
            self.weight = _weight if isinstance(_weight, Trainable) else Parameter(_weight)
        else:
            self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
            if padding is not None:
                with initializing():
                    self.weight[padding] = 0
        if _freeze:
            self.weight.stop_gradient = True

    @property
    def padding_idx(self) -> int | None:
        return self._padding_idx

    @padding_idx.setter
    def padding_idx(self, index: int | None) -> None:
        self._padding_idx = index

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x, self.weight, self._padding_idx, self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return (
            f"{self._num_embeddings}, {self._embedding_dim}{padding}, sparse={self._sparse}, "
            f"scale_grad_by_freq={self._scale_grad_by_freq}"
        )


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis` into one."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits `axis` into axes of the sizes in `shape`."""

    def __init__(self, axis: int, shape: Sequence[int] | Tensor, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.axis, self.shape)

    def extra_repr(self) -> str:
        return f"axis={self.axis}, shape={self.shape}"


class Dropout(Stateless, function=F.dropout, inputs=["input"], settings=["p", "inplace", "axis", "mode", "name"]):
    def _check_settings(self) -> None:
        given = vars(self)
        if not isinstance(given["inplace"], bool):  # Paddle 2 had `axis` in this position, and then `mode`
            if isinstance(given["axis"], str):
                given["mode"], given["axis"] = given["axis"], None
            if given["axis"] is None:
                given["axis"] = given["inplace"]
            given["inplace"] = False


class Dropout2D(Stateless, function=F.dropout2d, inputs=["input"]): ...


class Dropout3D(Stateless, function=F.dropout3d, inputs=["input"]): ...


class AlphaDropout(Stateless, function=F.alpha_dropout, inputs=["input"]): ...


class FeatureAlphaDropout(Stateless, function=F.feature_alpha_dropout, inputs=["input"]): ...


class PairwiseDistance(Stateless, function=F.pairwise_distance): ...


class CosineSimilarity(Stateless, function=F.cosine_similarity):
    _prefix = "_"
