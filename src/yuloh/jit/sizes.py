"""Sizes that differ between calls, and the checks of what a capture has assumed about them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.core.tensor import Tensor
from yuloh.engine.device import on_host
from yuloh.program.definitions import Definition
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.variable import Variable


class BrokenAssumption(Exception):
    """The program does not suit the sizes of this call."""


class Assume(Definition):
    """Checks the `sizes` of `X`, of which -1 may be any, or that a variable has the `expected` value.

    The check is made when the program is traced at new shapes, so it costs nothing afterwards.
    """

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        if "sizes" in attrs:
            shape, sizes = inputs["X"][0].shape, attrs["sizes"]
            holds = len(shape) == len(sizes) and all(size in (-1, found) for size, found in zip(sizes, shape))
        else:
            holds = tuple(on_host(attrs["value"]._data).ravel().tolist()) == attrs["expected"]
        if not holds:
            raise BrokenAssumption(op.origin)
        return {}


class SizeVariable(Variable):
    """An item of `shape` that may differ in the next call. Python sees an int, and an operator a 0-D tensor.

    Integer arithmetic keeps it unknown. Any other use reads it, and so ties the capture to what was read.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return 0 - self

    def numpy(self) -> np.ndarray:
        return np.array(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.item(), dtype)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if _asked_by_user() else Variable.__repr__(self)

    def __repr__(self) -> str:
        return repr(self.item()) if _asked_by_user() else Variable.__repr__(self)

    __str__ = __repr__

    def __hash__(self) -> int:
        return hash(self.item()) if _asked_by_user() else id(self)


def _asked_by_user() -> bool:
    """Our own tables hold variables by identity, which must not count as reading them."""
    return not sys._getframe(2).f_globals.get("__name__", "yuloh").startswith("yuloh")


def as_size(var: Any) -> SizeVariable:
    object.__dict__["__class__"].__set__(var, SizeVariable)
    return var


def _arithmetic(name: str, reflected: bool, of_integers: Callable[[Any], Any] | None) -> None:
    special, on_numbers = f"__{'r' * reflected}{name}__", getattr(operator, name)
    on_tensors = getattr(Tensor, special)

    def apply(self: SizeVariable, other: Any) -> Any:
        if of_integers and type(other) in (int, SizeVariable):
            return of_integers(on_tensors(self, other))
        if isinstance(other, Tensor) and type(other) is not SizeVariable:
            return on_tensors(self, other)
        number, other = self.item(), other.item() if type(other) is SizeVariable else other
        return on_numbers(other, number) if reflected else on_numbers(number, other)

    setattr(SizeVariable, special, apply)


for _name in ("add", "sub", "mul", "floordiv", "mod", "truediv", "pow"):
    for _reflected in (False, True):
        _arithmetic(_name, _reflected, None if _name in ("truediv", "pow") else as_size)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _arithmetic(_name, False, bool)
