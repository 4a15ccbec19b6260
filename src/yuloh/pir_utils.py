"""Paddle's switches between its two kinds of program. There is one kind here, which both generations of code use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from yuloh.core.mode import using_mode
from yuloh.program.defaults import default_main_program


@contextlib.contextmanager
def _static_mode() -> Iterator[None]:
    with using_mode(recorder=default_main_program().recorder):
        yield


# As in Paddle, the first two also enter static mode.
IrGuard = OldIrGuard = _static_mode
DygraphPirGuard = DygraphOldIrGuard = contextlib.nullcontext


def test_with_pir_api(function: Callable[..., Any]) -> Callable[..., Any]:
    """Paddle's decorator runs a test on each kind of program. With one kind, that is the test as it is."""
    return function


test_with_dygraph_pir = test_with_old_ir_only = test_with_pir_api
test_with_pir_api.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it where it is imported
