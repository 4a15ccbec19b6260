"""The loop primitive against the same steps written out one after another."""

import numpy as np
import pytest

from yuloh import engine as E
from yuloh.engine import interpreter
from yuloh.engine.derivatives import pull_back
from yuloh.engine.passes import lower

STEPS = {
    "product": lambda s, x, c: ([E.tanh(E.matmul(s[0], c[0]) + x[0]), s[1] * x[0]], []),
    "recorded state": lambda s, x, c: ([h := E.sin(s[0] * x[0]), s[1] + h], [h, h, h * c[0]]),
    "swapped states": lambda s, x, c: ([s[1], s[0]], [s[0] * x[0]]),
    "inputs as results": lambda s, x, c: ([x[0], c[0]], [s[0], x[0], c[0], s[1] * s[0]]),
    "unused items": lambda s, x, c: ([s[0] + c[0], s[1] + s[0]], []),
    "recorded constant": lambda s, x, c: ([s[0] * (e := E.exp(c[0])), s[1] * x[0]], [e]),
    "recorded part": lambda s, x, c: ([s[0] * (p := E.split(s[1] * x[0], [1, 1], 1))[0], s[1] * p[1]], [p[0]]),
}


def unrolled(step, states, sequences, constants, reverse):
    rows, records, order = [states], [], slice(None, None, -1 if reverse else 1)
    for t in range(sequences[0].shape[0])[order]:
        states, recorded = step(states, [E.squeeze(E.narrow(x, 0, t, 1), 0) for x in sequences], constants)
        rows.append(states)
        records.append(recorded)
    return [[E.stack(column) for column in zip(*table[order])] for table in (rows, records)]


def results_and_two_derivatives(loop, step, reverse, arrays):
    inputs = [E.Value(E.Type(array.shape, array.dtype)) for array in arrays]
    histories, records = loop(step, inputs[:2], inputs[2:3], inputs[3:], reverse)
    found = latest = [*histories, *records]
    for _ in range(2):
        total = sum(E.reduce_sum(E.sin(value + index)) for index, value in enumerate(latest))
        gradients = pull_back(E.Graph(inputs, [total]), [E.full((), 1, E.FLOAT64)], inputs)
        latest = [E.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, gradients)]
        found = found + latest
    return interpreter.compile(lower(E.Graph(inputs, found)))(*arrays)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_scan_matches_the_unrolled_loop(name, reverse):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-1, 1, shape) for shape in [(2, 2), (2, 2), (3, 2, 2), (2, 2)]]
    got, expected = (results_and_two_derivatives(loop, STEPS[name], reverse, arrays) for loop in (E.scan, unrolled))
    for result, reference in zip(got, expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-9, atol=1e-12)


def test_scan_refuses_a_state_that_changes_type_and_uneven_sequences():
    state, short, long = (E.Value(E.Type(shape, E.FLOAT32)) for shape in [(), (2, 3), (4, 3)])
    with pytest.raises(ValueError, match=r"enters the loop as float32\[\] and leaves it as float32\[3\]"):
        E.scan(lambda s, x, c: ([s[0] + x[0]], []), [state], [short])
    with pytest.raises(ValueError, match="must all have 2 steps"):
        E.scan(lambda s, x, c: (s, []), [state], [short, long])
