"""Distances between vectors, and the losses that ask for a margin between right and wrong."""

from __future__ import annotations

from collections.abc import Callable

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.math.arithmetic import power
from yuloh.ops.math.norms import vector_norm
from yuloh.ops.neural.activation import log1p_exp, relu
from yuloh.ops.neural.classification import Labels, cross_entropy, logistic_entropy
from yuloh.ops.neural.formulas import check_same_shape, reduced, square

__all__ = [
    "cosine_similarity", "pairwise_distance", "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss",
    "soft_margin_loss", "multi_label_soft_margin_loss", "multi_margin_loss", "multi_label_margin_loss",
    "triplet_margin_loss", "triplet_margin_with_distance_loss", "npair_loss",
]  # fmt: skip


def _inner_products(a: Value, b: Value, axis: int) -> list[Value]:
    """a·b, a·a and b·b."""
    shape = E.broadcast_shapes(a.shape, b.shape)
    a, b = E.broadcast_to(a, shape), E.broadcast_to(b, shape)
    return [E.reduce_sum(product, axis) for product in (a * b, a * a, b * b)]


@operator("cosine_similarity")
def cosine_similarity(x1: Value, x2: Value, axis: int = 1, eps: float = 1e-08) -> Value:
    """The cosine of the angle between vectors along `axis`. The product of their lengths counts as at least `eps`."""
    ab, aa, bb = _inner_products(x1, x2, axis)
    return ab / E.sqrt(E.maximum(aa * bb, eps * eps))


@operator("pairwise_distance")
def pairwise_distance(
    x: Value, y: Value, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None
) -> Value:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return vector_norm(x - y + epsilon, p, -1, keepdim)


def _by_sign(label: Value, similar: Value, dissimilar: Value) -> Value:
    return E.where(E.equal(label, 1), similar, E.where(E.equal(label, -1), dissimilar, 0))


@operator("cosine_embedding_loss")
def cosine_embedding_loss(
    input1: Value, input2: Value, label: Value, margin: float = 0, reduction: str = "mean", name: str | None = None
) -> Value:
    """For pairs of rows, `1 - cos` where the label is 1, and the excess of `cos` over `margin` where it is -1."""
    if label.ndim > 1 or not 1 <= input1.ndim == input2.ndim <= 2:
        raise ValueError(
            f"expected two vectors or matrices and a vector of labels, "
            f"got {list(input1.shape)}, {list(input2.shape)} and {list(label.shape)}"
        )
    if not -1 <= margin <= 1:
        raise ValueError(f"margin must lie in [-1, 1], got {margin}")
    ab, aa, bb = _inner_products(input1, input2, -1)
    cosine = ab / E.sqrt((aa + 1e-11) * (bb + 1e-11))
    return reduced(_by_sign(label, 1 - cosine, relu(cosine - margin)), reduction)


@operator("hinge_embedding_loss")
def hinge_embedding_loss(
    input: Value, label: Value, margin: float = 1.0, reduction: str = "mean", name: str | None = None
) -> Value:
    """The distance `input` where the label is 1, and its shortfall from `margin` where it is -1."""
    return reduced(_by_sign(label, input, relu(margin - input)), reduction)


@operator("margin_rank_loss", names={"input": "X1", "other": "X2"})
def margin_ranking_loss(
    input: Value, other: Value, label: Value, margin: float = 0.0, reduction: str = "mean", name: str | None = None
) -> Value:
    """How far `input` is from leading `other` by `margin` where the label is 1, or trailing it where it is -1."""
    return reduced(relu(margin - label * (input - other)), reduction)


@operator("soft_margin_loss")
def soft_margin_loss(input: Value, label: Value, reduction: str = "mean", name: str | None = None) -> Value:
    """`log(1 + exp(-label * input))`, for labels of 1 and -1."""
    check_same_shape(input=input, label=label)
    return reduced(log1p_exp(-E.cast(label, input.dtype) * input), reduction)


@operator("multi_label_soft_margin_loss")
def multi_label_soft_margin_loss(
    input: Value, label: Value, weight: Value | None = None, reduction: str = "mean", name: str | None = None
) -> Value:
    """The binary cross entropy of logits, averaged over the classes on the last axis."""
    check_same_shape(input=input, label=label)
    return reduced(E.mean(reduced(logistic_entropy(input, label), "none", weight), -1), reduction)


@operator("multi_margin_loss")
def multi_margin_loss(
    input: Value,
    label: Value,
    p: int = 1,
    margin: float = 1.0,
    weight: Value | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Value:
    """How far the true class is from leading each other by `margin`, to the power `p`, averaged over the classes."""
    labels = Labels(label, input, 1)
    gaps = margin - labels.pick(input) + input
    hinged = E.where(gaps < 0, 0, gaps)  # unlike relu, and as in Paddle, this has a gradient at 0
    shortfalls = E.where(labels.is_true, 0, power(hinged, p))
    return reduced(E.mean(shortfalls * labels.weights(weight, input.dtype), 1), reduction)


@operator("multi_label_margin_loss")
def multi_label_margin_loss(input: Value, label: Value, reduction: str = "mean", name: str | None = None) -> Value:
    """How far each true class is from leading each false one by 1. A row of `label` lists classes up to a -1."""
    check_same_shape(input=input, label=label)
    if input.ndim != 2:
        raise ValueError(f"the input must be a matrix, got shape {list(input.shape)}")
    count, positions = input.shape[1], E.iota(input.shape, 1)
    label = E.in_range(label, -1, count, "label")
    listed = E.expand_dims(positions < E.reduce_min(E.where(label < 0, positions, count), 1, True), -1)
    is_true = E.reduce_max(listed & E.equal(E.expand_dims(label, -1), positions), 1, True)
    leads = E.expand_dims(E.gather(input, E.along_axis(label, 1)), -1) - E.expand_dims(input, 1)
    return reduced(E.reduce_sum(E.where(listed & ~is_true, E.maximum(1 - leads, 0), 0), (1, 2)) / count, reduction)


@operator("triplet_hinge")
def _triplet_margin_loss(near: Value, far: Value, swapped: Value | None, margin: float, reduction: str) -> Value:
    if margin < 0:
        raise ValueError(f"margin cannot be negative, got {margin}")
    return reduced(relu(near - (far if swapped is None else E.minimum(far, swapped)) + margin), reduction)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far `negative` is from being `margin` further from `input` than `positive` is.

    With `swap`, the distance of `negative` is to the nearer of the other two.
    """
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(input, positive), distance(input, negative)
    return _triplet_margin_loss(near, far, distance(positive, negative) if swap else None, margin, reduction)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-06,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_with_distance_loss` under `pairwise_distance`."""
    return triplet_margin_with_distance_loss(
        input, positive, negative, lambda a, b: pairwise_distance(a, b, p, epsilon), margin, swap, reduction
    )


@operator("npair_loss")
def npair_loss(anchor: Value, positive: Value, labels: Value, l2_reg: float = 0.002) -> Value:
    """The cross entropy of matching each anchor to the positives with its label, plus a penalty on their lengths."""
    check_same_shape(anchor=anchor, positive=positive)
    column = E.reshape(labels, (labels.size, 1))
    matches = E.cast(E.equal(column, E.swap_axes(column)), anchor.dtype)
    target = matches / E.reduce_sum(matches, 1, True)
    penalty = E.mean(E.reduce_sum(square(anchor) + square(positive), 1)) * (0.25 * l2_reg)
    return cross_entropy(E.matmul(anchor, E.swap_axes(positive)), target, soft_label=True) + penalty
