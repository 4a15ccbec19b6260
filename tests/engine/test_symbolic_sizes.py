import operator

import numpy as np
import pytest
from engine_checks import by_numpy

from yuloh import engine as E
from yuloh.engine import interpreter
from yuloh.engine.derivatives import pull_back
from yuloh.engine.passes import lower, specialize
from yuloh.engine.sizes import BrokenAssumptionError, Symbols, evaluate


def network(x, w):
    features = E.convolution(x, w, [E.Sliding(3, 2, before=1, after=1)])
    steps = E.transpose(features, (2, 0, 1))
    start = E.full(steps.shape[1:], 0, x.dtype)
    (history,), _ = E.scan(lambda states, items, _: ([E.tanh(states[0] + items[0])], []), [start], [steps])
    return E.mean(E.softmax(E.reshape(E.final_state(history), [-1])) * E.iota((x.shape[0] * 4,)))


def traced():
    symbols = Symbols()
    x = E.Value(E.Type((symbols.new("batch", 5), 2, symbols.new("width", 11)), E.FLOAT64))
    w = E.Value(E.Type((4, 2, 3), E.FLOAT64))
    loss = network(x, w)
    return lower(E.Graph([x, w], [loss, *pull_back(E.Graph([x, w], [loss]), [loss], [x, w])]))


@pytest.mark.parametrize(("batch", "width"), [(5, 11), (3, 30), (17, 8)])
def test_one_trace_serves_many_sizes(batch, width):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((batch, 2, width)), rng.standard_normal((4, 2, 3))
    results = interpreter.compile(specialize(traced(), {"batch": batch, "width": width}))(x, w)
    for got, expected in zip(results, by_numpy(network, x, w, gradients=True), strict=True):
        np.testing.assert_allclose(got, expected)


def test_sizes_that_break_an_assumption_are_refused():
    with pytest.raises(BrokenAssumptionError, match="batch"):
        specialize(traced(), {"batch": 1, "width": 11})  # 1 would broadcast


def test_reading_a_size_pins_it():
    size = Symbols().new("n", 4)
    x = E.Value(E.Type((size,), E.FLOAT32))
    graph = E.Graph([x], [x * len(range(size))])
    assert specialize(graph, {"n": 4}).outputs[0].shape == (4,)
    with pytest.raises(BrokenAssumptionError):
        specialize(graph, {"n": 5})


def test_simplification_keeps_the_value():
    rng, symbols = np.random.default_rng(0), Symbols()
    operations = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, E.larger, E.smaller]
    for _ in range(300):
        values = {name: int(rng.integers(1, 30)) for name in "ab"}
        pairs = [*((symbols.symbol(name), n) for name, n in values.items()), *((n, n) for n in (-3, 1, 2, 4))]
        for _ in range(6):
            (a, m), (b, n) = pairs[-1 if rng.random() < 0.5 else rng.integers(2)], pairs[rng.integers(len(pairs))]
            if n:
                operation = operations[rng.integers(len(operations))]
                pairs.append((operation(a, b), operation(m, n)))
        assert [evaluate(size, values) for size, _ in pairs] == [n for _, n in pairs]


def test_equal_sizes_have_one_form():
    a, b = map(Symbols().symbol, "ab")
    assert (a * b * 6 // (2 * b) - 3 * a, (a + 1) * (b + 1) % (a + 1)) == (0, 0)
    assert repr(((a + 1) // 2 + 1) // 2) == "floor_divide(a + 3, 4)"
