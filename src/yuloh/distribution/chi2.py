"""The chi-squared distribution."""

from __future__ import annotations

from yuloh.distribution.distribution import Numbers, parameters, require
from yuloh.distribution.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variates."""

    def __init__(self, df: Numbers) -> None:
        (self.df,) = parameters(df)
        require(self.df > 0, "Chi2: df must be positive")
        super().__init__(self.df / 2, 0.5)
