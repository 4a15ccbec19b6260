"""The normal distribution."""

from __future__ import annotations

import math

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A
from yuloh.ops.densities import normal_log_density


class Normal(Distribution):
    """With mean `loc` and standard deviation `scale`. A complex `loc` makes it circularly symmetric."""

    def __init__(self, loc: Numbers, scale: Numbers, name: str | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        if self.scale.is_complex():
            raise TypeError("(InvalidType) Normal: the scale must be real")
        self.name, self.dtype = name or "Normal", self.loc.dtype
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """As in Paddle, gradients pass through it. A seed other than 0 gives the same numbers at every call."""
        return self.loc + self.scale * A.gaussian(sizes(self.loc, shape), seed=seed, dtype=self.dtype)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        if self.loc.is_complex():
            return 2 * self.scale.log() + math.log(math.pi * math.e)
        return self.scale.log() + 0.5 * math.log(math.tau * math.e)

    def log_prob(self, value: Tensor) -> Tensor:
        return normal_log_density(like(self.loc, value), self.loc, self.scale)

    probs = Distribution.prob

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + 0.5 * ((value - self.loc) / (self.scale * math.sqrt(2))).erf()


@register_kl(Normal, Normal)
def _divergence(p: Normal, q: Normal) -> Tensor:
    ratio, shift = (p.scale / q.scale).square(), (p.loc - q.loc) / q.scale
    if shift.is_complex():
        return shift * shift.conj() + (ratio - 1 - ratio.log())
    return 0.5 * (shift.square() + ratio - 1 - ratio.log())
