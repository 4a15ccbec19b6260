"""Running a formula over primitives on both back ends."""

import numpy as np

from yuloh import engine as E
from yuloh.engine import interpreter
from yuloh.engine.cpu import native, rewrites
from yuloh.engine.derivatives import pull_back
from yuloh.engine.passes import lower


def graph_of(formula, arrays, gradients=False):
    """With `gradients`, the results are followed by the gradient of half the sum of their squares."""

    def function(*values):
        results = formula(*values)
        results = list(results) if isinstance(results, list | tuple) else [results]
        found = pull_back(E.Graph(values, results), results, values) if gradients else []
        return results + [gradient for gradient in found if gradient is not None]

    return lower(E.trace(function, [E.Type(array.shape, array.dtype) for array in arrays]))


def by_kernels(formula, *arrays, gradients=False):
    with np.errstate(all="ignore"):
        return native.compile(graph_of(formula, arrays, gradients), {})(*arrays)


def by_numpy(formula, *arrays, gradients=False):
    with np.errstate(all="ignore"):
        return interpreter.compile(graph_of(formula, arrays, gradients))(*arrays)


def launches(formula, *arrays, updates=None):
    graph = rewrites.prepare(graph_of(formula, arrays), updates or {})
    return native.schedule(graph, arrays, updates or {}).commands


def assert_kernels_agree(formula, *arrays, gradients=False, tolerance=1e-5):
    """Kernels give what NumPy gives in double precision, and leave their inputs alone."""
    before = [array.copy() for array in arrays]
    wide = [array.astype("float64") if array.dtype == "float32" else array for array in arrays]
    expected = by_numpy(formula, *wide, gradients=gradients)
    for index, (got, want) in enumerate(zip(by_kernels(formula, *arrays, gradients=gradients), expected, strict=True)):
        assert got.shape == want.shape
        got, want = got.astype("float64"), want.astype("float64")
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale, err_msg=f"result {index}")
    for array, copy in zip(arrays, before):
        np.testing.assert_array_equal(array, copy)


def scrambled(rng, *shape, dtype="float32", order=None, gaps=False):
    """Random values with their axes laid out in a given or random order, perhaps with gaps or backwards."""
    order = rng.permutation(len(shape)) if order is None else list(order)
    steps = rng.choice([1, 1, 2, -1], len(shape)) if gaps else np.ones(len(shape), int)
    memory = rng.standard_normal([shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
    return np.asarray(memory).transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
