"""Distributions whose entropy and divergences follow from their log normalizer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from yuloh.autograd import grad
from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, sum_rightmost
from yuloh.distribution.kl import register_kl


class ExponentialFamily(Distribution):
    """Densities `exp(<t(x), natural parameters> - log normalizer + k(x))`. A subclass gives those parts."""

    _log_normalizer: Callable[..., Tensor]

    @property
    def _natural_parameters(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_parameters")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        """The mean of k(x)."""
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, towards: Sequence[Tensor | float]) -> Tensor:
        """The tangent to the log normalizer at this distribution, read at other natural parameters."""
        given = self._natural_parameters
        with using_mode(grad=True):
            points = [x.detach() if x.stop_gradient else x.clone() for x in given]
            for point in points:
                point.stop_gradient = False
            height = self._log_normalizer(*points)
            slopes = grad(height, points, create_graph=True)
        for start, end, slope in zip(points, towards, slopes, strict=True):
            height = height + sum_rightmost(slope * (end - start), start.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent([0.0] * len(self._natural_parameters)) - self._mean_carrier_measure


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman_divergence(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise p._lacks(f"known divergence from {type(q).__name__}; see register_kl")
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
