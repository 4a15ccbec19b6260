import itertools

import numpy as np
from scipy import special, stats
from scipy.spatial import distance

import paddle.nn.functional as F
from records import Call, Fixed, Record, booleans, distinct, integers, normal, uniform


def reducing(losses, default="mean"):
    """A reference for a function that takes `reduction` by keyword."""

    def reference(*args, reduction=default, **kwargs):
        result = np.asarray(losses(*args, **kwargs))
        return {"none": result, "sum": result.sum(), "mean": result.sum() / result.size}[reduction]

    return reference


def cross_entropy(
    x, label, weight=None, ignore_index=-100, reduction="mean", soft_label=False, axis=-1, use_softmax=True, **options
):
    logs = np.moveaxis(special.log_softmax(x, axis) if use_softmax else np.log(x), axis, -1)
    classes, smoothing = logs.shape[-1], options.get("label_smoothing", 0)
    counted = 1 if soft_label else label.reshape(logs.shape[:-1]) != ignore_index
    target = np.moveaxis(label, axis, -1) if soft_label else np.eye(classes)[label.reshape(counted.shape) * counted]
    target = (1 - smoothing) * target + smoothing / classes
    weights = counted * (np.ones(logs.shape[:-1]) if weight is None else target @ weight)
    losses = -(target * logs).sum(-1) * weights
    if reduction == "none":
        return np.expand_dims(losses, axis) if soft_label or smoothing else losses.reshape(label.shape)
    total = losses.size if weight is None and ignore_index < 0 else weights.sum()
    return losses.sum() / ((total or 1) if reduction == "mean" else 1)


def softmax_with_cross_entropy(x, label, return_softmax=False, **options):
    losses = cross_entropy(x, label, reduction="none", **options)
    return [losses, special.softmax(x, options.get("axis", -1))] if return_softmax else losses


def nll_loss(x, label, weight=None, **options):
    weight = np.ones(x.shape[1]) if weight is None else weight
    return cross_entropy(np.exp(x), label, weight, axis=1, use_softmax=False, **options)


def kl_div(x, label, reduction="mean", log_target=False):
    losses = special.rel_entr(np.exp(label) if log_target else label, np.exp(x))
    return losses.sum() / len(x) if reduction == "batchmean" else reducing(np.asarray)(losses, reduction=reduction)


def dice_loss(x, label):
    target, rows = np.eye(x.shape[-1])[label[..., 0]].reshape(len(x), -1), x.reshape(len(x), -1)
    return np.mean(1 - 2 * (rows * target).sum(1) / (rows.sum(1) + target.sum(1) + 1e-5))


def binary_entropy(p, label, weight=1, pos_weight=1):
    return -weight * (pos_weight * label * np.log(p) + (1 - label) * np.log(1 - p))


def logistic_entropy(x, *args, **kwargs):
    return binary_entropy(special.expit(x), *args, **kwargs)


def focal(x, label, normalizer=1, alpha=0.25, gamma=2):
    right = np.where(label, special.expit(x), special.expit(-x))
    return -np.where(label, alpha, 1 - alpha) * (1 - right) ** gamma * np.log(right) / normalizer


def poisson(x, label, log_input=True, full=False):
    rate = np.exp(x) if log_input else x + 1e-8
    stirling = np.log(np.sqrt(2 * np.pi * label) * (label / np.e) ** label)
    return rate - 1e-8 * (not log_input) - label * np.log(rate) + full * np.where(label > 1, stirling, 0)


def gaussian(x, label, variance, full=False):
    deviation = np.sqrt(variance.reshape(len(x), -1))
    return -stats.norm.logpdf(label, x, deviation) - (not full) * np.log(2 * np.pi) / 2


def cosine(a, b, axis=1):
    return (a * b).sum(axis) / np.linalg.norm(a, axis=axis) / np.linalg.norm(b, axis=axis)


def pairwise_distance(x, y, p=2, epsilon=1e-6, keepdim=False):
    return np.linalg.norm(x - y + epsilon, p, -1, keepdim)


def multi_margin(x, label, p=1, margin=1, weight=None):
    weight = np.ones(x.shape[1]) if weight is None else weight
    return [
        weight[true] * (np.maximum(margin - row[true] + np.delete(row, true), 0) ** p).sum() / len(row)
        for row, true in zip(x, label)
    ]


def multi_label_margin(x, label):
    listed = [list(itertools.takewhile(lambda c: c >= 0, row)) for row in label]
    return [
        np.maximum(1 - np.subtract.outer(row[true], np.delete(row, true)), 0).sum() / len(row)
        for row, true in zip(x, listed)
    ]


def triplet(a, near, far, distance_function=None, margin=1, swap=False, p=2):
    measure = distance_function or (lambda x, y: pairwise_distance(x, y, p))
    apart = np.minimum(measure(a, far), measure(near, far)) if swap else measure(a, far)
    return np.maximum(measure(a, near) - apart + margin, 0)


def npair_loss(anchor, positive, labels, l2_reg=0.002):
    same = 1 - distance.cdist(labels[:, None], labels[:, None], "hamming")
    entropy = cross_entropy(anchor @ positive.T, same / same.sum(1, keepdims=True), soft_label=True)
    return entropy + l2_reg / 4 * ((anchor**2).sum() + (positive**2).sum()) / len(anchor)


def ctc_loss(logits, labels, frames, lengths, blank=0, reduction="mean"):
    """By listing every path."""
    losses = []
    for chances, label, count, length in zip(special.softmax(logits, -1).swapaxes(0, 1), labels, frames, lengths):
        likelihood = sum(
            chances[range(count), path].prod()
            for path in itertools.product(range(logits.shape[-1]), repeat=count)
            if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == list(label[:length])
        )
        losses.append(-np.log(likelihood or 1) / (max(length, 1) if reduction == "mean" else 1))
    return reducing(np.asarray)(losses, reduction=reduction)


def chances(*shape):
    return uniform(0.1, 0.9, *shape)


def targets(*shape):
    return Fixed(chances(*shape))


def bits(*shape):
    return Fixed(booleans(*shape))


def signs(count):
    return np.resize([1, -1], count)


def pairs(first, second, *options):
    """Samples for a loss that compares two tensors element by element."""
    return [
        Call(first(2, 3), second(2, 3)),
        Call(first(), second(), reduction="sum"),
        Call(first(0, 2), second(0, 2), reduction="none"),
        *(Call(first(4, 3), second(4, 3), reduction="none", **item) for item in options),
    ]


def triples(**options):
    return [Call(normal(3, 4), normal(3, 4), normal(3, 4), **item) for item in ({}, options)]


MISMATCH = [(Call(chances(2), chances(2, 1)), ValueError, r"\[2\] and label \[2, 1\]")]
ONE_IGNORED = np.array([2, -100, 0, 1])

RECORDS = [
    Record(
        F.cross_entropy,
        cross_entropy,
        [
            Call(normal(4, 3), ONE_IGNORED),
            Call(normal(4, 3), np.array([[2], [1], [0], [1]], "int32"), chances(3), 1),
            Call(normal(2, 3, 4), integers(0, 3, 2, 4), axis=1, reduction="none"),
            Call(normal(2, 3, 4), targets(2, 3, 4), chances(3), soft_label=True, axis=1, label_smoothing=0.2),
            Call(normal(4, 3), ONE_IGNORED, chances(3), label_smoothing=0.1),
            Call(chances(4, 3), ONE_IGNORED, use_softmax=False, reduction="sum"),
            Call(chances(4, 3), targets(4, 3), soft_label=True, use_softmax=False, reduction="none"),
            Call(normal(4, 3), np.array([2, 255, 0, 1], "uint8"), ignore_index=255),
            Call(normal(3), np.array(1), ignore_index=1),
            Call(normal(0, 3), integers(0, 3, 0), reduction="none"),
        ],
        errors=[
            (Call(normal(2, 3), np.array([0, 3])), IndexError, r"cross_entropy: label 3 is outside \[0, 3\)"),
            (Call(normal(2, 3), np.array([0, -1])), IndexError, "label -1"),
            (Call(normal(2, 3), np.array([0, 1, 2])), ValueError, r"labels of shape \[2\], got \[3\]"),
            (Call(normal(2, 3), np.array([0, 1]), normal(2)), ValueError, r"weight of shape \[3\]"),
            (Call(normal(2, 3), np.array([0, 1]), reduction="max"), ValueError, "'max'"),
            (Call(normal(), np.array(0)), ValueError, "0-D"),
        ],
    ),
    Record(
        F.softmax_with_cross_entropy,
        softmax_with_cross_entropy,
        [
            Call(normal(4, 3), ONE_IGNORED[:, None], return_softmax=True),
            Call(normal(4, 3), targets(4, 3), soft_label=True, axis=0),
        ],
    ),
    Record(
        F.nll_loss,
        nll_loss,
        [
            Call(normal(4, 3), ONE_IGNORED),
            Call(normal(4, 3), ONE_IGNORED, targets(3)),
            Call(normal(2, 3, 2, 2), integers(0, 3, 2, 2, 2), reduction="none"),
        ],
        errors=[(Call(normal(1, 3), np.array([3])), ValueError, "label 3")],
    ),
    Record(
        F.kl_div,
        kl_div,
        [*pairs(normal, targets, {"log_target": True}), Call(normal(2, 3), bits(2, 3), "batchmean")],
    ),
    Record(F.dice_loss, dice_loss, [Call(chances(2, 4, 3), integers(0, 3, 2, 4, 1))]),
    Record(
        F.binary_cross_entropy,
        reducing(binary_entropy),
        pairs(chances, targets, {"weight": chances(3)}),
        errors=[*MISMATCH, (Call(np.array([1.5]), chances(1)), ValueError, "probability 1.5")],
    ),
    Record(
        F.binary_cross_entropy_with_logits,
        reducing(logistic_entropy),
        [*pairs(normal, targets, {"weight": chances(3), "pos_weight": targets(3)}), Call(np.zeros(2), targets(2))],
        errors=MISMATCH,
    ),
    Record(
        F.sigmoid_focal_loss,
        reducing(focal, "sum"),
        pairs(normal, bits, {"normalizer": chances(1), "alpha": 0.4, "gamma": 1.5}),
        errors=MISMATCH,
    ),
    Record(
        F.log_loss,
        lambda p, label, epsilon=1e-4: -label * np.log(p + epsilon) - (1 - label) * np.log(1 - p + epsilon),
        [Call(chances(3, 1), targets(3, 1)), Call(chances(3, 1), bits(3, 1), 0.1)],
        errors=MISMATCH,
    ),
    Record(F.square_error_cost, lambda a, b: (a - b) ** 2, [Call(normal(2, 3), normal(3)), Call(normal(), normal())]),
    Record(F.mse_loss, reducing(lambda a, b: (a - b) ** 2), pairs(normal, normal)),
    Record(F.l1_loss, reducing(lambda a, b: abs(a - b)), pairs(normal, normal)),
    Record(
        F.smooth_l1_loss,
        reducing(lambda a, b, delta=1, is_huber=True: special.huber(delta, a - b) / (1 if is_huber else delta)),
        pairs(normal, normal, {"delta": 0.5}, {"delta": 2, "is_huber": False}),
        errors=[(Call(normal(2), normal(2), delta=-1), ValueError, "got -1")],
    ),
    Record(
        F.poisson_nll_loss,
        reducing(poisson),
        pairs(chances, lambda *shape: uniform(0.2, 4, *shape), {"log_input": False, "full": True}),
    ),
    Record(
        F.gaussian_nll_loss,
        reducing(gaussian),
        [Call(normal(2, 3), normal(2, 3), chances(2, 3)), Call(normal(2, 3), normal(2, 3), chances(2), full=True)],
        errors=[(Call(normal(1), normal(1), np.array([-1.0])), ValueError, "variance -1")],
    ),
    Record(F.cosine_similarity, cosine, [Call(normal(3, 4), normal(3, 4)), Call(normal(2, 1, 4), normal(3, 4), -1)]),
    Record(
        F.pairwise_distance,
        pairwise_distance,
        [Call(normal(3, 4), normal(4)), Call(normal(3, 4), normal(3, 4), 3, 0.1, True), Call(normal(4), normal(4), 1)],
    ),
    Record(
        F.cosine_embedding_loss,
        reducing(lambda a, b, y, margin=0: np.where(y == 1, 1 - cosine(a, b), np.maximum(cosine(a, b) - margin, 0))),
        [
            Call(normal(4, 3), normal(4, 3), signs(4)),
            Call(normal(4, 3), normal(4, 3), signs(4), -0.5, reduction="none"),
        ],
        errors=[(Call(normal(2, 3), normal(2, 3), np.ones((2, 1))), ValueError, r"\[2, 1\]")],
    ),
    Record(
        F.hinge_embedding_loss,
        reducing(lambda x, y, margin=1: np.where(y == 1, x, np.maximum(margin - x, 0))),
        [Call(normal(6), signs(6)), Call(normal(6), signs(6), 0.2, reduction="none")],
    ),
    Record(
        F.margin_ranking_loss,
        reducing(lambda a, b, y, margin=0: np.maximum(y * (b - a) + margin, 0)),
        [Call(normal(6), normal(6), signs(6)), Call(normal(6), normal(6), Fixed(signs(6)), 0.5, reduction="none")],
    ),
    Record(
        F.soft_margin_loss,
        reducing(lambda x, y: -special.log_expit(x * y)),
        [Call(normal(4), signs(4)), Call(normal(4), Fixed(signs(4)), reduction="none")],
        errors=MISMATCH,
    ),
    Record(
        F.multi_label_soft_margin_loss,
        reducing(lambda *args: logistic_entropy(*args).mean(-1)),
        [Call(normal(2, 3), bits(2, 3)), Call(normal(2, 3), bits(2, 3), chances(3), reduction="none")],
    ),
    Record(
        F.multi_margin_loss,
        reducing(multi_margin),
        [
            Call(normal(4, 3), integers(0, 3, 4)),
            Call(normal(4, 3), integers(0, 3, 4), 2, 0.5, chances(3), reduction="none"),
        ],
        errors=[(Call(normal(1, 3), np.array([-1])), ValueError, "label -1")],
    ),
    Record(
        F.multi_label_margin_loss,
        reducing(multi_label_margin),
        [Call(distinct(3, 4) * 3, np.array([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 2, 0, -1]]), reduction="none")],
        errors=[(Call(normal(1, 2), np.array([[2, 0]])), ValueError, "label 2")],
    ),
    Record(
        F.triplet_margin_loss,
        reducing(triplet),
        triples(margin=2, p=3, swap=True, reduction="none"),
        errors=[(Call(normal(2), normal(2), normal(2), -1), ValueError, "triplet_margin_loss: .*got -1")],
        tolerance=4,
    ),
    Record(
        F.triplet_margin_with_distance_loss,
        reducing(triplet),
        triples(distance_function=lambda a, b: ((a - b) * (a - b)).sum(-1), swap=True, reduction="sum"),
        tolerance=4,
    ),
    Record(F.npair_loss, npair_loss, [Call(normal(4, 3), normal(4, 3), np.array([0, 1, 0, 2]), 0.1)]),
    Record(
        F.ctc_loss,
        ctc_loss,
        [
            Call(
                normal(5, 3, 3), np.array([[1, 2], [2, 2], [1, -1]], "int32"), np.array([5, 4, 2]), np.array([2, 2, 1])
            ),
            # The first label needs three frames, and the second is empty.
            Call(
                normal(3, 3, 3), np.array([[1, 1], [0, 0], [0, 1]]), np.array([2, 3, 2]), np.array([2, 0, 2]), 2, "none"
            ),
            Call(normal(2, 1, 2), integers(0, 1, 1, 0), np.array([2]), np.array([0])),
        ],
        errors=[
            (Call(normal(2, 1, 3), np.array([[3]]), np.array([2]), np.array([1])), ValueError, "label 3"),
            (Call(normal(2, 1, 3), np.array([[1]]), np.array([3]), np.array([1])), ValueError, "input length 3"),
            (Call(normal(2, 1, 3), np.array([[1]]), np.array([2]), np.array([2])), ValueError, "label length 2"),
            (Call(normal(2, 1, 3), np.array([[1]]), np.array([2]), np.array([1]), 3), ValueError, "blank 3"),
        ],
    ),
]
