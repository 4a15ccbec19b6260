"""The log-normal distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers
from yuloh.distribution.kl import kl_divergence, register_kl
from yuloh.distribution.normal import Normal
from yuloh.distribution.transform import ExpTransform
from yuloh.distribution.transformed_distribution import TransformedDistribution


class LogNormal(TransformedDistribution):
    """The exponential of `Normal(loc, scale)`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        base = Normal(loc, scale)
        self.loc, self.scale = base.loc, base.scale
        super().__init__(base, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    probs = Distribution.prob


@register_kl(LogNormal, LogNormal)
def _divergence(p: LogNormal, q: LogNormal) -> Tensor:
    return kl_divergence(p._base, q._base)
