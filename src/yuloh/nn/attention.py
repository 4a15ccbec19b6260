"""Choosing among implementations of attention. There is one here, which stands for each of them."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.IntEnum):
    """Paddle's implementations of attention."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """Allow only these implementations, of which there must be at least one."""
    chosen = backends if isinstance(backends, Sequence) else [backends]
    if not chosen or not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise ValueError(f"(InvalidArgument) sdpa_kernel: expected one or more of SDPBackend, got {backends!r}")
    yield
