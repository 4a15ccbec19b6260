"""The Cauchy distribution."""

from __future__ import annotations

import math

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, open_uniform, parameters
from yuloh.distribution.kl import register_kl


class Cauchy(Distribution):
    """With median `loc`, and quartiles `scale` away from it. It has no moments."""

    def __init__(self, loc: Numbers, scale: Numbers, name: str | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        self.name, self.dtype = name or "Cauchy", self.loc.dtype
        super().__init__(self.loc.shape)

    def _lacks(self, what: str) -> Exception:
        return ValueError(f"the Cauchy distribution has no {what}")

    def sample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return self.loc + self.scale * (math.pi * (open_uniform(self.loc, shape) - 0.5)).tan()

    def log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) / self.scale).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return ((value - self.loc) / self.scale).atan() / math.pi + 0.5

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()


@register_kl(Cauchy, Cauchy)
def _divergence(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()
