"""Finding the operator that first gives a NaN or an infinity."""

from __future__ import annotations

import enum
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yuloh.core.operator import unwatch, watch
from yuloh.core.watching import Call
from yuloh.engine.device import on_host
from yuloh.engine.dtypes import HALVES, is_inexact


class DebugMode(enum.Enum):
    """Raise at a NaN or an infinity, print it, also print what float16 could not hold, or print every result."""

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


class Statistics(NamedTuple):
    num_nan: int
    num_inf: int
    num_zero: int
    max: float
    min: float
    mean: float


def examine(array: np.ndarray, operator: str, tensor: str, mode: DebugMode) -> Statistics:
    """An array's statistics, which are printed or raised if the mode says so."""
    x = np.abs(array) if np.iscomplexobj(array) else array.astype(np.float32) if array.dtype in HALVES else array
    with np.errstate(all="ignore"):
        values = (np.fmax.reduce(x, None), np.fmin.reduce(x, None), x.mean()) if x.size else (0, 0, 0)
    counts = np.count_nonzero(np.isnan(x)), np.count_nonzero(np.isinf(x)), np.count_nonzero(x == 0)
    found = Statistics._make([*map(int, counts), *map(float, values)])
    figures = ", ".join(f"{name}={value}" for name, value in found._asdict().items())
    report = f"[op={operator}, tensor={tensor}, dtype={array.dtype}], numel={x.size}, {figures}"
    overflows = max(found.max, -found.min) > float(np.finfo(np.float16).max)
    if found.num_nan or found.num_inf:
        if mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise RuntimeError(f"(PreconditionNotMet) There are NAN or INF in {report}")
        print(f"[PRECISION] [ERROR] in {report}")
    elif mode is DebugMode.CHECK_ALL or (mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and overflows):
        print(f"[PRECISION] in {report}")
    return found


@dataclass(eq=False)
class Checker:
    """Examines the results of operators and of their gradients, while it is on."""

    mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
    only: Collection[str] = ()  # if any are named
    skipped: Collection[str] = ()
    is_on: bool = False

    def turn(self, on: bool) -> None:
        self.is_on = on
        if on:
            watch(self, unfused=True)
        else:
            unwatch(self)

    def __call__(self, call: Call) -> None:
        names = {call.name, call.name.removesuffix("_grad")}
        if names.isdisjoint(self.skipped) and not (self.only and names.isdisjoint(self.only)):
            wants_all = self.mode in (DebugMode.CHECK_ALL, DebugMode.CHECK_ALL_FOR_OVERFLOW)
            for index, array in enumerate(map(on_host, call.outputs)):
                if is_inexact(array.dtype) and (wants_all or not np.isfinite(array).all()):
                    examine(array, call.name, f"output {index}", self.mode)


checker = Checker()
