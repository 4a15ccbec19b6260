"""The Poisson distribution."""

from __future__ import annotations

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, expected_over_counts, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A
from yuloh.ops.densities import weighted_log


class Poisson(Distribution):
    """The number of events, of which `rate` are expected. As in Paddle, a plain number gives a batch of one."""

    def __init__(self, rate: Numbers) -> None:
        (self.rate,) = parameters([rate] if isinstance(rate, int | float) else rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Shape = ()) -> Tensor:
        return A.poisson(self.rate.detach() + A.zeros(sizes(self.rate, shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        # The terms are far larger than their sum, so they need double precision.
        rate, k = self.rate.astype("float64"), as_tensor(value).astype("float64")
        return (weighted_log(k, rate) - rate - (k + 1).lgamma()).astype(self.dtype)

    def entropy(self) -> Tensor:
        wide = Poisson(self.rate.astype("float64"))

        def term(counts: Tensor) -> Tensor:
            logarithm = wide.log_prob(counts).clip(min=-1e3)
            return -logarithm.exp() * logarithm

        return expected_over_counts(wide.rate, wide.rate, term).astype(self.dtype)


@register_kl(Poisson, Poisson)
def _divergence(p: Poisson, q: Poisson) -> Tensor:
    return weighted_log(p.rate, p.rate) - weighted_log(p.rate, q.rate) + q.rate - p.rate
