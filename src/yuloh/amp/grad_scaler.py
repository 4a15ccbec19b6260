"""Loss scaling, which keeps small gradients from underflowing in float16."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh.amp.policy import takes_effect
from yuloh.core.conversion import to_tensor
from yuloh.core.mode import using_mode
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tensor import Tensor
from yuloh.ops.scaling import check_finite_and_unscale
from yuloh.optimizer import Optimizer

_SAVED = (
    "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "incr_count", "decr_count", "use_dynamic_loss_scaling",
)  # fmt: skip
LARGEST_SCALE = float(np.finfo(np.float32).max)


class GradScaler:
    """Multiplies the loss, divides the gradients again, and skips any step whose gradients overflowed.

    The scale grows by `incr_ratio` after `incr_every_n_steps` good steps in a row, and shrinks by `decr_ratio` after
    `decr_every_n_nan_or_inf` bad ones. When disabled, it only calls the optimizer.
    """

    _scale: Tensor

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = bool(enable) and takes_effect(type(self).__name__)
        self._use_dynamic_loss_scaling = self._enable and use_dynamic_loss_scaling
        self.set_init_loss_scaling(init_loss_scaling if self._enable else 1.0)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self._incr_every_n_steps, self._decr_every_n_nan_or_inf = incr_every_n_steps, decr_every_n_nan_or_inf
        self._incr_count = self._decr_count = 0
        self._cache_founf_inf = False  # whether the last step was skipped; libraries read it under this spelling
        # Since the last update: whether each optimizer's gradients overflowed, and which ones have stepped.
        self._overflowed: dict[Optimizer, bool] = {}
        self._stepped: set[Optimizer] = set()

    def scale(self, var: Tensor) -> Tensor:
        if not isinstance(var, Tensor):
            raise TypeError(f"GradScaler.scale takes a tensor, got {type(var).__name__}")
        if not self._enable:
            return var
        with using_mode(casting=None):
            return (var.astype("float32") if var.dtype.itemsize == 2 else var) * self._scale.item()

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, so as to inspect or clip them before `step`."""
        if not self._enable:
            return
        if optimizer in self._overflowed:
            raise RuntimeError("the optimizer's gradients have been unscaled already since the last update()")
        found, scale = to_tensor(False), self._scale.item()
        with using_mode(grad=False, casting=None):
            for param in dict.fromkeys(optimizer._parameters()):
                if (grad := param.grad) is not None:
                    if isinstance(grad, SelectedRows):  # its values may be shared with another gradient
                        param.grad = grad.merged(padded=True)
                        grad = param.grad.row_values
                    check_finite_and_unscale(grad, scale, found)
        self._overflowed[optimizer] = bool(found)

    _unscale = unscale_

    def _may_step(self, optimizer: Optimizer) -> bool:
        if not self._enable:
            return True
        if optimizer in self._stepped:
            raise RuntimeError("step() has been called already since the last update()")
        if optimizer not in self._overflowed:
            self.unscale_(optimizer)
        self._cache_founf_inf = self._overflowed[optimizer]
        if self._use_dynamic_loss_scaling:
            self._stepped.add(optimizer)
        else:  # a fixed scale needs no call to `update`
            del self._overflowed[optimizer]
        return not self._cache_founf_inf

    def step(self, optimizer: Optimizer) -> None:
        """Step the optimizer on the unscaled gradients, unless they overflowed."""
        if self._may_step(optimizer):
            optimizer.step()

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """`step` by way of `optimizer.minimize`, and then `update`."""
        result = optimizer.minimize(*args, **kwargs) if self._may_step(optimizer) else (None, None)
        self.update()
        return result

    def update(self) -> None:
        """Adjust the scale for the next iteration."""
        if self._use_dynamic_loss_scaling:
            bad, scale = any(self._overflowed.values()), self._scale.item()
            self._incr_count, self._decr_count = (0, self._decr_count + 1) if bad else (self._incr_count + 1, 0)
            if self._decr_count >= self._decr_every_n_nan_or_inf:
                scale, self._decr_count = scale * self._decr_ratio, 0
            elif self._incr_count >= self._incr_every_n_steps:
                scale, self._incr_count = min(scale * self._incr_ratio, LARGEST_SCALE), 0
            self._scale = to_tensor([scale], "float32")
        self._overflowed.clear()
        self._stepped.clear()

    def state_dict(self) -> dict[str, Any]:
        if not self._enable:
            return {}
        return {"scale": self._scale.numpy(), **{key: getattr(self, f"_{key}") for key in _SAVED}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._enable:
            return
        if missing := [key for key in ("scale", *_SAVED) if key not in state_dict]:
            raise RuntimeError(f"the state lacks {', '.join(missing)}; a disabled GradScaler saves none")
        self.set_init_loss_scaling(np.asarray(state_dict["scale"]).item())
        vars(self).update({f"_{key}": state_dict[key] for key in _SAVED})

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Start again from this scale."""
        if not 0 < new_init_loss_scaling <= LARGEST_SCALE:
            raise ValueError(f"the loss scale must be positive and finite, got {new_init_loss_scaling}")
        self._init_loss_scaling, self._scale = new_init_loss_scaling, to_tensor([new_init_loss_scaling], "float32")

    def get_incr_ratio(self) -> float:
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        if self._enable and new_incr_ratio <= 1:
            raise ValueError(f"incr_ratio must exceed 1, got {new_incr_ratio}")
        self._incr_ratio = new_incr_ratio

    def get_decr_ratio(self) -> float:
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        if self._enable and not 0 < new_decr_ratio < 1:
            raise ValueError(f"decr_ratio must lie between 0 and 1, got {new_decr_ratio}")
        self._decr_ratio = new_decr_ratio

    def get_incr_every_n_steps(self) -> int:
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf


AmpScaler = GradScaler
