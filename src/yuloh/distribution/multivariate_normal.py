"""The multivariate normal distribution."""

from __future__ import annotations

import math

from yuloh import linalg
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Numbers, Shape, like, parameters, sizes
from yuloh.distribution.kl import register_kl
from yuloh.ops import array as A


class MultivariateNormal(Distribution):
    """With mean `loc`, and one of: its covariance, the inverse of that, or its lower Cholesky factor."""

    def __init__(
        self,
        loc: Numbers,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                "(InvalidArgument) MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril"
            )
        (matrix,) = parameters(given[0])
        loc = loc if isinstance(loc, Tensor) else like(matrix, loc)
        loc = loc if loc.ndim else loc.unsqueeze(0)
        factor = like(loc, matrix)
        if factor.ndim < 2 or factor.shape[-2] != factor.shape[-1] or loc.shape[-1] not in (1, factor.shape[-1]):
            raise ValueError(
                f"(InvalidArgument) MultivariateNormal: loc of shape {list(loc.shape)} does not suit a matrix of "
                f"shape {list(factor.shape)}"
            )
        if covariance_matrix is not None:
            factor = linalg.cholesky(factor)
        elif precision_matrix is not None:  # reversed, its factor is upper triangular, and inverts to the one wanted
            upper = linalg.cholesky(factor.flip([-2, -1])).flip([-2, -1])
            factor = linalg.triangular_solve(upper.mT, A.eye(factor.shape[-1], dtype=loc.dtype), upper=False)
        self._factor, self.dtype = factor.tril(), loc.dtype
        self.loc = loc + A.zeros_like(factor[..., 0])
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:])

    def _batched(self, matrix: Tensor) -> Tensor:
        return matrix.expand([*sizes(self.loc), *self.event_shape])

    @property
    def scale_tril(self) -> Tensor:
        return self._batched(self._factor)

    @property
    def covariance_matrix(self) -> Tensor:
        return self._batched(self._factor @ self._factor.mT)

    @property
    def precision_matrix(self) -> Tensor:
        return linalg.inv(self.covariance_matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(sizes(self.loc))

    def rsample(self, shape: Shape = ()) -> Tensor:
        noise = A.randn(sizes(self.loc, shape), self.dtype)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def _squared_lengths(self, rows: Tensor) -> Tensor:
        """Of each row, in the metric of the covariance."""
        return linalg.triangular_solve(self._factor, rows.mT, upper=False).square().sum(-2)

    def _squared_distance(self, value: Tensor) -> Tensor:
        offsets = like(self.loc, value) - self.loc
        if self._factor.ndim == 2 and offsets.ndim > 1:  # one solve serves them all
            return self._squared_lengths(offsets.flatten(0, -2)).reshape(sizes(offsets)[:-1])
        return self._squared_lengths(offsets.unsqueeze(-2)).squeeze(-1)

    def _log_volume(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).abs().log().sum(-1) + self.event_shape[0] / 2 * math.log(math.tau)

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._squared_distance(value) - self._log_volume()

    def entropy(self) -> Tensor:
        return self._log_volume() + A.full_like(self.loc[..., 0], self.event_shape[0] / 2)


@register_kl(MultivariateNormal, MultivariateNormal)
def _divergence(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    return 0.5 * q._squared_lengths(p._factor.mT).sum(-1) - q.log_prob(p.loc) - p.entropy()
