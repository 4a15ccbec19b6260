import operator

import numpy as np

from yuloh import engine as E
from yuloh.engine.sizes import Symbols, evaluate


class NothingKnown(Symbols):
    decide = pin = None

    def is_nonnegative(self, size):
        return False


def test_simplification_keeps_the_value():
    rng, symbols = np.random.default_rng(0), NothingKnown()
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
    a, b = map(NothingKnown().symbol, "ab")
    assert (a * b * 6 // (2 * b) - 3 * a, (a + 1) * (b + 1) % (a + 1)) == (0, 0)
    assert repr(((a + 1) // 2 + 1) // 2) == "floor_divide(a + 3, 4)"
