"""The base class of distributions, and how they take their parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np

from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import numpy_dtype
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.tensor import Tensor
from yuloh.distribution import kl
from yuloh.engine import is_floating
from yuloh.framework.dtype import finfo
from yuloh.ops import array as A

Numbers: TypeAlias = complex | Sequence[Any] | np.ndarray | Tensor
Shape: TypeAlias = Sequence[int]


def parameters(*given: Numbers) -> list[Tensor]:
    """Tensors of one shape. Real ones get the widest floating dtype among the tensors and arrays, or the default."""
    typed = [item._spec.dtype if isinstance(item, Tensor) else getattr(item, "dtype", None) for item in given]
    floats = [dtype for dtype in typed if dtype is not None and is_floating(dtype)]
    dtype = max(floats, key=lambda dtype: dtype.itemsize, default=numpy_dtype(None))
    tensors = [
        item if isinstance(item, Tensor) else to_tensor(item, None if np.iscomplexobj(item) else dtype)
        for item in given
    ]
    tensors = [x if x.is_complex() or x._spec.dtype == dtype else x.astype(dtype) for x in tensors]
    if len(tensors) == 1 or (len({x._spec.shape for x in tensors}) == 1 and -1 not in tensors[0]._spec.shape):
        return tensors
    zeros = reduce(add, (A.zeros_like(x, dtype) for x in tensors))
    shape = zeros._spec.shape
    return [x if x._spec.shape == shape and -1 not in shape else x.expand(sizes(zeros)) for x in tensors]


def sizes(x: Tensor, front: Shape = ()) -> list[Any]:
    """`front` and then the shape of `x`, with a tensor for each size that a program does not know yet."""
    if not isinstance(front, Sequence | Tensor):
        raise TypeError(f"the shape of a sample must be a sequence, got {front!r}")
    return [*front, *(A.shape(x)[axis] if size == -1 else size for axis, size in enumerate(x._spec.shape))]


def require(holds: Tensor, message: str) -> None:
    """Check the elements of a parameter, unless a program is being recorded and they are not there."""
    if current_mode().recorder is None and not holds.all():
        raise ValueError(f"(InvalidArgument) {message}")


def open_uniform(like: Tensor, shape: Shape) -> Tensor:
    """Uniform in (0, 1), so that no quantile of it is infinite."""
    return A.rand(sizes(like, shape), like.dtype).clip(min=finfo(like.dtype).eps / 4)


def log_odds(probs: Tensor) -> Tensor:
    """Finite even at 0 and 1."""
    eps = finfo(probs.dtype).eps
    return probs.clip(eps, 1 - eps).logit()


def sum_rightmost(x: Tensor, count: int) -> Tensor:
    """A tensor with fewer axes is taken to have had size 1 there."""
    return x.sum(list(range(-min(count, x.ndim), 0))) if count > 0 and x.ndim else x


def expected_over_counts(mean: Tensor, variance: Tensor, term: Callable[[Tensor], Tensor]) -> Tensor:
    """The sum of `term` over the counts near enough to the mean to have any probability in double precision."""
    reach = (12 * variance.detach().sqrt() + 32).ceil()
    steps = A.arange(2 * reach.max() + 1, dtype=mean.dtype).reshape([-1] + [1] * mean.ndim)
    return term((mean.detach().floor() - reach).clip(min=0) + steps).sum(0)


class Distribution:
    """A batch of distributions, of shape `batch_shape`, over tensors of shape `event_shape`.

    Samples have the shape asked for, followed by those two.
    """

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    def _lacks(self, what: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, shape: Shape = ()) -> Tensor:
        with using_mode(grad=False):
            return self.rsample(shape).detach()

    def rsample(self, shape: Shape = ()) -> Tensor:
        """A sample through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        return self.log_prob(value).exp()

    def kl_divergence(self, other: Distribution) -> Tensor:
        return kl.kl_divergence(self, other)

    def _extend_shape(self, sample_shape: Shape) -> tuple[int, ...]:
        return (*sample_shape, *self._batch_shape, *self._event_shape)


def like(parameter: Tensor, value: Numbers) -> Tensor:
    """A value in the dtype of a parameter."""
    if not isinstance(value, Tensor):
        return to_tensor(value, parameter.dtype)
    return value if value.dtype == parameter.dtype else value.astype(parameter.dtype)
