"""Limiting gradients before an optimizer applies them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from yuloh.core.errors import Unmet
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.selected_rows import merged_rows, selected_rows
from yuloh.core.tensor import Tensor
from yuloh.ops.scaling import clip_by_norm, clip_factor, squared_l2_norm

__all__ = ["ClipGradByValue", "ClipGradByNorm", "ClipGradByGlobalNorm"]

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]


_squared_l2_norm = squared_l2_norm


def merge_selected_rows(x: Tensor, name: str | None = None) -> Tensor:
    """The same sparse gradient, with each row listed once."""
    return selected_rows(*merged_rows(x), len(x))


def get_tensor_from_selected_rows(x: Tensor, name: str | None = None) -> Tensor:
    """The rows that a sparse gradient lists."""
    return x.row_values


class ClipGradBase:
    """Maps (parameter, gradient) pairs to new ones. A parameter with `need_clip=False` keeps its gradient."""

    _keeps_zeros = True  # so a sparse gradient can stay sparse

    def __call__(self, params_grads: Pairs) -> Pairs:
        with using_mode(grad=False, casting=None):
            return self._dygraph_clip(params_grads)

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        chosen = [index for index, (param, _) in enumerate(pairs) if getattr(param, "need_clip", True)]
        grads = [pairs[index][1] for index in chosen]
        parts = [merged_rows(grad) if self._keeps_zeros and grad.is_selected_rows() else (None, grad) for grad in grads]
        clipped = self._clip([values for _, values in parts]) if parts else []
        for index, (rows, _), values in zip(chosen, parts, clipped):
            param, grad = pairs[index]
            pairs[index] = param, values if rows is None else selected_rows(rows, values, len(grad))
        return pairs

    def _clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip")


def _checked_norm(clip_norm: float) -> float:
    if not clip_norm >= 0:
        raise ValueError(f"clip_norm must not be negative, got {clip_norm}")
    return float(clip_norm)


class ClipGradByValue(ClipGradBase):
    """Clamp each element to [min, max]. `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise Unmet(f"min must not exceed max, got min={self.min} and max={self.max}")
        self._keeps_zeros = self.min <= 0 <= self.max

    def _clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        return [grad.clip(self.min, self.max) for grad in grads]

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient on its own, to an L2 norm of at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = _checked_norm(clip_norm)

    def _clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        return [clip_by_norm(grad, self.clip_norm) for grad in grads]

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all the gradients by one factor, to a joint L2 norm of at most `clip_norm`.

    In dynamic mode, `auto_skip_clip` reads the factor back, and saves the multiplications unless it is below 1.
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        self.clip_norm, self.group_name, self.auto_skip_clip = _checked_norm(clip_norm), group_name, auto_skip_clip

    def _clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        factor = clip_factor([squared_l2_norm(grad) for grad in grads], self.clip_norm)
        if self.auto_skip_clip and current_mode().recorder is None and not factor.item() < 1:
            return list(grads)
        return [grad * factor for grad in grads]

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"


GradientClipBase = ClipGradBase
