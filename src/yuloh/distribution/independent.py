"""Axes of a batch taken as axes of one event."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.distribution.distribution import Distribution, Shape, sum_rightmost


class Independent(Distribution):
    """`base`, with the last `reinterpreted_batch_rank` axes of its batch moved into the event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"(InvalidType) Independent: base must be a Distribution, got {type(base).__name__}")
        rank, batch = reinterpreted_batch_rank, base.batch_shape
        if not 0 < rank <= len(batch):
            raise ValueError(f"(InvalidArgument) Independent: the rank must be in [1, {len(batch)}], got {rank}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], batch[-rank:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_rightmost(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_rightmost(self._base.entropy(), self._reinterpreted_batch_rank)
