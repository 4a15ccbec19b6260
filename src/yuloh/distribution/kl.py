"""Kullback-Leibler divergences, looked up by the classes of the two distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from yuloh.core.tensor import Function, Tensor

if TYPE_CHECKING:
    from yuloh.distribution.distribution import Distribution

__all__ = ["register_kl", "kl_divergence"]

_REGISTER_TABLE: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[Function], Function]:
    """Decorates the function that gives the divergence between distributions of these classes or their subclasses."""
    if not (isinstance(cls_p, type) and isinstance(cls_q, type)):
        raise TypeError(f"register_kl takes two classes of distribution, got {cls_p!r} and {cls_q!r}")

    def register(function: Function) -> Function:
        _REGISTER_TABLE[cls_p, cls_q] = function
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the function registered for the nearest class of `p`, and then of `q`."""
    for left in type(p).__mro__:
        for right in type(q).__mro__:
            if function := _REGISTER_TABLE.get((left, right)):
                return function(p, q)
    raise NotImplementedError(f"no divergence of {type(p).__name__} from {type(q).__name__} is known; see register_kl")
