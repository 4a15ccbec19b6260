"""Python control flow under to_static. The function as it was written is the reference."""

import contextlib
import functools
import importlib.util
import random
import traceback

import numpy as np
import pytest

import paddle
from yuloh.core.mode import CaptureError
from yuloh.jit import dy2static
from yuloh.jit.capture import capture

SAMPLES = [np.array(values) for values in ([0.5, 0.25, 1.0], [-0.5, -0.75, 0.25], [3.0, 2.5, -1.0], [0.0, 0.1, 0.0])]
AGREEING = []


def agreeing(function):
    AGREEING.append(function)
    return function


def value_and_gradient(function, sample):
    x = paddle.to_tensor(sample, stop_gradient=False)
    y = function(x)
    (y.sum() + x.sum()).backward()
    return np.concatenate([y.numpy().ravel(), x.grad.numpy()])


def check(function, samples=SAMPLES, **options):
    captured = paddle.jit.to_static(function, full_graph=True, **options)
    for sample in samples:
        np.testing.assert_allclose(
            value_and_gradient(captured, sample), value_and_gradient(function, sample), 1e-6, 1e-9
        )
    return captured


@agreeing
def early_returns(x):
    if x.sum() > 4:
        return x * 2
    elif x[0] < 0:
        scratch = x.sum()
        x = x * scratch
    else:
        scratch = x.exp()
        if scratch[0] - 1 > 0:
            return scratch
    return x * x


@agreeing
def logic(x):
    a, n = x[0], (x > 0).sum()
    y = x if (a > 0 and not x[2] < 0) or -0.6 < a < -0.4 else -x
    return y * (a or x[1]) if n < 3 and paddle.gather(x, n) < 0.2 else y


@agreeing
def jumps(x):
    total, n = 0, 0
    while True:
        n += 1
        x = x * 1.5
        if x.abs().sum() > 20:
            break
        if n % 2 == 0:
            continue
        if n > 6:
            return total * x
        total = total + x.sum()
    return x + total


@agreeing
def ranges(x):
    for i in range((x > 0).sum(), 0, -1):
        last = x[i - 1] * i
        x = x + last.sin()
    else:
        x = x * 2
    return x * last


@agreeing
def python_loop_that_a_tensor_ends(x):
    for function in (paddle.exp, paddle.square, paddle.sin):
        if x.sum() > 3:
            break
        x = function(x)
    for i in range(100_000):
        x = x * 2 + i
        if x.abs().sum() > 50:
            return x
    return -x


@agreeing
def appending(x):
    rows = [x]
    while rows[-1].abs().sum() < 5:
        rows.append(rows[-1] * 3)
        if rows[-1][0] > 1:
            rows.append(rows[-1] + 1)
    for i, (row, other) in enumerate(zip(rows, reversed(rows)), 1):
        x = x + row * other * i
    count = len(rows) if isinstance(rows, list) else 0
    rows = paddle.stack(rows)
    return rows.sum(0) * count + x


@agreeing
def numbers(x):
    return x * int(x.sum()) + float(x[0]) * (2 if bool(x[1] > 0) else 3)


@agreeing
def one_sided(x):
    if x[0] > 0:
        y = x * x
    if x[0] > 0.2:
        x = y + x
    return x


@agreeing
def closures(x):
    calls = 0

    def step(y):
        nonlocal calls
        calls += 1
        return y * 2 if y.sum() > 0 else y * 3

    flip, keep = (lambda y: -y if y[0] > 0 else y), (lambda y: +y if y[0] > 0 else y)
    parts = [step(flip(x) * k) for k in (1, 2)] if calls == 0 else None
    return keep(sum(part for part in parts)) * calls


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) * 2

    return wrapper


@paddle.no_grad()
@doubled
def sign(x):
    try:
        with contextlib.nullcontext():
            if x.sum() > 0:
                return paddle.ones_like(x)
    except Exception:
        return x * 0
    return -paddle.ones_like(x)


AGREEING.append(lambda x: x * sign(x))


class Base(paddle.nn.Layer):
    def forward(self, x):
        return x * x if x[0] > 0 else x


class Derived(Base):
    __scale = 3

    def forward(self, x):
        __y: object = x
        if x.sum() > 0:
            __y = super().forward(x) * self.__scale
        return __y


_hooked = Derived()
_hooked.register_forward_post_hook(lambda layer, inputs, y: y + 1)
AGREEING.append(paddle.nn.Sequential(Derived(), _hooked).__call__)


@pytest.mark.parametrize("function", AGREEING)
def test_one_capture_agrees_with_python(function):
    assert check(function).get_traced_count() == 1


def test_loop_over_rows_of_unknown_number():
    def scan(x):
        state, states = paddle.zeros([], "float64"), []
        for t, row in enumerate(x):
            state = (state + row * t).tanh()
            states.append(state)
        return paddle.stack(states) / len(x)

    spec = [paddle.static.InputSpec([None], "float64")]
    assert check(scan, [np.linspace(0, 1, n) for n in (3, 5, 9)], input_spec=spec).get_traced_count() == 1
    assert "while" in [op.type for op in capture(scan, spec).main_program.global_block().ops]


class Box:
    value = 0


def effects(x, box, table, items, numbers, kind):
    if x.sum() > 0:
        if kind == 0:
            box.value = 1
        elif kind == 1:
            table["key"] += 1
        elif kind == 2:
            items.append(x)
        elif kind == 3:
            x = x + next(numbers)
        elif kind == 4:
            raise KeyError("only sometimes")
        else:
            x = None
    return x


@pytest.mark.parametrize("kind", range(6))
def test_what_a_branch_cannot_hold_is_refused_and_undone(kind):
    box, table, items, numbers = Box(), {"key": 0}, [], iter([1])
    with pytest.raises(CaptureError, match="test_dy2static"):
        capture(lambda x: effects(x, box, table, items, numbers, kind), [paddle.ones([2])])
    assert (box.value, table, items, list(numbers)) == (0, {"key": 0}, [], [1])


def test_assert_and_print_happen_at_each_run(capsys):
    def noisy(x):
        assert x.sum() < 5, "too large"
        if x.sum() > 0:
            print("positive")
        return x + 1

    captured = paddle.jit.to_static(noisy, full_graph=True)
    for value in (1.0, -1.0, 2.0):
        captured(paddle.to_tensor(value))
    assert capsys.readouterr().out == "positive\n" * 2
    with pytest.raises(AssertionError, match="too large"):
        captured(paddle.to_tensor(9.0))


def awkward(n):
    log = []
    for i in range(n):
        try:
            try:
                if i == 3:
                    return log
                if i == 1:
                    continue
            finally:
                log.append(12 // (n - i - 1))
        except ZeroDivisionError as error:
            log.append(type(error))
        else:
            log.append("else")
        while (i := i - 2) > 0:
            match i:
                case 2:
                    break
        else:
            log.append(i)
    with contextlib.suppress(ZeroDivisionError):
        return log, 1 // n


@pytest.mark.parametrize("n", range(6))
def test_python_steers_as_before(n):
    assert "_yuloh_" in dy2static.converted_source(awkward)
    assert dy2static.convert(awkward)(n) == awkward(n)


def test_tracebacks_keep_the_users_line():
    def failing(n):
        if n:
            return 1 // (n - 1)

    with pytest.raises(ZeroDivisionError) as caught:
        dy2static.convert(failing)(1)
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.filename, frame.line) == (__file__, "return 1 // (n - 1)")


def loaded(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_functions_without_their_source_are_used_as_they_are(tmp_path):
    module = loaded(path := tmp_path / "edited.py", "def f(n):\n    return n + 1\n")
    path.write_text("def f(n):\n    return n - 1\n")
    assert dy2static.convert(module.f)(1) == dy2static.convert(eval("lambda n: n + 1"))(1) == 2


def test_marked_functions_are_left():
    @paddle.jit.not_to_static
    def plain(x):
        return x if x > 0 else -x

    with pytest.raises(CaptureError):
        capture(lambda x: plain(x), [paddle.ones([])])


def random_function(rng):
    def value():
        a, b = rng.choices("abc", k=2)
        return rng.choice([a, f"({a} * {b}).sin()", f"{a} - {b} * 0.5", f"{a}.cos() if {test(0)} else {b}"])

    def test(depth=1):
        forms = [f"{rng.choice('abc')}[{rng.randrange(3)}] > {rng.uniform(-0.3, 0.6):.3f}"] * 3 + ["k % 2 == 0"]
        if depth:
            forms += [f"({test(0)} and {test(0)})", f"not ({test(0)} or {test(0)})"]
        return rng.choice(forms)

    def block(depth, looping):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["set", "swap", "count", *["if", "if", "jump", "for", "while"] * (depth > 0)])
            inner = functools.partial(block, depth - 1)
            if kind == "if":
                lines += [f"if {test()}:", *inner(looping), *(["else:", *inner(looping)] if rng.random() < 0.5 else [])]
            elif kind == "jump":
                lines += [
                    f"if {test()}:",
                    " " + rng.choice([f"return {value()}", *["break", "continue"] * 2 * looping]),
                ]
            elif kind == "for":
                lines += [f"for i in range({rng.choice(['2', '(a > 0).sum()'])}):", " b = b + i", *inner(True)]
            elif kind == "while":
                n = f"n{depth}"
                lines += [f"{n} = 0", f"while {n} < 2 and {test()}:", f" {n} += 1", *inner(True), "else:", " k += 1"]
            else:
                lines.append(
                    {"set": f"{rng.choice('abc')} = {value()}", "swap": "a, b = b, a", "count": "k += 1"}[kind]
                )
        return [" " + line for line in lines]

    return "\n".join(["def f(a):", " b, c, k = a * a, -a, 0", *block(3, False), " return a + b * c * k"])


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_python(seed, tmp_path):
    print(text := random_function(random.Random(seed)))
    assert check(loaded(tmp_path / "generated.py", text).f).get_traced_count() == 1


def test_the_translator_switches_capturing():
    from paddle.jit.dy2static.program_translator import ProgramTranslator

    function = paddle.jit.to_static(lambda: paddle.in_dynamic_mode())
    ProgramTranslator.get_instance().enable(False)
    try:
        assert function() and not ProgramTranslator().enable_to_static
    finally:
        ProgramTranslator().enable(True)
