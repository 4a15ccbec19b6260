"""The exponential distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Numbers, Shape, like, open_uniform, parameters
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.kl import register_kl
from yuloh.ops import math as M


class Exponential(ExponentialFamily):
    """The time until an event that happens at `rate`."""

    def __init__(self, rate: Numbers) -> None:
        (self.rate,) = parameters(rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self.rate, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -M.log1p(-like(self.rate, value)) / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


@register_kl(Exponential, Exponential)
def _divergence(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()
