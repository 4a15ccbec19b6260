"""What click-through and retrieval models need besides lookups and sequences."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math import cumsum
from yuloh.ops.neural.activation import log_sigmoid
from yuloh.ops.neural.lookup import checked_ids


def _histograms(predict: Value, label: Value, is_real: Value | None, bins: int) -> list[Value]:
    """How many positive samples each bin of the score has, and how many negative ones."""
    if predict.ndim != 2 or predict.shape[1] not in (1, 2) or label.size != predict.shape[0]:
        raise ValueError(f"expected one or two scores for each label, got {list(predict.shape)}, {list(label.shape)}")
    score, label = (E.reshape(x, [label.size]) for x in (E.narrow(predict, 1, predict.shape[1] - 1, 1), label))
    score = E.cast(score, E.FLOAT32) if score.dtype in E.HALVES else score
    index = E.cast(E.where((score >= 0) & (score <= 1), score * (bins - 1), -1), E.INT64)
    index = E.in_range(index, 0, bins, "a score is not between 0 and 1: its bin")
    counted = True if is_real is None else E.not_equal(E.reshape(is_real, [is_real.size]), 0)
    return [
        E.scatter(E.full((bins,), 0, E.INT64), [index], side & counted, combine="add")
        for side in (label > 0, E.equal(label, 0))
    ]


def _tallied(state: Value, counts: Value, steps: int) -> tuple[Value, Value]:
    """The new state, and the counts that it stands for. For a window of steps it is a ring, its sum and a clock."""
    bins = counts.size
    if state.size != (size := (steps + 1) * bins + (steps > 0)):
        raise ValueError(f"the statistics must have {size} elements, got shape {list(state.shape)}")
    flat = E.reshape(state, [size])
    if not steps:
        return E.reshape(flat + counts, state.shape), flat + counts
    ring, clock = E.reshape(E.narrow(flat, 0, 0, steps * bins), (steps, bins)), E.narrow(flat, 0, size - 1, 1)
    ring = E.where(E.equal(E.iota((steps, bins), 0), clock % steps), counts, ring)
    total = E.reduce_sum(ring, 0)
    return E.reshape(E.concat([E.reshape(ring, [ring.size]), total, clock + 1], 0), state.shape), total


def _area(positives: Value, negatives: Value, curve: str) -> Value:
    hits, misses = (E.cast(E.flip(counts, 0), E.FLOAT64) for counts in (positives, negatives))
    found = cumsum(hits, 0)
    if curve == "PR":
        precision = found / E.maximum(found + cumsum(misses, 0), 1)
        return E.reduce_sum(hits * precision) / E.maximum(E.reduce_sum(hits), 1)
    return E.reduce_sum(misses * (found - hits / 2)) / E.maximum(E.reduce_sum(hits) * E.reduce_sum(misses), 1)


def auc(
    predict: Value,
    label: Value,
    stat_pos: Value,
    stat_neg: Value,
    is_real: Value | None = None,
    *,
    curve: str = "ROC",
    num_thresholds: int = 8191,
    slide_steps: int = 1,
) -> tuple[Value, Value, Value]:
    """The area under a curve for the last `slide_steps` batches, or with 0 for all, and the new statistics."""
    batch = _histograms(E.stop_gradient(predict), label, is_real, num_thresholds + 1)
    (stat_pos, positives), (stat_neg, negatives) = map(_tallied, (stat_pos, stat_neg), batch, [slide_steps] * 2)
    return _area(positives, negatives, curve), stat_pos, stat_neg


def _is_shown(x: Value, slot_dim: int) -> Value:
    """Whether an element's slot has been seen. The slot's first column counts that."""
    if x.ndim != 2 or (slot_dim > 0 and x.shape[1] % slot_dim):
        raise ValueError(f"expected a matrix whose rows are whole slots of {slot_dim}, got shape {list(x.shape)}")
    if slot_dim <= 0:
        return E.full(x.shape, True, E.BOOL)
    return ~(E.absolute(E.gather(x, [E.iota(x.shape[1:]) // slot_dim * slot_dim], 1)) < 1e-7)


@operator("data_norm", names={"scale_w": "scale_w", "bias": "bias"}, outputs=("Y", "Means", "Scales"))
def data_norm(
    x: Value,
    batch_size: Value,
    batch_sum: Value,
    batch_square_sum: Value,
    scale_w: Value | None = None,
    bias: Value | None = None,
    slot_dim: int = -1,
) -> tuple[Value, Value, Value]:
    """The columns standardized by running sums, and the means and scales that those give."""
    is_shown, means, scales = _is_shown(x, slot_dim), batch_sum / batch_size, E.sqrt(batch_size / batch_square_sum)
    y = (x - means) * scales
    y = y if scale_w is None else y * scale_w
    return E.where(is_shown, y if bias is None else y + bias, 0), means, scales


@operator("data_norm_summary", outputs=("Size", "Sum", "SquareSum"))
def data_norm_summary(x: Value, means: Value, epsilon: float, slot_dim: int = -1) -> tuple[Value, Value, Value]:
    """What a batch adds to the sums of `data_norm`. With slots, it counts as one sample."""
    is_shown = _is_shown(x, slot_dim)
    terms = (E.full(x.shape, 1, x.dtype), x, (x - means) * (x - means))
    count, total, squares = (E.reduce_sum(E.where(is_shown, term, 0), 0) for term in terms)
    share = 1 / E.maximum(count, 1) if slot_dim > 0 else 1
    return count * share, total * share, squares * share + count * epsilon


def _permutation(rng: Any, shape: E.Shape) -> np.ndarray:
    return rng.permutation(shape[0])


@operator("shuffle_batch", outputs=("Out", "ShuffleIdx"))
def shuffle_batch(x: Value, seed: Value) -> tuple[Value, Value]:
    """The vectors along the last axis in a random order, and where each came from."""
    rows = E.reshape(x, (math.prod(x.shape[:-1]), *x.shape[-1:]))
    order = E.sample(_permutation, E.reshape(seed, ()), rows.shape[:1], E.INT64)
    return E.reshape(E.gather(rows, [order]), x.shape), order


def _unit(rng: Any, shape: E.Shape) -> np.ndarray:
    return rng.random(shape)


def _weighted(rng: Any, shape: E.Shape, chances: np.ndarray) -> np.ndarray:
    edges = chances.cumsum(dtype=np.float64)
    return edges.searchsorted(rng.random(shape) * edges[-1], "right")


@operator("nce_classes", outputs=("Classes", "Chances"))
def nce_classes(
    label: Value, seed: Value, custom_dist: Value | None, classes: int, negatives: int, sampler: str
) -> tuple[Value, Value]:
    """Each row's true classes followed by random ones, and the chance that the sampler gives each of them."""
    true = checked_ids(E.reshape(label, (label.shape[0], math.prod(label.shape[1:]))), classes, "class")
    shape = (label.shape[0], negatives)
    if custom_dist is not None:
        chosen = E.concat([true, E.sample(_weighted, seed, shape, E.INT64, custom_dist)], 1)
        return chosen, E.cast(E.gather(custom_dist, [chosen]), E.FLOAT64)
    unit, span = E.sample(_unit, seed, shape, E.FLOAT64), math.log(classes)
    drawn = unit * classes if sampler == "uniform" else E.exp(unit * span) - 1
    chosen = E.concat([true, E.cast(drawn, E.INT64)], 1)
    if sampler == "uniform":
        return chosen, E.full(chosen.shape, 1 / classes, E.FLOAT64)
    return chosen, E.log1p(1 / E.cast(chosen + 1, E.FLOAT64)) / span


@operator("nce_cost", outputs=("Cost",))
def nce_cost(logits: Value, chances: Value, negatives: int) -> Value:
    """For each row, the loss of telling its true classes from its last `negatives`, which are noise."""
    log_model, log_noise = log_sigmoid(logits), E.log(E.cast(chances, logits.dtype) * negatives)
    is_true = E.iota(logits.shape, 1) < logits.shape[1] - negatives
    return -E.reduce_sum(log_sigmoid(E.where(is_true, log_model - log_noise, log_noise - log_model)), 1, True)
