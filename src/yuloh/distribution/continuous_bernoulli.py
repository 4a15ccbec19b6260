"""The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham, 2019)."""

from __future__ import annotations

from collections.abc import Callable

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, log_odds, open_uniform, parameters
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A


class ContinuousBernoulli(Distribution):
    """On [0, 1], with a density proportional to `probs ** x * (1 - probs) ** (1 - x)`.

    The closed forms are 0 / 0 at `probs` = 0.5, so between `lims` their series are used. As in Paddle, a plain number
    gives a batch of one.
    """

    def __init__(self, probs: Numbers, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        (self.probs,) = parameters([probs] if isinstance(probs, int | float) else probs)
        self.dtype, self.lims = self.probs.dtype, lims
        super().__init__(self.probs.shape)

    def _of_slope(self, closed: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]) -> Tensor:
        """A function of the log density's slope. The closed forms cancel badly, so this is in double precision."""
        slope, near = (
            log_odds(self.probs).astype("float64"),
            (self.probs >= self.lims[0]) & (self.probs <= self.lims[1]),
        )
        return A.where(near, series(slope), closed(A.where(near, 1, slope))).astype(self.dtype)

    def _log_normalizer(self) -> Tensor:
        return self._of_slope(lambda t: (t.expm1() / t).log(), lambda t: t / 2 + t**2 / 24 - t**4 / 2880)

    @property
    def mean(self) -> Tensor:
        return self._of_slope(lambda t: -1 / (-t).expm1() - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720)

    @property
    def variance(self) -> Tensor:
        return self._of_slope(lambda t: t**-2 - (t / 2).sinh() ** -2 / 4, lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self.probs, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return log_odds(self.probs) * like(self.probs, value) - self._log_normalizer()

    def cdf(self, value: Tensor) -> Tensor:
        x = like(self.probs, value).astype("float64").clip(0, 1)
        return self._of_slope(
            lambda t: (t * x).expm1() / t.expm1(), lambda t: x + t * x * (x - 1) * (1 / 2 + t * (2 * x - 1) / 12)
        )

    def icdf(self, value: Tensor) -> Tensor:
        u = like(self.probs, value).astype("float64")
        return self._of_slope(
            lambda t: (u * t.expm1()).log1p() / t, lambda t: u + t * u * (1 - u) * (1 / 2 + t * (1 - 2 * u) / 6)
        )

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)  # the log density is linear


@register_kl(ContinuousBernoulli, ContinuousBernoulli)
def _divergence(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Tensor:
    return -p.entropy() - q.log_prob(p.mean)
