"""Marking parts of a network for mixed precision."""

from __future__ import annotations

from contextlib import AbstractContextManager

from yuloh.static.settings import name_scope


def fp16_guard() -> AbstractContextManager[None]:
    """The scope of the operators that may compute in float16. The mark alone changes no precision."""
    return name_scope("__use_fp16__")
