"""Metrics, normalization and shuffling for click-through models, and the operators on selected rows."""

from __future__ import annotations

from typing import Any

from yuloh import engine as E
from yuloh.core.selected_rows import all_rows
from yuloh.engine import Value
from yuloh.ops import recommendation as R
from yuloh.program.definitions import DEFINITIONS
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import Entry, defines, entry, on_host, unused

entry(
    "auc",
    "Predict Label StatPos StatNeg InsTagWeight? -> AUC StatPosOut StatNegOut",
    R.auc,
    curve=attribute("ROC", among=("ROC", "PR")),
    num_thresholds=attribute(8191, check=lambda count: count > 0),
    slide_steps=attribute(1, check=lambda steps: steps >= 0),
)


@defines(
    "data_norm",
    "X BatchSize BatchSum BatchSquareSum scale_w? bias? -> Y Means Scales",
    epsilon=unused(1e-4),
    summary_decay_rate=unused(0.9999999),
    data_layout=unused("NCHW"),
    sync_stats=unused(False),
)
def _data_norm(*inputs: Any, slot_dim: int = -1, enable_scale_and_shift: bool = False) -> tuple[Value, ...]:
    return R.data_norm(*inputs[: 6 if enable_scale_and_shift else 4], slot_dim=slot_dim)


@defines("shuffle_batch", "X Seed -> Out ShuffleIdx SeedOut", startup_seed=unused(0))
def _shuffle_batch(x: Value, seed: Value) -> tuple[Value, ...]:
    return *R.shuffle_batch(x, seed & (2**31 - 1)), seed + 1


on_host(
    "get_tensor_from_selected_rows",
    "X -> Out",
    lambda x: all_rows(x).row_values,
    lambda x: Value(E.Type((E.DATA_DEPENDENT, *x.shape[1:]), x.dtype)),
)
DEFINITIONS["merge_selected_rows"] = Entry("X -> Out", lambda x: x, {}, lambda x: all_rows(x).merged())
DEFINITIONS["merge_selected_rows"].sparse = ["Out"]
