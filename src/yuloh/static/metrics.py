"""Metrics that a program adds up from run to run, in persistable variables."""

from __future__ import annotations

from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.tensor import Tensor
from yuloh.ops.array import ones_like, where
from yuloh.ops.neural import sigmoid
from yuloh.program.persistent import persistent_variable
from yuloh.static.layer_helper import LayerHelper

__all__ = ["auc", "ctr_metric_bundle"]


def _counter(shape: list[int], dtype: str) -> Tensor:
    return persistent_variable(unique_name("_generated_var"), shape, dtype, 0)


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The area under the curve of the scores in the last column: over all runs, and over the last `slide_steps`.

    The list has the counts of positives and negatives for the second, then for the first. Zeroing them starts anew.
    Samples whose `ins_tag_weight` is 0 are left out.
    """
    if topk != 1:
        raise ValueError(f"(InvalidArgument) auc: there is one score for each sample, so topk must be 1, got {topk}")
    helper, bins, areas, states = LayerHelper("auc"), num_thresholds + 1, [], list[Tensor]()
    for steps in (slide_steps, 0):
        positives, negatives = (_counter([(steps + 1) * bins + 1] if steps else [1, bins], "int64") for _ in range(2))
        areas.append(helper.create_variable_for_type_inference("float64", stop_gradient=True))
        helper.append_op(
            "auc",
            {
                "Predict": input,
                "Label": label,
                "StatPos": positives,
                "StatNeg": negatives,
                "InsTagWeight": ins_tag_weight,
            },
            {"AUC": areas[-1], "StatPosOut": positives, "StatNegOut": negatives},
            {"curve": curve, "num_thresholds": num_thresholds, "slide_steps": steps},
            stop_gradient=True,
        )
        states += positives, negatives
    return areas[1], areas[0], states


def ctr_metric_bundle(input: Tensor, label: Tensor, ins_tag_weight: Tensor | None = None) -> tuple[Tensor, ...]:
    """Sums over all runs: of squared and absolute errors, predictions, their sigmoids, labels, and samples.

    Samples whose `ins_tag_weight` is 0 are left out.
    """
    if input._spec.shape != label._spec.shape:
        raise ValueError(f"(InvalidArgument) ctr_metric_bundle: {input._spec.type} does not match {label._spec.type}")
    totals = tuple(_counter(shape, "float32") for shape in ([1], [1], [1], [1, 1], [1], [1, 1]))
    with using_mode(grad=False):
        predicted, clicks = input.astype("float32"), label.astype("float32")
        error = predicted - clicks
        terms = error * error, error.abs(), predicted, sigmoid(predicted), clicks, ones_like(clicks)
        for total, term in zip(totals, terms):
            store(total, total + (term if ins_tag_weight is None else where(ins_tag_weight != 0, term, 0.0)).sum())
    return totals
