"""paddle.metric, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics as reference

import paddle
from paddle import metric

rng = np.random.default_rng(0)
SCORES, CLASSES = rng.random((60, 5), "float32"), rng.integers(0, 5, (60, 1))
TRUTH = rng.integers(0, 2, 200)
CHANCE = np.round(0.2 * TRUTH + 0.8 * rng.random(200), 2) * 0.99  # with ties, and none at 0.5


def top(k):
    return reference.top_k_accuracy_score(CLASSES, SCORES, k=k)


@pytest.mark.parametrize("labels", [CLASSES, CLASSES[:, 0], np.eye(5)[CLASSES[:, 0]]])
def test_accuracy_accumulates_over_uneven_batches(labels):
    accuracy = metric.Accuracy(topk=(1, 3))
    for part in (slice(7), slice(7, None)):
        accuracy.update(accuracy.compute(paddle.to_tensor(SCORES[part]), paddle.to_tensor(labels[part])))
    assert accuracy.name() == ["acc_top1", "acc_top3"]
    assert accuracy.accumulate() == pytest.approx([top(1), top(3)])
    accuracy.reset()
    assert accuracy.accumulate() == [0, 0]


def test_accuracy_of_one_batch():
    correct, total = paddle.to_tensor(0, "int32"), paddle.to_tensor(0, "int32")
    share = metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor(CLASSES), 2, correct, total)
    assert (share.shape, share.dtype) == ([], paddle.float32)
    assert [share.item(), correct.item(), total.item()] == pytest.approx([top(2), 60 * top(2), 60])


@pytest.mark.parametrize(
    ("measure", "preds", "expected"),
    [
        (metric.Precision(), CHANCE, reference.precision_score(TRUTH, CHANCE > 0.5)),
        (metric.Recall(), CHANCE, reference.recall_score(TRUTH, CHANCE > 0.5)),
        (metric.Auc(), np.c_[1 - CHANCE, CHANCE], reference.roc_auc_score(TRUTH, CHANCE)),
        (metric.Auc("PR"), np.c_[1 - CHANCE, CHANCE], reference.average_precision_score(TRUTH, CHANCE)),
    ],
)
def test_binary_metrics(measure, preds, expected):
    assert measure.accumulate() == 0
    measure.update(preds[:30], TRUTH[:30])
    measure.update(paddle.to_tensor(preds[30:]), paddle.to_tensor(TRUTH[30:, None]))
    assert measure.accumulate() == pytest.approx(expected)


def test_bad_input():
    with pytest.raises(ValueError, match=r"\[60, 5\] .* \[3, 1\]"):
        metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor(CLASSES[:3]))
    with pytest.raises(ValueError, match="200 predictions, got 3"):
        metric.Recall().update(CHANCE, TRUTH[:3])
    with pytest.raises(ValueError, match="probabilities"):
        metric.Auc().update(np.array([[2.0, -1.0]]), np.array([1]))
