"""The Laplace distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, open_uniform, parameters
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A


class Laplace(Distribution):
    """With a density proportional to `exp(-abs(x - loc) / scale)`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self.loc, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        tail = 0.5 * A.where(z < 0, z, -z).exp()
        return A.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        value = like(self.loc, value)
        depth = (2 * A.where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * A.where(value < 0.5, depth, -depth)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


@register_kl(Laplace, Laplace)
def _divergence(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1
