"""Student's t distribution."""

from __future__ import annotations

import math

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, parameters, require
from yuloh.distribution.gamma import standard_gamma
from yuloh.ops import array as A


class StudentT(Distribution):
    """With `df` degrees of freedom, times `scale`, plus `loc`. A moment that does not exist is NaN or infinite."""

    def __init__(self, df: Numbers, loc: Numbers, scale: Numbers, name: str | None = None) -> None:
        self.df, self.loc, self.scale = parameters(df, loc, scale)
        require((self.df > 0) & (self.scale > 0), "StudentT: df and scale must be positive")
        self.name = name or "StudentT"
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return A.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / A.where(self.df > 2, self.df - 2, 1)
        return A.where(self.df > 1, A.where(self.df > 2, finite, math.inf), math.nan)

    def rsample(self, shape: Shape = ()) -> Tensor:
        spread = (self.df / 2).sqrt() * standard_gamma(self.df / 2, shape).rsqrt()
        return self.loc + self.scale * spread * A.randn_like(spread)

    def _log_width(self) -> Tensor:
        """Minus the log density at the centre."""
        half = self.df / 2
        return self.scale.log() + 0.5 * (math.pi * self.df).log() + half.lgamma() - (half + 0.5).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z.square() / self.df).log1p() - self._log_width()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self._log_width() + power * (power.digamma() - (self.df / 2).digamma())
