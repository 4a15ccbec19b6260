"""Marking code that is to be left as it is."""

from __future__ import annotations

import functools
from typing import Any

from yuloh.jit.api import not_to_static


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """`not_to_static`, also for a class of layers. Paddle's two kinds of capture are one here, so `for_ast` decides."""
    if fn is None:
        return functools.partial(unified, for_sot=for_sot, for_ast=for_ast)
    if for_ast:
        not_to_static(getattr(fn, "forward", fn))
    return fn
