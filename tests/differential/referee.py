"""Settles a disagreement about a gradient by finite differences of the order below, on which both sides agree."""

import numpy as np

from differential.observer import ASPECTS, weights
from differential.protocol import Array

STEP = 1e-6
BELOW = {"gradient": "values", "second gradient": "gradient"}


def widened(case):
    wide = {"float32": "float64", "complex64": "complex128"}
    return case._replace(dtypes=tuple(wide.get(dtype, dtype) for dtype in case.dtypes))


def slopes(case, aspect, position, direction):
    """The derivatives, from either side, of the weighted sum that the observer differentiates."""

    def objective(step):
        arrays = [np.asarray(a + step * direction) if i == position else a for i, a in enumerate(case.call.arrays())]
        results = ASPECTS[BELOW[aspect]](widened(case)._replace(call=case.given(arrays)))
        floats = [(i, result.values) for i, result in enumerate(results) if result and result.values.dtype.kind in "fc"]
        return sum(np.vdot(weights(i, values.shape, values.dtype.kind == "c"), values).real for i, values in floats)

    before, here, after = map(objective, (-STEP, 0, STEP))
    return (here - before) / STEP, (after - here) / STEP


def only_ours_is_right(difference):
    """Never so at a kink, where there is no derivative, and Paddle's convention is the one to follow."""
    if difference.aspect not in BELOW or difference.kind not in ("elements", "shape"):
        return False
    position = difference.case.variables[difference.result]
    variable = difference.case.call.arrays()[position]
    direction = weights(99, variable.shape, variable.dtype.kind == "c")
    expected = slopes(difference.case, difference.aspect, position, direction)

    def is_right(observation):
        gradient = (observation[difference.aspect][difference.result] or Array("", np.zeros_like(variable))).values
        return gradient.shape == variable.shape and np.allclose(np.vdot(gradient, direction).real, expected, 1e-3, 1e-5)

    return list(map(is_right, difference.observed)) == [True, False]
