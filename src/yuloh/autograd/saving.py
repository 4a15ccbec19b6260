"""Hooks on the tensors that are saved for the backward pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh.core import packing
from yuloh.core.mode import change_mode
from yuloh.core.tensor import Tensor

__all__ = ["saved_tensors_hooks"]


class saved_tensors_hooks:
    """Inside this context, eager operators and PyLayers keep `pack_hook(tensor)` in place of what they would save.

    The backward pass gets the tensor back from `unpack_hook`.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        self._token = packing.hooks.set((self.pack_hook, self.unpack_hook))
        self._before = change_mode(packing=True)

    def __exit__(self, *exception: Any) -> None:
        change_mode(packing=self._before.packing)
        packing.hooks.reset(self._token)
