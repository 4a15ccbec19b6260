"""The categorical distribution."""

from __future__ import annotations

import math

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A
from yuloh.ops import neural as F


class Categorical(Distribution):
    """Over the positions of the last axis of `logits`, which Paddle reads in two ways.

    `sample`, `entropy` and `kl_divergence` take their softmax. `probs` and `log_prob` divide them by their sum.
    """

    def __init__(self, logits: Numbers, name: str | None = None) -> None:
        (self.logits,) = parameters(logits)
        if not self.logits.ndim:
            raise ValueError("(InvalidArgument) Categorical: the logits need an axis for the categories")
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Shape = ()) -> Tensor:
        *drawn, categories = sizes(self.logits, shape)
        weights = F.softmax(self.logits.detach()).reshape([-1, categories])
        return A.multinomial(weights, math.prod(shape), True).T.reshape(drawn)

    def entropy(self) -> Tensor:
        return -_mean_of(F.log_softmax(self.logits), self.logits).squeeze(-1)

    def probs(self, value: Tensor) -> Tensor:
        """A vector of categories is looked up in every distribution of the batch; else each has its own last axis."""
        shares, value = self.logits / self.logits.sum(-1, keepdim=True), as_tensor(value)
        if shares.ndim == 1 or value.ndim <= 1:
            return shares[..., value]
        return shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs(value).log()


def _mean_of(terms: Tensor, logits: Tensor) -> Tensor:
    """A category that cannot occur adds nothing, even if its term is infinite."""
    weights = F.softmax(logits)
    return (weights * A.where(weights == 0, 0, terms)).sum(-1, keepdim=True)


@register_kl(Categorical, Categorical)
def _divergence(p: Categorical, q: Categorical) -> Tensor:
    return _mean_of(F.log_softmax(p.logits) - F.log_softmax(q.logits), p.logits)
