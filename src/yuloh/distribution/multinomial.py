"""The multinomial distribution."""

from __future__ import annotations

import math

from yuloh.core.conversion import as_tensor
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.distribution.binomial import Binomial
from yuloh.distribution.distribution import Distribution, Numbers, Shape, parameters, sizes
from yuloh.ops.densities import multinomial_counts, weighted_log


class Multinomial(Distribution):
    """How often each category comes up in `total_count` draws, with chances proportional to `probs`."""

    def __init__(self, total_count: int, probs: Numbers) -> None:
        (weights,) = parameters(probs)
        if not isinstance(total_count, int) or total_count < 1 or not weights.ndim:
            raise ValueError(
                "(InvalidArgument) Multinomial: expected a positive integer total_count and an axis for the "
                f"categories, got {total_count!r} and shape {list(weights.shape)}"
            )
        self.total_count, self.probs = total_count, weights / weights.sum(-1, keepdim=True)
        super().__init__(weights.shape[:-1], weights.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return multinomial_counts(next_seed(), self.probs, self.total_count, sizes(self.probs, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        counts = as_tensor(value).astype("float64")
        terms = weighted_log(counts, self.probs.astype("float64")) - (counts + 1).lgamma()
        return ((counts.sum(-1) + 1).lgamma() + terms.sum(-1)).astype(self.probs.dtype)

    def entropy(self) -> Tensor:
        n, p = self.total_count, self.probs.astype("float64")
        log_factorials = Binomial(n, p)._expected(lambda _, k: (k + 1).lgamma())
        return ((log_factorials - n * weighted_log(p, p)).sum(-1) - math.lgamma(n + 1)).astype(self.probs.dtype)
