"""The uniform distribution."""

from __future__ import annotations

import math

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A


class Uniform(Distribution):
    """Between `low` and `high`. As in Paddle, the density at both ends is 0."""

    def __init__(self, low: Numbers, high: Numbers, name: str | None = None) -> None:
        self.low, self.high = parameters(low, high)
        self.name, self.dtype = name or "Uniform", self.low.dtype
        super().__init__(self.low.shape)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """As in Paddle, gradients pass through it. A seed other than 0 gives the same numbers at every call."""
        return self.low + (self.high - self.low) * A.uniform(sizes(self.low, shape), self.dtype, seed=seed)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.low, value)
        return A.where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    probs = Distribution.prob


@register_kl(Uniform, Uniform)
def _divergence(p: Uniform, q: Uniform) -> Tensor:
    return A.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)
