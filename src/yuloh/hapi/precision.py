"""The `amp_configs` of `Model.prepare`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from yuloh import Tensor, amp

_CASTING = {"level", "dtype", "custom_white_list", "custom_black_list", "use_promote"}
_SCALING = {
    *("init_loss_scaling", "use_dynamic_loss_scaling"),
    *("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf"),
}


class Precision:
    """How a model casts its operators and scales its loss. `configs` is a level, or options for both by name."""

    def __init__(self, configs: str | Mapping[str, Any] | None = None) -> None:
        options = (
            {"level": configs or "O0"} if configs is None or isinstance(configs, str) else {"level": "O1", **configs}
        )
        if options["level"] not in ("O0", "O1", "O2"):
            raise ValueError(f"the level in amp_configs must be 'O0', 'O1' or 'O2', got {options['level']!r}")
        if unknown := options.keys() - _CASTING - _SCALING:
            raise ValueError(f"amp_configs has no options {sorted(unknown)}; it takes {sorted(_CASTING | _SCALING)}")
        self.level = options["level"]
        self._casting: dict[str, Any] = {key: options[key] for key in options.keys() & _CASTING}
        scaling: dict[str, Any] = {key: options[key] for key in options.keys() & _SCALING}
        self.scaler = None if self.level == "O0" else amp.GradScaler(**scaling)

    def decorate(self, network: Any, optimizer: Any) -> None:
        if self.level == "O2":
            amp.decorate(network, optimizer, "O2", self._casting.get("dtype", "float16"))

    def casting(self) -> Any:
        return contextlib.nullcontext() if self.level == "O0" else amp.auto_cast(**self._casting)

    def backward(self, loss: Tensor) -> None:
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()

    def step(self, optimizer: Any) -> None:
        if self.scaler is None:
            optimizer.step()
        else:
            self.scaler.step(optimizer)
            self.scaler.update()
        optimizer.clear_grad()
