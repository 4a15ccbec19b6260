"""Where mixed precision applies, and the precision that it gives each operator."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from yuloh import engine as E
from yuloh.core.operator import NORMS, OPERATORS
from yuloh.core.place import Place, as_place

# An operator is listed by its registered name or by its function's.
_PRODUCTS = """matmul_v2 bmm addmm linear einsum conv1d conv2d conv3d
    scaled_dot_product_attention multi_head_attention"""
_DELICATE = """exp expm1 log log2 log10 pow square rsqrt reciprocal tan sinh cosh asin acos atanh erfinv
    softplus tanh_shrink softmax log_softmax reduce_sum reduce_mean reduce_prod cumsum cumprod norm p_norm dist renorm
    layer_norm group_norm cross_entropy softmax_with_cross_entropy sigmoid_cross_entropy_with_logits
    bce_loss nll_loss log_loss huber_loss mse_loss square_error_cost kldiv_loss"""
_ACCUMULATING = "lookup_table_v2 scatter interpolate upsample"  # their gradients add up many small terms

_WHITE = frozenset(_PRODUCTS.split())
_BLACK = {"OD": frozenset[str](), "O1": frozenset(f"{_DELICATE} {_ACCUMULATING}".split())}
_BLACK["O2"] = frozenset(_ACCUMULATING.split())

# Copies keep their dtype, and the norms take float32 weights with half-precision data.
_UNCAST = {"cast", "assign", "set_value", "view_read", "view_write", "write", *NORMS}


def white_list() -> dict[str, dict[str, set[str]]]:
    """The operators that run in half precision, by dtype and level."""
    return {dtype: {level: set(_WHITE) for level in _BLACK} for dtype in ("float16", "bfloat16")}


def black_list() -> dict[str, dict[str, set[str]]]:
    """The operators that run in float32, by dtype and level."""
    return {dtype: {level: set(names) for level, names in _BLACK.items()} for dtype in ("float16", "bfloat16")}


@dataclass(frozen=True)
class Policy:
    """A `CastPolicy`. Equal ones share their plans, so entering `auto_cast` again traces nothing."""

    dtype: E.DType
    level: str
    promote: bool
    custom_white: frozenset[str]
    custom_black: frozenset[str]

    @classmethod
    def of(cls, dtype: E.DType, level: str, promote: bool, white: Iterable[str], black: Iterable[str]) -> Policy:
        policy = cls(dtype, level, promote, frozenset(white), frozenset(black))
        if both := policy.custom_white & policy.custom_black:
            raise ValueError(f"auto_cast: {', '.join(sorted(both))} cannot be on both the white and the black list")
        return policy

    def __call__(self, type: str, dtypes: tuple[E.DType, ...]) -> E.DType | None:
        operator = OPERATORS[type]
        if operator.view:
            return None
        for names, dtype in [
            (self.custom_black, E.FLOAT32),
            (self.custom_white, self.dtype),
            (_BLACK[self.level], E.FLOAT32),
            (_WHITE, self.dtype),
        ]:
            if type in names or operator.name in names:
                return dtype
        if type in _UNCAST or operator.updates:
            return None
        if self.level == "O2" and not self.promote:
            return self.dtype
        return E.FLOAT32 if self.level == "OD" or len(set(dtypes)) > 1 else None


def _applies(device: Place | str | None = None) -> bool:
    # A CPU gains no speed from half precision, but it can show what half precision does to a model.
    return not as_place(device).is_cpu_place() or os.environ.get("YULOH_CPU_AMP") == "1"


def takes_effect(feature: str) -> bool:
    """Whether mixed precision applies on the current device. If not, this warns."""
    if not (applies := _applies()):
        warnings.warn(f"{feature} has no effect on the CPU, unless YULOH_CPU_AMP=1", stacklevel=2)
    return applies


def is_float16_supported(device: Place | str | None = None) -> bool:
    """Whether to train in float16 on the device. As in Paddle, the answer for the CPU is no."""
    return _applies(device)


def is_bfloat16_supported(device: Place | str | None = None) -> bool:
    """Whether the device runs operators on bfloat16, which every available one does."""
    as_place(device)  # refuses one that is not available
    return True
