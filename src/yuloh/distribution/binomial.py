"""The binomial distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, expected_over_counts, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A
from yuloh.ops.densities import weighted_log


def _log_choose(n: Tensor, k: Tensor) -> Tensor:
    return (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()


class Binomial(Distribution):
    """The number of successes in `total_count` trials that each have probability `probs`."""

    def __init__(self, total_count: Numbers, probs: Numbers) -> None:
        self.total_count, self.probs = parameters(total_count, probs)
        self.dtype = self.probs.dtype
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        counts = self.total_count + A.zeros(sizes(self.probs, shape), self.dtype)
        return A.binomial(counts, self.probs.detach()).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        # The terms are far larger than their sum, so they need double precision.
        n, p, k = (as_tensor(x).astype("float64") for x in (self.total_count, self.probs, value))
        found = _log_choose(n, k) + weighted_log(k, p) + weighted_log(n - k, p, True)
        return A.where((k < 0) | (k > n), -math.inf, found).astype(self.dtype)

    def _expected(self, function: Callable[[Binomial, Tensor], Tensor]) -> Tensor:
        """The mean of `function(this distribution in double precision, count)`."""
        wide = Binomial(self.total_count, self.probs.astype("float64"))

        def term(counts: Tensor) -> Tensor:
            possible = counts.minimum(wide.total_count)
            weights = A.where(counts == possible, wide.prob(possible), 0)
            return weights * A.where(weights == 0, 0, function(wide, possible))

        return expected_over_counts(wide.mean, wide.variance, term)

    def entropy(self) -> Tensor:
        return -self._expected(Binomial.log_prob).astype(self.dtype)


@register_kl(Binomial, Binomial)
def _divergence(p: Binomial, q: Binomial) -> Tensor:
    n, mine, m, theirs = parameters(p.total_count, p.probs, q.total_count, q.probs.astype("float64"))
    other = Binomial(m, theirs)
    return Binomial(n, mine)._expected(lambda wide, k: wide.log_prob(k) - other.log_prob(k)).astype(p.dtype)
