"""The gamma distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Numbers, Shape, like, parameters, sizes
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A
from yuloh.ops.densities import reparameterized_gamma, weighted_log


def standard_gamma(concentration: Tensor, shape: Shape) -> Tensor:
    """Variates of rate 1, through which gradients reach the concentration."""
    concentration = concentration.expand(sizes(concentration, shape)) if len(shape) else concentration
    return reparameterized_gamma(concentration, A.standard_gamma(concentration))


class Gamma(ExponentialFamily):
    """With a density proportional to `x ** (concentration - 1) * exp(-rate * x)`."""

    def __init__(self, concentration: Numbers, rate: Numbers) -> None:
        self.concentration, self.rate = parameters(concentration, rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return standard_gamma(self.concentration, shape) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        a, value = self.concentration, like(self.rate, value)
        return a * self.rate.log() + weighted_log(a - 1, value) - self.rate * value - a.lgamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


@register_kl(Gamma, Gamma)
def _divergence(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)
