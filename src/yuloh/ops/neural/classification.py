"""Losses for predicted classes.

As in Paddle, an entropy passes no gradient to its target. Libraries rely on that, and do not detach their soft labels.
"""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math.arithmetic import power
from yuloh.ops.neural.activation import log1p_exp
from yuloh.ops.neural.formulas import (
    check_reduction,
    check_same_shape,
    nonzero_divisor,
    probability,
    reduced,
)
from yuloh.ops.neural.lookup import smoothed

__all__ = [
    "cross_entropy", "softmax_with_cross_entropy", "nll_loss", "kl_div", "dice_loss",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "sigmoid_focal_loss", "log_loss",
]  # fmt: skip


class Labels:
    """One class for each row of scores along `axis`. Every value here keeps that axis."""

    def __init__(
        self, label: Value, scores: Value, axis: int, ignore_index: int | None = None, error: type = ValueError
    ) -> None:
        self.axis = axis = class_axis(scores, axis)
        before, after = scores.shape[:axis], scores.shape[axis + 1 :]
        if label.shape not in (before + after, (*before, 1, *after)):
            raise ValueError(
                f"scores of shape {list(scores.shape)} with classes on axis {axis} need labels of shape "
                f"{list(before + after)}, got {list(label.shape)}"
            )
        classes = E.reshape(E.cast(label, E.INT64), (*before, 1, *after))
        self.classes = E.in_range(classes, 0, scores.shape[axis], "label", ignore_index, error)
        self.counted = E.not_equal(self.classes, -1 if ignore_index is None else ignore_index)
        self.is_true = E.equal(E.iota(scores.shape, axis, E.INT32), E.cast(self.classes, E.INT32))

    def pick(self, scores: Value) -> Value:
        """The true class's score. Unlike a gather, this fuses with what computes the scores."""
        return E.reduce_sum(E.where(self.is_true, scores, 0), self.axis, True)

    def weights(self, weight: Value | None, dtype: E.DType) -> Value:
        """How much each row counts."""
        if weight is None:
            return E.cast(self.counted, dtype)
        _check_class_weights(weight, self.is_true.shape[self.axis])
        return E.cast(E.where(self.counted, E.gather(weight, [E.where(self.counted, self.classes, 0)]), 0), dtype)


def class_axis(scores: Value, axis: int) -> int:
    if not scores.ndim:
        raise ValueError("the input must have an axis of classes, but it is 0-D")
    return E.normalize_axis(axis, scores.ndim)


def _check_class_weights(weight: Value, count: int) -> None:
    if weight.shape != (count,):
        raise ValueError(f"{count} classes need a weight of shape [{count}], got {list(weight.shape)}")


def _weighted(losses: Value, weights: Value, shape: E.Shape, reduction: str) -> Value:
    """The mean is over the total weight, and is zero if nothing counts."""
    if reduction == "mean":
        return E.reduce_sum(losses * weights) / nonzero_divisor(E.reduce_sum(weights))
    return reduced(E.reshape(losses * weights, shape), reduction)


def _times(mass: Value, logarithm: Value) -> Value:
    """The product, in which no mass times an infinite logarithm is zero."""
    return mass * E.where(E.equal(mass, 0) & E.equal(E.absolute(logarithm), math.inf), 0, logarithm)


def _hard_entropy(scores: Value, labels: Labels, use_softmax: bool) -> Value:
    if not use_softmax:
        return -E.log(E.where(labels.counted, labels.pick(scores), 1))
    # Spelt out, since the gradient then needs no sum of its own, as that of log_softmax does.
    shifted = scores - E.stop_gradient(E.reduce_max(scores, labels.axis, True))
    return E.where(labels.counted, E.log(E.reduce_sum(E.exp(shifted), labels.axis, True)) - labels.pick(shifted), 0)


def _soft_entropy(scores: Value, target: Value, axis: int, use_softmax: bool) -> Value:
    target = E.stop_gradient(target)
    if use_softmax:
        logarithms = E.log_softmax(scores, axis)
    else:
        logarithms = E.log(E.where(E.equal(target, 0) & E.equal(scores, 0), 1, scores))
    return -E.reduce_sum(_times(target, logarithms), axis, True)


@operator("cross_entropy")
def cross_entropy(
    input: Value,
    label: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Value:
    """The cross entropy of logits, or without `use_softmax` of probabilities, with classes along `axis`.

    `label` holds classes, or with `soft_label` distributions. Each row counts as much as the `weight` that its label
    expects, and not at all if that is `ignore_index`. The mean divides by the sum of these, except that, as in
    Paddle, it divides by the number of all rows when there is no `weight` and `ignore_index` is negative.
    """
    input, axis = E.inexact(input), class_axis(input, axis)
    if reduction == "mean" and weight is None and ignore_index < 0:
        options = soft_label, axis, use_softmax, label_smoothing
        return E.mean(cross_entropy(input, label, None, ignore_index, "none", *options))
    if soft_label or (label_smoothing and label.shape == input.shape and E.is_floating(label.dtype)):
        check_same_shape(input=input, label=label)
        target, counted = E.cast(label, input.dtype), E.constant(True)
    else:
        labels = Labels(label, input, axis, ignore_index, IndexError)
        if not label_smoothing:
            losses = _hard_entropy(input, labels, use_softmax)
            return _weighted(losses, labels.weights(weight, input.dtype), label.shape, reduction)
        target, counted = E.cast(labels.is_true, input.dtype), labels.counted
    if label_smoothing:
        target = smoothed(target, label_smoothing, axis)
    losses = _soft_entropy(input, target, axis, use_softmax)
    weights = E.full(losses.shape, 1, input.dtype)
    if weight is not None:
        _check_class_weights(weight, input.shape[axis])
        by_class = E.reshape(E.cast(weight, input.dtype), E.iota(input.shape, axis).shape)
        weights = E.reduce_sum(target * by_class, axis, True)
    return _weighted(E.where(counted, losses, 0), weights * counted, losses.shape, reduction)


@operator("softmax_with_cross_entropy", outputs=("Loss", "Softmax"))
def softmax_with_cross_entropy(
    logits: Value,
    label: Value,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Value | tuple[Value, Value]:
    """The cross entropy of each row, with `axis` kept, and the softmax too if asked. It is stable in either mode."""
    losses = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    losses = losses if losses.ndim == logits.ndim else E.expand_dims(losses, axis)
    return (losses, E.softmax(logits, axis)) if return_softmax else losses


@operator("nll_loss", names={"input": "X"})
def nll_loss(
    input: Value,
    label: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Value:
    """`cross_entropy` for log-probabilities, with classes along the second axis."""
    labels = Labels(label, input, 1, ignore_index)
    if E.estimate(input.shape[1]) < 512:
        picked = labels.pick(input)
    else:  # nothing here fuses with a pass over all the classes
        picked = E.gather(input, E.along_axis(E.where(labels.counted, labels.classes, 0), 1))
    losses, weight = E.where(labels.counted, -picked, 0), None if weight is None else E.stop_gradient(weight)
    return _weighted(losses, labels.weights(weight, input.dtype), input.shape[:1] + input.shape[2:], reduction)


KL_REDUCTIONS = ("mean", "batchmean", "sum", "none")


@operator("kldiv_loss", names={"input": "X", "label": "Target"}, outputs=("Loss",))
def kl_div(
    input: Value, label: Value, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Value:
    """`label * (log(label) - input)` for log-probabilities `input`. "batchmean" divides the sum by the batch size."""
    check_reduction(reduction, KL_REDUCTIONS)
    label = E.stop_gradient(label)
    if log_target:
        mass = E.exp(label)
        losses = _times(mass, label) - _times(mass, input)
    else:
        absent = label <= 0
        losses = label * E.where(absent, 0, E.log(E.where(absent, 1, label)) - input)
    if reduction == "batchmean":
        return E.reduce_sum(losses) / math.prod(losses.shape[:1])
    return reduced(losses, reduction)


@operator("dice_loss")
def dice_loss(input: Value, label: Value, epsilon: float = 1e-05, name: str | None = None) -> Value:
    """One minus the Dice overlap of class probabilities, on the last axis, with the labels; a mean over the batch."""
    if input.ndim < 2:
        raise ValueError(f"the input needs a batch axis and a class axis, got shape {list(input.shape)}")
    labels, sample = Labels(label, input, -1), range(1, input.ndim)
    overlap = E.reduce_sum(labels.pick(input), sample)
    return E.mean(1 - 2 * overlap / (E.reduce_sum(input, sample) + math.prod(input.shape[1:-1]) + epsilon))


def _floored_logs(p: Value) -> tuple[Value, Value]:
    return E.maximum(E.log(p), -100), E.maximum(E.log1p(-p), -100)


@E.Composite
def _binary_entropy(p: Value, label: Value) -> Value:
    log_yes, log_no = _floored_logs(p)
    return (label - 1) * log_no - label * log_yes


@_binary_entropy.derivative
def _binary_entropy_rule(g: Value, y: Value, p: Value, label: Value) -> tuple[Value, Value]:
    # A saturated wrong answer gets a large finite gradient, where the floor would give it none.
    log_yes, log_no = _floored_logs(p)
    return g * (p - label) / E.maximum(p * (1 - p), 1e-12), g * (log_no - log_yes)


@E.Composite
def logistic_entropy(logit: Value, label: Value) -> Value:
    return E.maximum(logit, 0) - logit * label + E.log1p(E.exp(-E.absolute(logit)))


# The formula has two kinks at 0, the function none.
logistic_entropy.derivative(lambda g, y, logit, label: (g * (E.sigmoid(logit) - label), -g * logit))


@operator("bce_loss", names={"input": "X"})
def binary_cross_entropy(
    input: Value, label: Value, weight: Value | None = None, reduction: str = "mean", name: str | None = None
) -> Value:
    """`-label * log(input) - (1 - label) * log(1 - input)`, with each logarithm held above -100."""
    check_same_shape(input=input, label=label)
    return reduced(_binary_entropy(*E.promote(probability(input), E.stop_gradient(label))), reduction, weight)


@operator("sigmoid_cross_entropy_with_logits", names={"logit": "X"})
def binary_cross_entropy_with_logits(
    logit: Value,
    label: Value,
    weight: Value | None = None,
    reduction: str = "mean",
    pos_weight: Value | None = None,
    name: str | None = None,
) -> Value:
    """The binary cross entropy of `sigmoid(logit)`, exact for any logit. `pos_weight` scales the positive term."""
    check_same_shape(logit=logit, label=label)
    losses = logistic_entropy(logit, label := E.stop_gradient(label))
    if pos_weight is not None:
        losses = losses + (E.stop_gradient(pos_weight) - 1) * label * log1p_exp(-logit)
    return reduced(losses, reduction, weight)


@operator("sigmoid_focal_loss", names={"logit": "X"})
def sigmoid_focal_loss(
    logit: Value,
    label: Value,
    normalizer: Value | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Value:
    """Binary cross entropy times the chance of error to the power `gamma`. Positives weigh `alpha`, others the rest."""
    check_same_shape(logit=logit, label=label)
    logit, label = E.promote(logit, label)
    error = label + E.sigmoid(logit) * (1 - 2 * label)
    entropy = logistic_entropy(logit, E.stop_gradient(label))
    losses = entropy * power(error, gamma) * (alpha * label + (1 - alpha) * (1 - label))
    return reduced(losses if normalizer is None else losses / E.reshape(normalizer, ()), reduction)


@operator("log_loss", names={"input": "Predicted", "label": "Labels"}, outputs=("Loss",))
def log_loss(input: Value, label: Value, epsilon: float = 0.0001, name: str | None = None) -> Value:
    """The binary cross entropy of each element, with `epsilon` added inside the logarithms."""
    check_same_shape(input=input, label=label)
    label = E.stop_gradient(label)
    return (label - 1) * E.log(1 - input + epsilon) - label * E.log(input + epsilon)
