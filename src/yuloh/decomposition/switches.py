"""Whether programs are decomposed as they are built, under the names that `paddle.base.core` has for it."""

from __future__ import annotations

from dataclasses import dataclass, field

__all__ = [
    "_set_prim_all_enabled", "_set_prim_forward_enabled", "_set_prim_backward_enabled", "set_prim_eager_enabled",
    "_is_all_prim_enabled", "_is_fwd_prim_enabled", "_is_bwd_prim_enabled", "_is_eager_prim_enabled",
    "_set_prim_forward_blacklist", "_set_prim_backward_blacklist",
]  # fmt: skip


@dataclass
class Switch:
    is_on: bool = False
    blacklist: set[str] = field(default_factory=set)

    def turn(self, value: bool) -> None:
        self.is_on = bool(value)

    def get(self) -> bool:
        return self.is_on

    def exempt(self, *args: str) -> None:
        """Leave the operators of these names whole."""
        if not all(isinstance(name, str) for name in args):
            raise TypeError(f"operators are named by strings, got {args}")
        self.blacklist.update(args)


# An eager gradient is always made of primitives, so nothing needs to ask the third.
FORWARD, BACKWARD, _EAGER = Switch(), Switch(), Switch()

_set_prim_forward_enabled, _is_fwd_prim_enabled, _set_prim_forward_blacklist = FORWARD.turn, FORWARD.get, FORWARD.exempt
_set_prim_backward_enabled, _is_bwd_prim_enabled = BACKWARD.turn, BACKWARD.get
_set_prim_backward_blacklist = BACKWARD.exempt
set_prim_eager_enabled, _is_eager_prim_enabled = _EAGER.turn, _EAGER.get


def _set_prim_all_enabled(value: bool) -> None:
    FORWARD.turn(value)
    BACKWARD.turn(value)


def _is_all_prim_enabled() -> bool:
    return FORWARD.is_on and BACKWARD.is_on
