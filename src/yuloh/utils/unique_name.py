"""Control over the numbering of layers and parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh.core.names import NameGenerator, switch_generator, unique_name

__all__ = ["generate", "switch", "guard"]

UniqueNameGenerator = NameGenerator


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    return unique_name(key)


def switch(
    new_generator: NameGenerator | None = None, new_para_name_checker: None = None
) -> tuple[NameGenerator, None]:
    """Number from the start again, or go on with an earlier generator. Returns the arguments that switch back.

    The second is Paddle's checker for repeated parameter names, of which there is none here.
    """
    return switch_generator(new_generator), None


@contextlib.contextmanager
def guard(new_generator: NameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Use another generator within a block. A string means a new one whose names have that prefix."""
    chosen = new_generator.decode() if isinstance(new_generator, bytes) else new_generator
    before = switch(NameGenerator(chosen) if isinstance(chosen, str) else chosen)
    try:
        yield
    finally:
        switch(*before)
