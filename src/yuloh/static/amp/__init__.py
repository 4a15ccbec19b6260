"""Mixed precision for programs."""

from __future__ import annotations

from contextlib import AbstractContextManager

from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.static.settings import name_scope

_HOMES = dict.fromkeys(["decorate", "AutoMixedPrecisionLists", "CustomOpLists"], f"{__name__}.decorator")
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)


def fp16_guard() -> AbstractContextManager[None]:
    """The scope of the operators that may compute in float16. The mark alone changes no precision."""
    return name_scope("__use_fp16__")
