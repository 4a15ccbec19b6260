import functools
import math
import operator

import numpy as np
import pytest
from engine_checks import by_numpy

from yuloh import engine as E
from yuloh.engine import interpreter
from yuloh.engine.deferring import Settled, deferred, in_one_step, postponed
from yuloh.engine.derivatives import pull_back
from yuloh.engine.families import Family, later
from yuloh.engine.passes import lower
from yuloh.engine.varying import is_varying, pinned

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.mul, operator.floordiv, operator.mod, E.larger]
ARITHMETIC += [E.smaller, lambda a, b: math.ceil(a / b), lambda a, b: abs(-a) * 0.5, lambda a, b: a * 4 // 2]
BRANCHES = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge, max, lambda a, b: a and b]


def counting(plan):
    """The plan through a family, and a list that grows whenever the plan itself runs."""
    runs, family = [], Family()
    return lambda *sizes: family.planned(lambda *given: (runs.append(1), plan(*given))[1], None, *sizes), runs


def test_any_arithmetic_comes_out_as_with_plain_numbers():
    rng, planned = np.random.default_rng(0), 0
    for _ in range(400):
        operations = [*rng.choice(ARITHMETIC, 8), *rng.choice(BRANCHES, 2)]
        steps = [(operations[at], *rng.integers(-4, 8, 2)) for at in rng.permutation(10)]

        def plan(a, b, steps=steps):
            numbers = [-3, 1, 8, 16, 0, a, b, a * b]
            try:
                for operation, left, right in steps:
                    numbers.append(operation(numbers[left], numbers[right]))
            except ZeroDivisionError:
                return None
            return numbers

        through, runs = counting(plan)
        for sizes in rng.integers(8, 20, (30, 2)).tolist():
            assert through(*sizes) == plan(*sizes)
        planned += len(runs)
    assert planned < 400 * 30 * 0.3


@pytest.mark.parametrize(
    "plan",
    [
        lambda n: len(range(n)),
        lambda n: {12: "twelve"}.get(n),
        lambda n: len({n, 12}),
        lambda n: str((np.float32(1) * n).dtype),
        lambda n: n == np.int64(12),
        lambda n: np.arange(3).dot([n, n, n]).item(),
        lambda n: math.sqrt(n),
        lambda n: n.bit_length() + (n >> 1),
        lambda n: f"{n:03}",
        lambda n: f"{n} of {[n, 2 * n]}",
        lambda n: (isinstance(n, int), isinstance(n / 2, float), slice(n), {"size": [n]}),
    ],
)
def test_other_uses_of_a_size_are_repeated_or_left_to_plain_planning(plan):
    through, _ = counting(plan)
    assert [through(n) for n in range(9, 20)] == [plan(n) for n in range(9, 20)]


def test_equal_arguments_of_other_types_have_plans_of_their_own():
    through, _ = counting(lambda n, fill: (n, repr(fill)))
    for fill in 0, False, 0.0, -0.0:
        assert [through(n, fill) for n in range(9, 15)] == [(n, repr(fill)) for n in range(9, 15)]


def test_a_refusal_counts_even_if_it_is_caught():
    def plan(n):
        try:
            return int(n)
        except Exception:
            return 0

    through, _ = counting(plan)
    assert [through(n) for n in range(9, 15)] == list(range(9, 15))


def test_a_size_cannot_hide_in_an_object():
    class Box:
        def __init__(self, size):
            self.size = size

    through, _ = counting(Box)
    assert [through(n).size for n in range(9, 15)] == list(range(9, 15))


def test_what_holds_sizes_is_made_anew():
    class Shared(Settled): ...

    def plan(n):
        digits = in_one_step(lambda n: divmod(n.bit_length(), 2))(n)
        getters = lambda: n + 1, functools.partial(pow, n, 2), postponed([n]), later(operator.mul, n)
        return digits, deferred(np.arange, n), getters, shared

    shared, (through, runs) = Shared(), counting(plan)
    for n in range(9, 40):
        digits, positions, (closure, square, listed, times), same = through(n)
        assert (digits, positions.tolist(), same) == (divmod(n.bit_length(), 2), list(range(n)), shared)
        assert (closure(), square(), listed(), times(3), times(n)) == (n + 1, n * n, [n], 3 * n, n * n)
    assert len(runs) == 3


def test_recordings_that_serve_nothing_else_soon_stop():
    def plan(n):
        recorded.append(is_varying(n))
        return pinned(n)

    recorded, (through, _) = [], counting(plan)
    assert [through(n) for n in range(10, 210)] == list(range(10, 210))
    assert 0 < sum(recorded) <= 10


def network(x, w):
    features = E.convolution(x, w, [E.Sliding(3, 2, before=1, after=1)])
    steps = E.transpose(features, (2, 0, 1))
    start = E.full(steps.shape[1:], 0, x.dtype)
    (history,), _ = E.scan(lambda states, items, _: ([E.tanh(states[0] + items[0])], []), [start], [steps])
    return E.mean(E.softmax(E.reshape(E.final_state(history), [-1])) * E.iota((x.shape[0] * 4,)))


def test_one_trace_serves_many_sizes():
    def plan(*shapes):
        inputs = [E.Value(E.Type(shape, E.FLOAT64)) for shape in shapes]
        loss = network(*inputs)
        return interpreter.compile(lower(E.Graph(inputs, [loss, *pull_back(E.Graph(inputs, [loss]), [loss], inputs)])))

    rng, (through, runs) = np.random.default_rng(0), counting(plan)
    for batch, width in (9, 21), (10, 30), (17, 25), (12, 19), (11, 40), (1, 11):
        x, w = rng.standard_normal((batch, 2, width)), rng.standard_normal((4, 2, 3))
        for got, expected in zip(through(x.shape, w.shape)(x, w), by_numpy(network, x, w, gradients=True), strict=True):
            np.testing.assert_allclose(got, expected)
    assert len(runs) == 4
