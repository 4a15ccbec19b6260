"""Metrics that accumulate over batches, and the accuracy of one batch."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import Tensor, assign

__all__ = ["Metric", "Accuracy", "Precision", "Recall", "Auc", "accuracy"]


class Metric(abc.ABC):
    """A running measure. `compute` reduces a batch's outputs and labels, and `update` takes in what it gives."""

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The measure of everything since the last reset."""

    @abc.abstractmethod
    def name(self) -> str | list[str]: ...

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        return args


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _top_hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """For each of the `k` best classes, best first, whether it is the label."""
    shape, labels = scores._spec.shape, label._spec.shape
    if -1 not in shape + labels and math.prod(labels) * shape[-1] != math.prod(shape):
        raise ValueError(f"scores of shape {list(shape)} do not go with labels of shape {list(labels)}")
    best = scores.topk(min(k, shape[-1]) if shape[-1] >= 0 else k)[1]
    return best == label.view_as(best[..., :1]).astype(best.dtype)


class Accuracy(Metric):
    """How often the label is among the `k` best classes, for each `k` in `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.topk, self.maxk = topk, max(topk)
        self._name = [f"{name or 'acc'}_top{k}" for k in topk] if self.maxk > 1 else [name or "acc"]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where the class of that rank is the label, else 0. Labels are class numbers or one-hot rows."""
        one_hot = label.shape == pred.shape and pred.shape[-1] > 1
        return _top_hits(pred.detach(), label.argmax(-1) if one_hot else label, self.maxk).astype("float32")

    def update(self, correct: Any, *args: Any) -> float | list[float]:
        """Take in a result of `compute`, and give that batch's accuracy."""
        correct = np.asarray(correct)
        rows = correct.reshape(-1, correct.shape[-1])
        hits: list[float] = [np.float64(np.count_nonzero(rows[:, :k])) for k in self.topk]
        self.total = [total + more for total, more in zip(self.total, hits)]
        self.count = [count + len(rows) for count in self.count]
        return self._shares(hits, [len(rows)] * len(hits))

    def accumulate(self) -> float | list[float]:
        return self._shares(self.total, self.count)

    @staticmethod
    def _shares(hits: list[float], counts: list[int]) -> float | list[float]:
        shares = list(map(_ratio, hits, counts))
        return shares if len(shares) > 1 else shares[0]

    def name(self) -> list[str]:
        return self._name


def _paired(scores: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """A binary classifier's scores, and whether each sample is positive."""
    scores, labels = np.asarray(scores).ravel(), np.asarray(labels).ravel()
    if scores.size != labels.size:
        raise ValueError(f"expected a label for each of {scores.size} predictions, got {labels.size}")
    return scores, labels == 1


class _Binary(Metric):
    """A measure of a classifier with two classes, where the label 1 marks the positive one."""

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """The share of positives among the samples that score 0.5 or more."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, positive = _paired(preds, labels)
        self.tp += int(np.sum(positive[scores >= 0.5]))
        self.fp += int(np.sum(~positive[scores >= 0.5]))

    def accumulate(self) -> float:
        return _ratio(self.tp, self.tp + self.fp)


class Recall(_Binary):
    """The share of positives that score over 0.5. Unlike `Precision` it rounds 0.5 down, as Paddle's does."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, positive = _paired(preds, labels)
        found = scores[positive] > 0.5
        self.tp += int(np.sum(found))
        self.fn += int(np.sum(~found))

    def accumulate(self) -> float:
        return _ratio(self.tp, self.tp + self.fn)


class Auc(_Binary):
    """The area under the "ROC" or the "PR" curve, from histograms of the positive class's probability."""

    def __init__(
        self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc", *args: Any, **kwargs: Any
    ) -> None:
        if curve not in ("ROC", "PR"):
            raise ValueError(f"the curve must be 'ROC' or 'PR', got {curve!r}")
        self._curve, self._num_thresholds = curve, num_thresholds
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has a row for each sample: the probabilities of class 0 and of class 1."""
        preds = np.asarray(preds)
        if preds.ndim != 2 or preds.shape[1] < 2:
            raise ValueError(f"Auc takes probabilities of shape [samples, 2], got {list(preds.shape)}")
        scores, positive = _paired(preds[:, 1], labels)
        if not np.all((scores >= 0) & (scores <= 1)):
            raise ValueError(f"Auc takes probabilities, got values from {scores.min()} to {scores.max()}")
        bins = (scores * self._num_thresholds).astype(np.int64)
        np.add.at(self._stat_pos, bins[positive], 1)
        np.add.at(self._stat_neg, bins[~positive], 1)

    def accumulate(self) -> float:
        positives, negatives = self._stat_pos[::-1], self._stat_neg[::-1]
        true, false = positives.cumsum(), negatives.cumsum()  # at each threshold, from the highest down
        if self._curve == "PR":
            return _ratio(np.sum(positives * true / np.maximum(true + false, 1)), true[-1])
        return _ratio(np.sum(negatives * (true - positives / 2)), true[-1] * false[-1])


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the `k` highest scores. `correct` and `total` receive the two counts."""
    if k < 1:
        raise ValueError(f"(InvalidArgument) accuracy: k must be positive, got {k}")
    hits = _top_hits(input.detach(), label, k).any(-1)
    right = hits.sum()
    if correct is not None:
        assign(right.astype("int32"), correct)
    if total is not None:
        assign(hits.numel().astype("int32"), total)
    return right.astype("float32") / hits.numel().clip(min=1).astype("float32")
