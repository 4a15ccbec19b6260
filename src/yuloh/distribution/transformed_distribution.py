"""The distribution of a function of a random variable."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Shape, sum_rightmost
from yuloh.distribution.transform import ChainTransform, Transform


class TransformedDistribution(Distribution):
    """That of a sample of `base` after each of the `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"(InvalidType) base must be a Distribution, got {type(base).__name__}")
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        shape, needed = base.batch_shape + base.event_shape, self._chain._domain.event_rank
        if len(shape) < needed:
            raise ValueError(f"(InvalidArgument) the transforms need {needed} axes, but base has shape {shape}")
        self._event_rank = max(len(base.event_shape), needed)  # before the transforms
        shape = self._chain.forward_shape(shape)
        split = len(shape) - (self._event_rank + self._chain._codomain.event_rank - needed)
        super().__init__(shape[:split], shape[split:])

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._chain.inverse(as_tensor(value))
        density = sum_rightmost(self._base.log_prob(x), self._event_rank - len(self._base.event_shape))
        return density - self._chain._log_det_of_events(x, self._event_rank)
