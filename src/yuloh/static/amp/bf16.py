"""The older spelling of mixed precision in bfloat16."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh.static.amp.decorator import AutoMixedPrecisionLists, OptimizerWithMixedPrecision, decorate


class AutoMixedPrecisionListsBF16(AutoMixedPrecisionLists):
    def __init__(
        self,
        custom_bf16_list: Iterable[str] | None = None,
        custom_fp32_list: Iterable[str] | None = None,
        custom_fp32_varnames: Iterable[str] | None = None,
    ) -> None:
        super().__init__(custom_bf16_list, custom_fp32_list, custom_fp32_varnames, "bfloat16")


def decorate_bf16(
    optimizer: Any,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_pure_bf16: bool = False,
    use_bf16_guard: bool | None = None,
) -> OptimizerWithMixedPrecision:
    """`decorate` with `use_bf16`."""
    return decorate(optimizer, amp_lists, use_pure_fp16=use_pure_bf16, use_fp16_guard=use_bf16_guard, use_bf16=True)
