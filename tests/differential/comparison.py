"""Finding where two observations of a case differ."""

import re
from typing import NamedTuple

import numpy as np

from differential.protocol import CRASH, Array, Case, Failure

# Paddle keeps many attributes and constants in float32, so float64 results agree only that far.
TOLERANCES = {
    "float64": 2e-6,
    "complex128": 2e-6,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 1e-2,
    "bfloat16": 6e-2,
}
RANDOM = re.compile(
    r"dropout|rrelu|gumbel|rand|normal_?$|uniform|bernoulli|poisson$|standard_|(mult|b)inomial|cauchy|exponential"
)
UP_TO_SIGN = re.compile(r"linalg.(eigh?|svd|\w+_lowrank)$")


class Difference(NamedTuple):
    case: Case
    aspect: str
    observed: tuple[dict, dict]  # all that Yuloh and Paddle made of the case
    kind: str  # crash, refused, exception, count, surplus, shape, dtype or elements
    ours: object
    theirs: object
    result: int = 0  # which of several it is

    def __str__(self):
        where = f"{self.case} [{self.case.variation}] {self.aspect}"
        return f"{where}: {self.kind}: {self.ours} | Paddle: {self.theirs}" + f" (result {self.result})" * (
            self.result > 0
        )


def is_random(case):
    options = case.call.kwargs
    return (RANDOM.search(case.name) or options.get("dropout_p") or options.get("dropout")) and options.get(
        "training", True
    )


def between_arrays(case, ours, theirs):
    if ours.values.shape != theirs.values.shape:
        return "shape", list(ours.values.shape), list(theirs.values.shape)
    if ours.dtype != theirs.dtype:
        return "dtype", ours.dtype, theirs.dtype
    if is_random(case):
        return None
    a, b = ours.values.ravel(), theirs.values.ravel()
    if UP_TO_SIGN.match(case.name):
        a, b = np.abs(a), np.abs(b)
    if ours.dtype in TOLERANCES:
        tolerance = max(TOLERANCES.get(dtype, 0) for dtype in (ours.dtype, *case.dtypes))
        magnitude = float(np.abs(b[np.isfinite(b)]).max(initial=0.1))
        wrong = ~np.isclose(a, b, tolerance, tolerance * magnitude, equal_nan=True)
    else:
        wrong = a != b
    return ("elements", a[wrong][:4].tolist(), b[wrong][:4].tolist()) if wrong.any() else None


def between_outcomes(case, aspect, ours, theirs):
    if isinstance(ours, Failure) and ours == CRASH:
        return "crash", ours.message, "anything"
    if isinstance(theirs, Failure):  # accepting more is fine
        is_comparable = case.variation == "bad" and isinstance(ours, Failure) and theirs != CRASH
        return ("exception", ours, theirs) if is_comparable and theirs.kinds[0] not in ours.kinds else None
    if isinstance(ours, Failure):
        return "refused", ours, [array and f"{array.dtype}{list(array.values.shape)}" for array in theirs]
    if len(ours) != len(theirs):
        return "count", len(ours), len(theirs)
    for position, (mine, other) in enumerate(zip(ours, theirs)):
        if other is None and aspect == "gradient" and mine and mine.values.any():
            return "surplus", "a gradient", "none", position  # a program that leaves it attached trains differently
        if other is not None:
            absent = Array(other.dtype if "gradient" in aspect else "None", np.zeros_like(other.values))
            if found := between_arrays(case, mine or absent, other):
                return *found, position
    return None


def differences(case, ours, theirs):
    """One for each aspect that differs, leaving out those that follow from another."""
    skipped = set()
    for aspect in case.aspects:
        if aspect in skipped:
            continue
        with np.errstate(all="ignore"):
            found = between_outcomes(case, aspect, ours[aspect], theirs[aspect])
        if found:
            yield Difference(case, aspect, (ours, theirs), *found)
        if found or isinstance(theirs[aspect], Failure):
            skipped |= {"values": set(case.aspects), "gradient": {"second gradient"}}.get(aspect, set())
