"""The Dirichlet distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Numbers, Shape, open_uniform, parameters
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.gamma import standard_gamma
from yuloh.distribution.kl import register_kl
from yuloh.ops import neural as F
from yuloh.ops.densities import weighted_log


def log_beta(concentration: Tensor) -> Tensor:
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


class Dirichlet(ExponentialFamily):
    """Over vectors of shares that sum to 1, with one `concentration` for each."""

    def __init__(self, concentration: Numbers) -> None:
        (self.concentration,) = parameters(concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("(InvalidArgument) Dirichlet: the concentration needs an axis for the shares")
        super().__init__(shape[:-1], shape[-1:])

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total + 1)

    def rsample(self, shape: Shape = ()) -> Tensor:
        # Gamma variates of small concentration underflow, so each is a larger one times a power of a uniform one.
        a = self.concentration
        return F.softmax(standard_gamma(a + 1, shape).log() + open_uniform(a, shape).log() / a)

    def log_prob(self, value: Tensor) -> Tensor:
        return weighted_log(self.concentration - 1, value).sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        return log_beta(self.concentration) - ((self.concentration - 1) * self._mean_log).sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _divergence(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * p._mean_log).sum(-1)
