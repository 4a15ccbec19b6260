"""The messages by which training platforms recognise a run that went wrong."""

from __future__ import annotations

from yuloh.core.tensor import Tensor

AADIFF_ERROR, LOSS_NAN_ERROR, SHARDING_PAD_NON_ZERO_ERROR, LOSS_INF_ERROR = (
    f"PaddleRecall error({code}): {name}"
    for code, name in enumerate(["AAdiff", "LossNan", "ShardingPadNonZero", "LossInf"], 101)
)


def check_naninf(tensor: Tensor) -> str | None:
    """The message for a loss that is not finite."""
    return LOSS_NAN_ERROR if tensor.isnan().any() else LOSS_INF_ERROR if tensor.isinf().any() else None
