"""Branches, loops and arrays, in programs and in eager mode. Eager Python is the reference."""

import numpy as np
import pytest

import paddle
from paddle import static
from paddle.static import control_flow as flow
from paddle.tensor import array_length, array_read, array_write, create_array, tensor_array_to_tensor

SAMPLES = [np.array(values) for values in ([0.5, 0.25, 1.0], [-0.5, -0.75, 0.25], [3.0, 2.5], [0.1, 0.2, 0.1, 0.3])]


@pytest.fixture
def program():
    paddle.enable_static()
    with static.program_guard(main := static.Program(), static.Program()):
        yield main
    paddle.disable_static()


def run(fetch, **feed):
    return static.Executor().run(feed=feed, fetch_list=fetch)


def counter(value=0):
    return paddle.full([1], value, "int64")


def branches(x):
    pair = flow.cond(x.sum() > 0, lambda: {"y": x**3, "k": 2.0}, lambda: {"k": 0.5, "y": x.sin()[:1]})
    return pair["y"].sum() * pair["k"]


def cases(x):
    y = flow.case([(x.sum() > 5, lambda: x * x * x), (x.sum() > 1, x.exp)], lambda: x.cos())
    return flow.switch_case((x > 0).sum(), {1: lambda: y * y, 3: lambda: y * x, 7: lambda: y.tanh()}).sum()


def loop(x):
    return (
        flow.while_loop(lambda y, n: y.abs().sum() < 5, lambda y, n: (y * (1.5 + x * x), n + 1), [x, 0])[0].sum() ** 2
    )


def swapping(x):
    a, b, _ = flow.while_loop(
        lambda a, b, i: i < 3, lambda a, b, i: (b, a * b.sin(), paddle.increment(i)), [x, x * x, counter()]
    )
    return (a * b).sum()


def trading(x):
    a, b, _ = flow.while_loop(lambda a, b, i: i < 3, lambda a, b, i: (b, a, i + 1), [x, x.exp(), 0])
    return (a * b * b).sum()


def growing(x):
    def body(y, i):
        return paddle.concat([y, y.sin()[-1:] * y.mean()]), i + 1

    return (flow.while_loop(lambda y, i: i < 3, body, [x.sum().reshape([1]), counter()])[0] ** 2).sum()


def counter_as_size(x):
    def body(total, n):
        return total + (paddle.ones([n], "float64") * x[0] ** 3).sum(), n + 1

    return flow.while_loop(lambda total, n: n < 4, body, [0, paddle.full([], 1, "int64")])[0]


def nested(x):
    def body(y, i):
        return flow.cond(i % 2 == 0, lambda: y * branches(y).tanh(), lambda: y + swapping(y)), i + 1

    return flow.cond(x.sum() < 5, lambda: flow.while_loop(lambda y, i: i < 3, body, [x, 0 * counter()])[0], x.sin).sum()


def arrays(x):
    def body(i, memory):
        return i + 1, array_write(array_read(memory, i).sin() * x, i + 1, memory)

    memory = array_write(x * x, paddle.zeros([], "int64"), create_array("float64"))
    _, memory = flow.while_loop(lambda i, memory: i < 3, body, [counter(), memory])
    array_write(array_read(memory, counter(3)) * x, counter(1), memory)
    whole = tensor_array_to_tensor(memory, 0)[0].sum() + paddle.stack(memory)[1].sum() + paddle.concat(memory)[-1]
    return whole**2 * array_length(memory)


def written_in_place(x):
    y, z = x * 1, x * x

    def body(i):
        paddle.assign(y.clone() * z.clone().sin(), y)
        return i + 1

    flow.while_loop(lambda i: i < 2, body, [counter()])
    flow.cond(x.sum() > 0, lambda: paddle.assign(z.clone() * y, z) is None, lambda: False)
    return (y * z).sum()


FUNCTIONS = [branches, cases, loop, swapping, trading, growing, counter_as_size, nested, arrays, written_in_place]


def eagerly(function, sample):
    x = paddle.to_tensor(sample, stop_gradient=False)
    (first,) = paddle.grad(y := function(x), x, create_graph=True)
    return [item.numpy() for item in (y, first, *paddle.grad((first * first).sum() + y.sum(), x))]


def check(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(np.ravel(a), np.ravel(b), 1e-6, 1e-9)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_programs_agree_with_eager_mode_to_second_order(function, request):
    expected = [eagerly(function, sample) for sample in SAMPLES]
    request.getfixturevalue("program")
    x = static.data("x", [None], "float64")
    x.stop_gradient = False
    (first,) = static.gradients(y := function(x), x)
    (second,) = static.gradients((first * first).sum() + y.sum(), x)
    for sample, values in zip(SAMPLES, expected):
        check(run([y, first, second], x=sample), values)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_tape_differentiates_captured_control_flow(function):
    captured = paddle.jit.to_static(function, full_graph=True)
    for sample in SAMPLES[:2]:
        check(eagerly(captured, sample), eagerly(function, sample))


def test_a_branch_is_recorded_as_in_paddles_files(program):
    flow.cond(static.data("p", [1], "bool"), lambda: counter(1), lambda: counter(2))
    assert [op.type for op in program.global_block().ops][-3:] == ["conditional_block"] * 2 + ["select_input"]


def test_static_branches_may_differ_in_dtype_and_rank(program):
    y = flow.cond(static.data("p", [], "bool"), lambda: paddle.ones([1, 2]), lambda: counter(3)) * 2
    assert [run(y, p=np.array(p))[0].tolist() for p in (True, False)] == [[[2.0, 2.0]], [6]]


def test_sizes_that_differ_are_unknown(program):
    p = static.data("p", [], "bool")
    assert flow.cond(p, lambda: paddle.ones([2, 3]), lambda: paddle.ones([4, 3])).shape == [-1, 3]
    (y,) = flow.while_loop(lambda y: y.sum() < 20, lambda y: paddle.concat([y, y]), [paddle.ones([1, 3])])
    assert y.shape == [-1, 3] and run(y)[0].shape == (8, 3)


@pytest.mark.parametrize("seed", [0, 7])
def test_each_turn_draws_anew(program, seed):
    program.random_seed, draws = seed, create_array("float32")
    flow.while_loop(lambda i: i < 5, lambda i: (array_write(paddle.rand([]), i, draws), i + 1)[1], [0])
    assert len(set(run(paddle.stack(draws))[0])) == 5


def test_parameters_in_a_branch_are_trained(program):
    x = static.data("x", [2])
    weights = [
        static.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Constant(1)) for _ in "ab"
    ]
    loss = flow.cond(x.sum() > 0, lambda: (x * weights[0]).sum(), lambda: (x * weights[1]).sum())
    paddle.optimizer.SGD(0.5).minimize(loss)
    static.Executor().run(static.default_startup_program())
    check(run(weights, x=np.array([1, 2], "float32")), [[0.5, 0], [1, 1]])


def test_while_and_switch_blocks(program):
    n, i, total, sign = static.data("n", [1], "int64"), counter(), counter(), counter()
    with flow.While(going := i < n).block():
        paddle.assign(total + paddle.increment(i), total)
        paddle.assign(i < n, going)
    with flow.Switch() as switch:
        with switch.case(total > 5):
            paddle.assign(counter(1), sign)
        with switch.case(total > 0):
            paddle.assign(counter(2), sign)
        with switch.default():
            paddle.assign(counter(3), sign)
    assert [np.ravel(run([total, sign], n=np.array([n]))).tolist() for n in (4, 2, 0)] == [[10, 1], [3, 2], [0, 3]]


def test_assert_and_print(program, capsys):
    x = static.data("x", [2])
    x.stop_gradient = False
    flow.Assert(x.sum() > 0, [x])
    gradient = static.gradients(static.Print(x, first_n=1, message="seen").sum() * 3, x)
    for _ in range(2):
        run(gradient, x=np.array([1, 2], "float32"))
    printed = capsys.readouterr().out
    assert printed.count("seen") == 2 and "[1.0 2.0]" in printed and "[3.0 3.0]" in printed
    with pytest.raises(ValueError, match=r"x: \[-1.0 0.0\]"):
        run(gradient, x=np.array([-1, 0], "float32"))


def test_python_functions_and_custom_gradients(program):
    x = static.data("x", [None], "float64")
    x.stop_gradient = False
    y = program.current_block().create_var("y", [-1], "float64")
    static.py_func(np.tanh, x, y, lambda y, dy: np.array(dy) * (1 - np.array(y) ** 2), skip_vars_in_backward_input=x)
    z = flow.static_pylayer(paddle.exp, [y], lambda dz: dz * 2 * x)
    sample = SAMPLES[0]
    expected = [np.exp(np.tanh(sample)), 2 * sample * (1 - np.tanh(sample) ** 2)]
    check(run([z, *static.gradients(z, x)], x=sample), expected)


def test_custom_gradient_in_eager_mode():
    x = paddle.to_tensor([1.0], stop_gradient=False)
    flow.static_pylayer(paddle.exp, [x], lambda dy: dy * 5).backward()
    assert x.grad.item() == 5


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: flow.cond(x > 0, lambda: x, lambda: x), ValueError, "one element"),
        (lambda x: flow.cond(x[0] > 0, lambda: x), ValueError, "or None"),
        (lambda x: flow.cond(x[0] > 0, lambda: [x], lambda: [x, x]), ValueError, "entries"),
        (lambda x: flow.cond(x[0] > 0, x), TypeError, "callable"),
        (lambda x: flow.while_loop(lambda y: y[0] > 0, lambda y: (y, y), [x]), ValueError, "2 values for 1"),
        (lambda x: flow.while_loop(lambda y: y[0] > 0, lambda y: y.astype("int32"), [x]), ValueError, "int32"),
        (lambda x: flow.switch_case(counter(), [(0, list), (0, list)]), ValueError, "repeats"),
        (lambda x: array_write(x, x[0]), TypeError, "one integer"),
        (lambda x: paddle.exp(array_write(x, 0)), TypeError, "tensor array"),
        (lambda x: run(array_read(array_write(counter(), 0), 1)), IndexError, "read at 1"),
        (lambda x: run(array_write(counter(), 2)), IndexError, "write at 2"),
    ],
)
def test_mistakes_are_named(program, build, error, message):
    with pytest.raises(error, match=message):
        build(static.data("x", [2]))
    assert program.current_block_idx == 0
