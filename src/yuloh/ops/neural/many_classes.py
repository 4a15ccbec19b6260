"""Losses for very many classes: trees of classes, clusters by frequency, angular margins and samples of classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value
from yuloh.ops.array import index_add
from yuloh.ops.math import acos
from yuloh.ops.math.formulas import take_along
from yuloh.ops.neural.activation import log_softmax
from yuloh.ops.neural.affine import linear
from yuloh.ops.neural.formulas import reduced
from yuloh.ops.neural.lookup import checked_ids

__all__ = ["hsigmoid_loss", "margin_cross_entropy", "class_center_sample", "adaptive_log_softmax_with_loss"]

_LARGEST_LOGIT = 40  # Paddle clips the logits of a tree's nodes


def _labels(scores: Value, label: Value, classes: int) -> Value:
    """One checked label for each row, as a column."""
    if scores.ndim != 2 or label.size != scores.shape[0]:
        raise ValueError(f"expected a matrix and a label per row, got shapes {list(scores.shape)}, {list(label.shape)}")
    return E.reshape(checked_ids(label, classes, "label"), (label.size, 1))


def _only_this_process(group: Any) -> None:
    if group not in (None, False):
        raise NotImplementedError("(Unimplemented) the classes cannot be divided among the ranks of a group")


@operator("hierarchical_sigmoid", names={"input": "X", "weight": "W"})
def hsigmoid_loss(
    input: Value,
    label: Value,
    num_classes: int,
    weight: Value,
    bias: Value | None = None,
    path_table: Value | None = None,
    path_code: Value | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Value:
    """The logistic losses of the turns from the root of a binary tree to each label, added up as a column.

    The tree is complete, unless `path_table` lists each sample's nodes up to a negative one, and `path_code` its turns.
    As in Paddle, each step that a path lacks of the longest adds log 2. Gradients are dense even with `is_sparse`.
    """
    if path_table is None and path_code is None:
        if num_classes < 2:
            raise ValueError(f"a tree needs at least 2 classes, got {num_classes}")
        code = (_labels(input, label, num_classes) + num_classes) >> E.iota(((num_classes - 1).bit_length(),))
        nodes, turns = (code >> 1) - 1, code & 1
    elif path_table is None or path_code is None or input.ndim != 2 or path_table.shape != path_code.shape:
        raise ValueError("path_table and path_code must both have a row for each row of the input")
    else:
        nodes, turns = path_table, path_code
    on_path = E.equal(E.cumulative_sum(E.cast(nodes < 0, E.INT64), axis=1), 0)
    nodes = checked_ids(E.where(on_path, nodes, 0), weight.shape[0], "node")
    logits = E.squeeze(E.matmul(E.gather(weight, [nodes]), E.expand_dims(input, -1)), -1)
    if bias is not None:
        logits += E.gather(E.reshape(bias, weight.shape[:1]), [nodes])
    logits = E.where(on_path, E.minimum(E.maximum(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT), 0)
    return E.reduce_sum(E.log1p(E.exp(E.where(turns, -logits, logits))), 1, True)


@operator("margin_cross_entropy", outputs=["Loss", "Softmax"])
def _margin_cross_entropy(
    logits: Value, label: Value, margin1: Operand, margin2: Operand, margin3: Operand, scale: Operand, reduction: str
) -> tuple[Value, Value]:
    label = _labels(logits, label, logits.shape[-1])
    hardened = E.cos(margin1 * acos(take_along(logits, label)) + margin2) - margin3
    log_chances = E.log_softmax(E.where(E.equal(E.iota(logits.shape, 1), label), hardened, logits) * scale)
    return reduced(-take_along(log_chances, label), reduction), E.exp(log_chances)


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Tensor | tuple[Tensor, Tensor]:
    """The cross entropy of scaled cosines, where that of the true class is cos(margin1 θ + margin2) - margin3.

    This is the loss of ArcFace and its relatives. `logits` must hold all the classes.
    """
    _only_this_process(group)
    loss, chances = _margin_cross_entropy(logits, label, margin1, margin2, margin3, scale, reduction or "none")
    return (loss, chances) if return_softmax else loss


def _sample_classes(label: np.ndarray, seed: np.ndarray, classes: int, count: int) -> list[np.ndarray]:
    present, renumbered = np.unique(label, return_inverse=True)
    absent = np.delete(np.arange(classes), present)
    others = np.random.default_rng(int(seed)).choice(absent, max(count - present.size, 0), replace=False)
    return [renumbered.astype(label.dtype), np.concatenate([present, others]).astype(label.dtype)]


_SAMPLE_CLASSES = E.Primitive(
    "sample_classes",
    lambda label, *_, **__: [E.Type(label.shape, label.dtype), E.Type((E.DATA_DEPENDENT,), label.dtype)],
    _sample_classes,
    multiple=True,
)


@operator("class_center_sample", outputs=["RemappedLabel", "SampledLocalClassCenter"])
def _class_center_sample(label: Value, seed: Value, num_classes: int, num_samples: int) -> tuple[Value, ...]:
    if label.ndim != 1 or not 0 < num_samples <= num_classes:
        raise ValueError(f"cannot sample {num_samples} of {num_classes} classes for labels of {list(label.shape)}")
    label = E.cast(checked_ids(label, num_classes, "label"), label.dtype)
    return tuple(_SAMPLE_CLASSES.results(label, seed, classes=num_classes, count=num_samples))


def class_center_sample(label: Tensor, num_classes: int, num_samples: int, group: Any = None) -> tuple[Tensor, Tensor]:
    """The labels as positions in a sample of classes, and that sample: those present, then others up to a count."""
    _only_this_process(group)
    return _class_center_sample(label, next_seed(), num_classes, num_samples)


@operator("adaptive_log_softmax_head", outputs=["Out", "Cluster"])
def _in_head(logits: Value, label: Value, cutoffs: Sequence[int]) -> tuple[Value, Value]:
    """The log-probability of each label, or else of its cluster, and the number of that cluster, from 1."""
    if logits.shape[-1] < cutoffs[0] + len(cutoffs) - 1:
        raise ValueError(f"a head of {logits.shape[-1]} outputs does not fit the cutoffs {list(cutoffs)}")
    label = _labels(logits, label, cutoffs[-1])
    cluster = E.reduce_sum(E.cast(label >= E.constant(np.array(cutoffs)), E.INT64), 1, True)
    chosen = take_along(E.log_softmax(logits), E.where(cluster > 0, cutoffs[0] + cluster - 1, label))
    return E.squeeze(chosen, 1), E.squeeze(cluster, 1)


def in_cluster(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The log-probabilities of a cluster's classes, given the cluster."""
    return log_softmax(linear(linear(x, weights[0]), weights[1]))


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The log-probability of each label, and the mean loss, with rare classes in clusters (Grave et al., 2017).

    `cutoffs` holds the end of the frequent classes and of each cluster. A cluster sees only the samples that need it.
    """
    if len(tail_weights) < len(cutoffs) - 1:
        raise ValueError(f"(InvalidArgument) cutoffs {list(cutoffs)} need more than {len(tail_weights)} tails")
    rows, labels = input if label.ndim else input.unsqueeze(0), label.reshape([-1])
    found, clusters = _in_head(linear(rows, head_weight, head_bias), labels, cutoffs)
    for number, (start, weights) in enumerate(zip(cutoffs[:-1], tail_weights), 1):
        members = (clusters == number).nonzero().reshape([-1])
        within = (labels.index_select(members) - start).unsqueeze(1)
        scores = in_cluster(rows.index_select(members), weights).take_along_axis(within, 1, False)
        found = index_add(found, members, 0, scores.squeeze(1))
    return found if label.ndim else found.squeeze(0), -found.mean()
