"""The beta distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.dirichlet import Dirichlet
from yuloh.distribution.distribution import Numbers, Shape, like, parameters
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.kl import kl_divergence, register_kl
from yuloh.ops import array as A


class Beta(ExponentialFamily):
    """On [0, 1], with a density proportional to `x ** (alpha - 1) * (1 - x) ** (beta - 1)`."""

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self.alpha, self.beta = parameters(alpha, beta)
        self._dirichlet = Dirichlet(A.stack([self.alpha, self.beta], -1))
        super().__init__(self.alpha.shape)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._dirichlet.rsample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.alpha, value)
        return self._dirichlet.log_prob(A.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


@register_kl(Beta, Beta)
def _divergence(p: Beta, q: Beta) -> Tensor:
    return kl_divergence(p._dirichlet, q._dirichlet)
