"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, open_uniform, parameters


class Gumbel(Distribution):
    """The limit of maxima, with mode `loc`."""

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.loc - self.scale * (-open_uniform(self.loc, shape).log()).log()

    def log_prob(self, value: Tensor) -> Tensor:
        below = (self.loc - value) / self.scale
        return below - below.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - value) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)
