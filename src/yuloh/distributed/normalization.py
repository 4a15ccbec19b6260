"""Batch normalization by the statistics of every rank's batch."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.distributed.group import get_group
from yuloh.distributed.operators import exchange
from yuloh.engine import Value
from yuloh.ops.spatial.geometry import channels_first, in_format, per_channel
from yuloh.ops.spatial.normalization import _affine, _widened


@operator("batch_moments")
def _moments(x: Value, data_format: str) -> Value:
    """Three rows: each channel's count, its mean and its sum of squared deviations."""
    image = _widened(channels_first(x, data_format))
    axes = (0, *range(2, x.ndim))
    count = math.prod(image.shape[axis] for axis in axes)
    mean = E.reshape(E.reduce_sum(image, axes), [image.shape[1]]) / max(count, 1)
    deviation = image - per_channel(mean, image, "mean")
    squares = E.reshape(E.reduce_sum(deviation * deviation, axes), mean.shape)
    return E.reshape(E.stack([E.zeros_like(mean) + count, mean, squares]), (3, 1, *mean.shape))


@operator("sync_batch_norm", outputs=["Y"], updates=["running_mean", "running_var"])
def _normalize(
    x: Value,
    counts: Value,
    means: Value,
    squares: Value,
    running_mean: Value,
    running_var: Value,
    weight: Value | None,
    bias: Value | None,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> tuple[Value, Value, Value]:
    """The moments have a row for each rank. Combining deviations, rather than raw squares, avoids cancellation."""

    def over_ranks(rows: Value) -> Value:
        return E.reshape(E.reduce_sum(rows, (0,)), running_mean.shape)

    image, total = _widened(channels_first(x, data_format)), E.maximum(over_ranks(counts), 1)
    mean = over_ranks(counts * means) / total
    variance = over_ranks(squares + counts * (means - mean) * (means - mean)) / total
    y = (image - per_channel(mean, image, "mean")) * per_channel(1 / E.sqrt(variance + epsilon), image, "variance")
    return (
        E.cast(in_format(_affine(y, weight, bias), data_format), x.dtype),
        E.stop_gradient(running_mean * momentum + mean * (1 - momentum)),
        E.stop_gradient(running_var * momentum + variance * (1 - momentum)),
    )


def sync_batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> Tensor:
    """`batch_norm` in training, as if on the ranks' batches joined. They may differ in size."""
    moments = exchange(_moments(x, data_format), get_group(), "all_gather", "reduce_scatter", axis=1).unbind()
    return _normalize(x, *moments, running_mean, running_var, weight, bias, momentum, epsilon, data_format)
