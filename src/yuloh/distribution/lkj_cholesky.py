"""Cholesky factors of random correlation matrices (Lewandowski, Kurowicka and Joe, 2009)."""

from __future__ import annotations

import math

from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor
from yuloh.distribution.beta import Beta
from yuloh.distribution.distribution import Distribution, Numbers, Shape, parameters, require
from yuloh.distribution.gamma import standard_gamma
from yuloh.ops import array as A
from yuloh.ops.densities import weighted_log

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Over the factors L of `dim` by `dim` correlation matrices, which have a density proportional to
    `det(L @ L.T) ** (concentration - 1)`. The "onion" and "cvine" methods sample the same distribution.
    """

    def __init__(self, dim: int = 2, concentration: Numbers = 1.0, sample_method: str = "onion") -> None:
        if not isinstance(dim, int):
            raise TypeError(f"(InvalidType) LKJCholesky: dim must be an integer, got {dim!r}")
        if dim < 2 or sample_method not in ("onion", "cvine"):
            raise ValueError(
                f"(InvalidArgument) LKJCholesky: expected dim > 1 and onion or cvine, got {dim} and {sample_method!r}"
            )
        (self.concentration,) = parameters(concentration)
        require(self.concentration > 0, "LKJCholesky: the concentration must be positive")
        self.dim, self.sample_method, self.dtype = dim, sample_method, self.concentration.dtype
        super().__init__(self.concentration.shape, (dim, dim))

    def _rows(self) -> tuple[Tensor, Tensor]:
        """For each row i but the first: i / 2, and the b for which the density has a factor `L[i, i] ** (2 b - 2)`."""
        halves = A.arange(1, self.dim, dtype=self.dtype) / 2
        return halves, self.concentration.unsqueeze(-1) + (self.dim - 1) / 2 - halves

    def _onion(self, shape: Shape) -> Tensor:
        """Each row is the direction of a vector that is normal left of the diagonal, and chi-distributed on it."""
        diagonal = (2 * standard_gamma(self._rows()[1], shape)).sqrt()
        rows = A.diag_embed(A.concat([A.ones_like(diagonal[..., :1]), diagonal], -1))
        rows = rows + A.randn_like(rows).tril(-1)
        return rows / rows.norm(2, -1, True)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with using_mode(grad=False):
            return self._onion(sample_shape) if self.sample_method == "onion" else self._cvine(sample_shape)

    def _cvine(self, shape: Shape) -> Tensor:
        """Each element takes a partial correlation's share of the length that its row has left."""
        identity = A.eye(self.dim, dtype=self.dtype)
        powers = self._rows()[1]
        powers = A.concat([powers, powers[..., -1:]], -1).unsqueeze(-2) + A.zeros_like(identity)
        partial = (2 * Beta(powers, powers).sample(shape) - 1).tril(-1)
        left = (1 - partial.square()).cumprod(-1).sqrt()
        return (partial + identity) * A.concat([A.ones_like(left[..., :1]), left[..., :-1]], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        halves, powers = self._rows()
        volumes = halves * math.log(math.pi) + powers.lgamma() - (powers + halves).lgamma()
        return (weighted_log(2 * powers - 2, value.diagonal(0, -2, -1)[..., 1:]) - volumes).sum(-1)
