"""Paddle's switches between its two kinds of program. There is one kind here, which both generations of code use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh.core.mode import using_mode
from yuloh.program.defaults import default_main_program


@contextlib.contextmanager
def _static_mode() -> Iterator[None]:
    with using_mode(recorder=default_main_program().recorder):
        yield


# As in Paddle, the first two also enter static mode.
IrGuard = OldIrGuard = _static_mode
DygraphPirGuard = DygraphOldIrGuard = contextlib.nullcontext
