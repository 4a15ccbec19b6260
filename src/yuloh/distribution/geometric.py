"""The geometric distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.bernoulli import coin_divergence, coin_entropy
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, open_uniform, parameters
from yuloh.distribution.kl import register_kl
from yuloh.ops.densities import weighted_log


class Geometric(Distribution):
    """The number of failures before the first success, which has probability `probs`."""

    def __init__(self, probs: Numbers) -> None:
        (self.probs,) = parameters(probs)
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def rsample(self, shape: Shape = ()) -> Tensor:
        return (open_uniform(self.probs, shape).log() / (-self.probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return weighted_log(like(self.probs, value), self.probs, True) + self.probs.log()

    def log_pmf(self, k: Numbers) -> Tensor:
        return self.log_prob(like(self.probs, k))

    def pmf(self, k: Numbers) -> Tensor:
        return self.log_pmf(k).exp()

    def cdf(self, k: Numbers) -> Tensor:
        return -weighted_log(like(self.probs, k) + 1, self.probs, True).expm1()

    def entropy(self) -> Tensor:
        return coin_entropy(self.probs) / self.probs


@register_kl(Geometric, Geometric)
def _divergence(p: Geometric, q: Geometric) -> Tensor:
    return coin_divergence(p.probs, q.probs) / p.probs
