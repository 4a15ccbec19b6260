"""Views, writes through them, and what those do to gradients."""

import tracemalloc

import numpy as np
import pytest

import paddle
from yuloh.core.tensor import wrap


def leaf(*values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def channels_last(array):
    return wrap(np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("part", "zeroed"),
    [
        (lambda x: x[1, ::2], 2),
        (lambda x: x[paddle.to_tensor(1)], 3),
        (lambda x: x[0, 0], 1),
        (lambda x: x.reshape([6])[1:], 5),
        (lambda x: x.T[0], 2),
        (lambda x: x.unbind(1)[2], 2),
        (lambda x: x.diagonal(1), 2),
        (lambda x: x.unsqueeze(0).squeeze().flatten(), 6),
        (lambda x: next(iter(x)), 3),
        (lambda x: x.data, 6),
        (lambda x: x.view("int32"), 6),
        (lambda x: x.split(2)[0], 0),
        (lambda x: x[[0]], 0),
        (lambda x: x.expand([2, 3]), 0),
        (lambda x: x.flip(0), 0),
        (lambda x: x.T.contiguous(), 0),
        (lambda x: x.T.flatten(), 0),
    ],
)
def test_which_results_share_memory(part, zeroed):
    x = paddle.ones([2, 3])
    part(x).zero_()
    assert (x.numpy() == 0).sum() == zeroed


def run_random_program(seed, x, copy):
    """Take views and write through them, in steps that NumPy and Paddle spell alike. Gives every view made."""
    rng = np.random.default_rng(seed)
    views = [copy(x)]

    def key(shape):
        choices = [slice(None), slice(None, None, -1), slice(None, None, 2), slice(-2, None), 0, -1]
        return (*(choices[rng.integers(6)] for _ in shape[: rng.integers(3)]), ...)

    for _ in range(10):
        view, other = (views[rng.integers(len(views))] for _ in range(2))
        step, part = rng.integers(6), key(view.shape)
        if step == 0:
            views.append(view[part])
        elif step == 1:
            views.append(view.T if view.ndim > 1 else view[None])
        elif step == 2:
            view[part] = copy(view[part]) * copy(other).mean()
        elif step == 3 and view.ndim:
            view[[-1, 0, -1]] = copy(view)[[0, 0, -1]] * 0.5 + x.mean()
        elif step == 4 and view.ndim:
            view[::-1] = view
        elif isinstance(view, np.ndarray):
            view *= other.mean()
        else:
            view.multiply_(other.mean())
    return views


@pytest.mark.parametrize("seed", range(40))
def test_writes_through_views_agree_with_numpy_and_finite_differences(seed):
    start, direction = np.random.default_rng(seed).uniform(0.5, 1.5, (2, 1, 3, 2, 4))

    def loss(views):
        return sum((view * view).sum() * (i + 1) for i, view in enumerate(views))

    def expected(x):
        return run_random_program(seed, x, np.copy)

    for tracked in (False, True):
        x = channels_last(start) if seed % 2 else paddle.to_tensor(start)
        x.stop_gradient = not tracked
        views = run_random_program(seed, x, paddle.clone)
        for view, array in zip(views, expected(start), strict=True):
            np.testing.assert_allclose(view.numpy(), array, rtol=1e-12)
    loss(views).backward()
    slope = (loss(expected(start + 1e-6 * direction)) - loss(expected(start - 1e-6 * direction))) / 2e-6
    np.testing.assert_allclose(np.vdot(x.grad.numpy(), direction), slope, rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.add_(x),
        lambda x: x.zero_(),
        lambda x: x.uniform_(),
        lambda x: x[:1].fill_(3),
        lambda x: x.reshape_([2, 1]),
        lambda x: x.__setitem__(0, 3),
        lambda x: x.__setitem__([0], 3),
    ],
)
def test_a_leaf_changes_only_under_no_grad(change):
    x = leaf(1.0, 2.0)
    with pytest.raises(ValueError, match="leaf tensor"):
        change(x)
    assert x.tolist() == [1, 2]
    with paddle.no_grad():
        change(x)
    assert x.tolist() != [1, 2]
    x.sum().backward()
    assert x.is_leaf
    assert x.grad.numpy().ravel().tolist() == [1, 1]


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y.zero_(),
        lambda y: y[1:].scale_(2),
        lambda y: y.detach().fill_(1),
        lambda y: y.set_value(np.zeros(2)),
        lambda y: y.__setitem__(0, 3),
        lambda y: y.data.__setitem__([0], 3),
        lambda y: paddle.from_dlpack(y).zero_(),
    ],
)
def test_backward_refuses_a_saved_tensor_that_was_overwritten(change):
    y = leaf(1.0, 2.0) + 1
    loss = (y * y).sum()
    change(y)
    with pytest.raises(RuntimeError, match="modified in place"):
        loss.backward()


def test_a_constant_gains_a_history_when_a_variable_is_written_into_its_view():
    x, whole = leaf(1.0, 2.0), paddle.zeros([2, 2], "float64")
    column = whole[:, 0]
    whole[1].add_(x * x)
    (whole.sum() + 10 * column.sum()).backward()
    assert x.grad.tolist() == [22, 4]


def test_filling_cuts_the_gradient_of_that_part():
    x = leaf(1.0, 2.0, 3.0)
    y = x * 2
    y[1:].fill_(5)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 5, 5], [2, 0, 0])


def test_views_survive_reshaping_their_base_in_place():
    x = leaf(1.0, 2.0, 3.0, 4.0)
    y = x * 1
    tail = y[2:]
    assert y.reshape_([2, 2]) is y
    tail.scale_(3)
    y[1].sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[1, 2], [9, 12]], [0, 0, 3, 3])


def test_a_view_parts_from_a_base_that_moves_to_other_memory():
    x, base = leaf(1.0), paddle.zeros([3], "float64")
    head = base[:1]
    base.data = paddle.ones([5], "float64")
    head.add_(x)
    assert (base.tolist(), base.stop_gradient, head.tolist()) == ([1] * 5, True, [1])


def test_set_value_and_copy_keep_the_memory_and_the_leaf():
    weight = channels_last(np.zeros((2, 3, 2, 2), "float32"))
    weight.stop_gradient, address = False, weight.data_ptr()
    values = np.arange(24.0).reshape(2, 3, 2, 2)
    for write in (weight.set_value, weight.copy_, lambda source: paddle.assign(source, weight)):
        values += 1
        write(paddle.to_tensor(values, "float32"))
        np.testing.assert_array_equal(weight.numpy(), values)
        assert (weight.data_ptr(), weight.is_leaf, weight.stop_gradient) == (address, True, False)
    with pytest.raises(AssertionError, match=r"\[2, 3, 2, 2\], not \[2\]"):
        weight.set_value(np.zeros(2))


def test_a_channels_last_tensor_appears_row_major():
    values = np.arange(48.0).reshape(2, 3, 2, 4)
    x = channels_last(values)
    assert (x.is_contiguous(), x.strides, x.contiguous() is x) == (True, [24, 8, 4, 1], True)
    assert (x[1].is_contiguous(), x[:, ::2].is_contiguous(), x[:, ::2].strides) == (True, False, [24, 16, 4, 1])
    np.testing.assert_array_equal(x.view([2, -1]).numpy(), values.reshape(2, -1))
    fresh = channels_last(values)
    fresh.view([-1])[4] = -1
    assert fresh[0, 0, 1, 0].item() == -1


def test_assigning_to_part_of_a_tensor_allocates_nothing_of_its_size():
    x, rows = paddle.zeros([1000, 500]), paddle.to_tensor([1, 7])

    def assign():
        x[3] = 1
        x[rows] = 2
        x[rows, 1:, None] = 3

    assign()
    tracemalloc.start()
    assign()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size


def test_astype_to_the_same_dtype_is_the_tensor_itself_and_cast_is_a_copy():
    x, other = paddle.ones([3]), paddle.zeros([1])
    assert x.astype("float32") is x
    for copy in x.cast("float32"), x.astype("float64"), other.copy_(x):
        copy[0] = 5
    assert x.tolist() == [1, 1, 1]


def test_an_operator_in_place_may_be_given_its_target_twice():
    rng = np.random.default_rng(0)
    expected, order = rng.random((300, 300), "float32"), rng.random((300, 300)).argsort(0)
    x = paddle.to_tensor(expected)
    np.put_along_axis(expected, order, expected.copy(), 0)
    np.testing.assert_array_equal(x.put_along_axis_(paddle.to_tensor(order), x, 0), expected)


@pytest.mark.parametrize("kind", ["numpy", "kernels"])
def test_a_chain_of_writes_in_place_keeps_its_memory_and_both_orders_of_gradient(kind, backend):
    def in_place(y, w):
        earlier = y[1:]
        y.multiply_(w).tanh_().add_(w)
        y[0] = w[2]
        y[w > 2] = 0.5
        return y.exp_().sum() + earlier.sum()

    def out_of_place(y, w):
        y = paddle.concat([w[2:], ((y * w).tanh() + w)[1:]]).masked_fill(w > 2, 0.5).exp()
        return y.sum() + y[1:].sum()

    found = []
    with backend(kind):
        for function in in_place, out_of_place:
            x, w = leaf(0.3, -0.2, 0.1), leaf(1, 1.5, 3)
            address = (y := x * 2).data_ptr()
            first = paddle.grad(loss := function(y, w), [x, w], create_graph=True)
            second = paddle.grad(sum((part**2).sum() for part in first), [x, w])
            found.append(np.hstack([item.numpy() for item in (loss, *first, *second)]))
            assert y.data_ptr() == address
    np.testing.assert_allclose(*found)
