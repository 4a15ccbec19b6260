"""Paddle's switches for tuning. Yuloh's compiler always chooses kernels and layouts, so they change nothing."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

__all__ = ["set_config"]


def set_config(config: Mapping[str, Any] | str | None = None) -> None:
    """Take the switches, or the path of a JSON file of them. Asking to tune a `DataLoader` gives a warning."""
    switches = json.loads(Path(config).read_bytes()) if isinstance(config, str) else config or {}
    if switches.get("dataloader", {}).get("enable"):
        warnings.warn("a DataLoader is not tuned: it keeps the num_workers that it is given", stacklevel=2)
