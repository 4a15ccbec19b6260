"""The gradient operators of programs, against the eager tape."""

import random

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from paddle import static

X, Y = np.random.default_rng(0).uniform(0.2, 1, (2, 3, 3))
IDS = np.array([2, 0, 2])


@pytest.fixture(autouse=True)
def dynamic_mode():
    yield
    paddle.disable_static()


def assert_agree(function):
    """`function(x, y, grad)` gives tensors, or None, in each mode."""

    def eager_grad(targets, inputs, seeds=None, skipped=None):
        return paddle.grad(targets, inputs, seeds, create_graph=True, allow_unused=True, no_grad_vars=skipped)

    paddle.disable_static()
    expected = function(*(paddle.to_tensor(array, stop_gradient=False) for array in (X, Y)), eager_grad)
    paddle.enable_static()
    with static.program_guard(main := static.Program(), static.Program()):
        x, y = static.data("x", [None, 3], "float64"), static.data("y", [3, 3], "float64")
        x.stop_gradient = y.stop_gradient = False
        found = function(x, y, static.gradients)
    assert [item is None for item in found] == [item is None for item in expected]
    for program in (main, main.copy()):
        arrays = static.Executor().run(program, {"x": X, "y": Y}, [item.name for item in found if item is not None])
        for array, tensor in zip(arrays, [item for item in expected if item is not None], strict=True):
            np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-8, atol=1e-10)


def used_twice(x, y, grad):
    h = x * x
    return grad(paddle.concat([h, h, x]).sin().sum() + (h @ y).sum(), [x, y, h])


def overwritten(x, y, grad):
    h = x * 2
    before = h + y
    h.multiply_(h).add_(y).tanh_()
    return grad((h * before).sum(), [x, y, h])


def written_in_part(x, y, grad):
    h = x * y
    h[0] = y[1] ** 2
    h[1, 1:] = h[2, :2] * 3
    return grad(h.exp().sum(), [x, y])


def overwritten_by_a_constant(x, y, grad):
    h = x * y
    first = h + 1
    h.fill_(2.0)
    return grad((h * first * x).sum(), [x, y])


def stopped(x, y, grad):
    h = x * y
    h.stop_gradient = True
    return grad((h * x + y.detach()).sum(), [x, y])


def under_no_grad(x, y, grad):
    with paddle.no_grad():
        h = x * y
    return grad((h * x).sum(), [x, y])


def skipped(x, y, grad):
    h = x * y
    return grad([(h * x).sum()], [x, y], None, [h])


def several_calls(x, y, grad):
    h = (x @ y).tanh()
    return [*grad(h.sum(), [x]), *grad((h * h).mean(), [x, y]), *grad(h.sum(), [x, h])]


def several_targets(x, y, grad):
    h = x * y
    return grad([h, h.exp(), h, x], [x, y], [y.detach(), None, None, None])


def some_results_unused(x, y, grad):
    _, middle, last = (x * y).split(3, axis=1)
    values, indices = paddle.topk(y, 2)
    return grad((middle * last).sum() + (values * indices.astype("float64")).sum(), [x, y])


def through_integers(x, y, grad):
    return grad((x * (y * 3).astype("int64").astype("float64")).sum(), [x, y])


def through_a_data_dependent_size(x, y, grad):
    return grad((x * y)[x > 0.5].square().sum(), [x, y])


def third_order(x, y, grad):
    found, loss = [], F.softmax(x @ y * x).square().sum()
    for _ in range(3):
        found += grad(loss, [x, y])
        loss = (found[-1] * found[-2]).sum()
    return found


def second_order_after_overwriting(x, y, grad):
    h = x * y
    h.multiply_(h).exp_()
    (first,) = grad(h.sum(), [x])
    return grad(first.square().sum(), [x, y])


def through_a_seed(x, y, grad):
    (first,) = grad([x.sin()], [x], [y])
    return grad(first.square().sum(), [x, y])


def sparse_and_dense(x, y, grad):
    ids = paddle.to_tensor(IDS)
    rows = F.embedding(ids, y, sparse=True) * F.embedding(2 - ids, y, padding_idx=0, sparse=True)
    return [*grad((rows * x).sum(), [x, y]), *grad((rows @ y).sum(), [y])]


def sparse_below_an_operator(x, y, grad):
    return grad(F.embedding(paddle.to_tensor(IDS), x * y, sparse=True).square().sum(), [x, y])


@pytest.mark.parametrize(
    "function",
    [
        used_twice, overwritten, written_in_part, overwritten_by_a_constant, stopped, under_no_grad, skipped,
        several_calls, several_targets, some_results_unused, through_integers, through_a_data_dependent_size,
        third_order, second_order_after_overwriting, through_a_seed, sparse_and_dense, sparse_below_an_operator,
    ],
)  # fmt: skip
def test_gradients_match_the_tape(function):
    assert_agree(function)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_with_writes_and_checkpoints(seed):
    def function(x, y, grad):
        rng, pool, eager = random.Random(seed), [x * 1, y * 1], paddle.in_dynamic_mode()
        for _ in range(14):
            name, target, other = (
                rng.choice(["add", "multiply", "subtract"]),
                rng.randrange(len(pool)),
                rng.choice(pool),
            )
            if rng.random() < 0.6:
                pool.append(getattr(pool[target], name)(other).sin())
            elif eager:  # the tape would refuse to overwrite what it saved
                pool[target] = getattr(pool[target], name)(other)
            else:
                getattr(pool[target], f"{name}_")(other)
        loss, checkpoints = (pool[-1] * pool[-2] * pool[0] * pool[1]).sum(), rng.sample(pool, seed % 4)
        first = (
            grad(loss, [x, y])
            if eager
            else [g for _, g in static.append_backward(loss, [x, y], None, None, checkpoints)]
        )
        return [*first, *grad((first[0] * first[1]).sum(), [x, y])]

    assert_agree(function)


def test_names_kinds_and_callbacks():
    paddle.enable_static()
    with static.program_guard(main := static.Program(), static.Program()):
        table, frozen, unused = (static.create_parameter([4, 2], "float32", name) for name in ("t", "f", "u"))
        rows = F.embedding(ids := static.data("ids", [3], "int64"), table, sparse=True)
        loss, heard = (rows * F.embedding(ids, table, sparse=True) * frozen[0]).sum(), []
        callback = lambda block, context: heard.append(context["__current_op_desc__"].type)  # noqa: E731
        ((param, gradient),) = static.append_backward(loss, no_grad_set={"f"}, callbacks=[callback])
    assert (param is table, gradient.name, gradient.is_selected_rows()) == (True, "t@GRAD", True)
    assert not main.global_block().var(rows.grad_name).is_selected_rows()
    assert not main.global_block().has_var(unused.grad_name)
    assert heard == [op.type for op in main.global_block().ops if op.type.endswith("_grad")]
