"""The Bernoulli distribution."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Numbers, Shape, like, open_uniform, parameters, sizes
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.kl import register_kl
from yuloh.framework.dtype import finfo
from yuloh.ops import array as A
from yuloh.ops.densities import weighted_log


def coin_entropy(p: Tensor) -> Tensor:
    return -weighted_log(p, p) - weighted_log(1 - p, p, True)


def coin_divergence(p: Tensor, q: Tensor) -> Tensor:
    return -weighted_log(p, q) - weighted_log(1 - p, q, True) - coin_entropy(p)


class Bernoulli(ExponentialFamily):
    """1 with probability `probs`, and else 0. As in Paddle, `probs` is kept a rounding error away from 0 and 1."""

    def __init__(self, probs: Numbers, name: str | None = None) -> None:
        (self._given,) = parameters(probs)
        self.name, self.dtype = name or "Bernoulli", self._given.dtype
        self.probs = self._given.clip(eps := finfo(self.dtype).eps, 1 - eps)
        self.logits = self.probs.logit()
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return (A.rand(sizes(self.probs, shape), self.dtype) < self._given).astype(self.dtype)

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """The logits of a relaxed sample. Their sigmoid nears 0 or 1 as the temperature falls."""
        return (self.logits + open_uniform(self.probs, shape).logit()) / temperature

    def cdf(self, value: Tensor) -> Tensor:
        value = like(self.probs, value)
        return A.where(value < 0, 0, A.where(value < 1, 1 - self.probs, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.probs, value)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Tensor:
        return coin_entropy(self.probs)


@register_kl(Bernoulli, Bernoulli)
def _divergence(p: Bernoulli, q: Bernoulli) -> Tensor:
    return coin_divergence(p.probs, q.probs)
