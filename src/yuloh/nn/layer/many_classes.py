"""Output layers for very many classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.nn.layer.container import LayerList, ParameterList
from yuloh.nn.layer.layers import Layer
from yuloh.ops import neural as F
from yuloh.ops.array import concat
from yuloh.ops.neural.many_classes import in_cluster

__all__ = ["HSigmoidLoss", "AdaptiveLogSoftmaxWithLoss"]


class HSigmoidLoss(Layer):
    """`hsigmoid_loss` with a weight for each inner node of the tree. With `is_custom`, `num_classes` counts those."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if num_classes < 2 and not is_custom:
            raise ValueError(f"a tree needs at least 2 classes, got {num_classes}")
        self._num_classes, self._is_sparse, self._dtype = num_classes, is_sparse, self._helper.get_default_dtype()
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Tensor:
        tree = path_table, path_code, self._is_sparse
        return F.hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, *tree)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`adaptive_log_softmax_with_loss`. Each cluster works on `div_value` times fewer features than the one before."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not cutoffs or any(a >= b for a, b in itertools.pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"cutoffs must rise strictly between 0 and {n_classes}, got {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs, self.shortlist_size, self.n_clusters = [*cutoffs, n_classes], cutoffs[0], len(cutoffs)
        self.head_size, self._dtype = self.shortlist_size + self.n_clusters, self._helper.get_default_dtype()
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], bias_attr, is_bias=True) if head_bias else None
        self.tail_weights = LayerList()
        for number, (start, stop) in enumerate(itertools.pairwise(self.cutoffs), 1):
            hidden = int(in_features // div_value**number)
            shapes = [in_features, hidden], [hidden, stop - start]
            self.tail_weights.append(ParameterList([self.create_parameter(shape, weight_attr) for shape in shapes]))

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        tails: Any = self.tail_weights
        return F.adaptive_log_softmax_with_loss(input, label, self.head_weight, tails, self.cutoffs, self.head_bias)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all the classes."""
        head = F.log_softmax(F.linear(input, self.head_weight, self.head_bias))
        frequent, *clusters = head.split([self.shortlist_size] + [1] * self.n_clusters, -1)
        rare = [cluster + in_cluster(input, weights) for cluster, weights in zip(clusters, self.tail_weights)]
        return concat([frequent, *rare], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The most probable class of each sample."""
        return self.log_prob(input).argmax(-1)
