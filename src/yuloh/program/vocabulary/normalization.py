"""Normalization, and the statistics that Paddle's operators give besides."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops import math as M
from yuloh.ops import spatial as S
from yuloh.ops.spatial.geometry import channels_first
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import alike, defines
from yuloh.program.vocabulary.spatial import LAYOUT, layout

_EPSILON = attribute(1e-5, within=(0, math.inf))


def _moments(x: Value, *groups: int) -> tuple[Value, Value]:
    rows = E.reshape(x, (*groups, x.size // max(math.prod(groups), 1)))
    return M.mean(rows, -1), M.var(rows, -1, unbiased=False)


@defines("layer_norm", "X Scale? Bias? -> Y Mean Variance", epsilon=_EPSILON)
def _layer_norm(x: Value, scale: Value, bias: Value, epsilon: float, *, begin_norm_axis: int = 1) -> tuple[Value, ...]:
    return S.layer_norm(x, x.shape[begin_norm_axis:], scale, bias, epsilon), *_moments(x, *x.shape[:begin_norm_axis])


@defines("group_norm", "X Scale? Bias? -> Y Mean Variance", epsilon=_EPSILON, groups=int, data_layout=LAYOUT)
def _group_norm(
    x: Value, scale: Value, bias: Value, epsilon: float, groups: int, data_layout: str
) -> tuple[Value, ...]:
    y = S.group_norm(x, groups, epsilon, scale, bias, layout(data_layout))
    return y, *_moments(channels_first(x, layout(data_layout)), x.shape[0], groups)


@defines("instance_norm", "X Scale? Bias? -> Y SavedMean SavedVariance", epsilon=_EPSILON)
def _instance_norm(x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    return S.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def uses_running_statistics(attrs: Mapping[str, Any]) -> bool:
    """Whether a batch norm, with Paddle's attributes or with those of the public function, leaves them as they are."""
    if "training" in attrs:
        return bool(not attrs["training"] if attrs.get("use_global_stats") is None else attrs["use_global_stats"])
    return bool(attrs.get("use_global_stats") or (attrs.get("is_test") and not attrs.get("trainable_statistics")))


@defines(
    "batch_norm sync_batch_norm",
    "X Mean Variance Scale? Bias? -> Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace",
    momentum=attribute(0.9, slots="MomentumTensor"),
    epsilon=_EPSILON,
    data_layout=LAYOUT,
)
def _batch_norm(
    *inputs: Value,
    data_layout: str,
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
    **rates: Any,
) -> tuple[Value, ...]:
    flags = {"is_test": is_test, "use_global_stats": use_global_stats, "trainable_statistics": trainable_statistics}
    training = not uses_running_statistics(flags)
    return S.batch_norm(*inputs, training=training, data_format=layout(data_layout), **rates)


alike("spectral_norm")


@defines("lrn", "X -> Out MidOut", data_format=LAYOUT)
def _lrn(x: Value, data_format: str, *, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75) -> Value:
    return S.local_response_norm(x, n, alpha * n, beta, k, layout(data_format))
