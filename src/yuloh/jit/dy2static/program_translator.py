"""Older names for the switch and the functions of `to_static`."""

from __future__ import annotations

from yuloh.jit.api import enable_to_static
from yuloh.jit.dy2static import convert as convert_to_static
from yuloh.jit.static_function import StaticFunction

__all__ = ["ProgramTranslator", "StaticFunction", "convert_to_static"]


class ProgramTranslator:
    """All instances share one switch, that of `paddle.jit.enable_to_static`."""

    enable = staticmethod(enable_to_static)

    @classmethod
    def get_instance(cls) -> ProgramTranslator:
        return cls()

    @property
    def enable_to_static(self) -> bool:
        return StaticFunction.is_enabled
