import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle.autograd import PyLayer


def leaf(*values):
    return paddle.to_tensor(values or [1.0, 2.0], "float64", stop_gradient=False)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


class TestModes:
    def test_blocks_nest_and_restore_after_an_error(self):
        x, block = leaf(), paddle.no_grad()
        with pytest.raises(KeyError), block, block:
            assert (x * 2).stop_gradient
            with paddle.enable_grad():
                assert not (x * 2).stop_gradient
            assert not paddle.is_grad_enabled()
            raise KeyError
        assert paddle.is_grad_enabled()

    @pytest.mark.parametrize("make", [lambda: paddle.no_grad, paddle.no_grad, lambda: paddle.set_grad_enabled(False)])
    def test_decorators(self, make):
        class Owner:
            @make()
            def ask(self, depth):
                return self.ask(depth - 1) if depth else paddle.is_grad_enabled()

        assert paddle.is_grad_enabled()
        assert Owner().ask(2) is False
        assert paddle.is_grad_enabled() and Owner.ask.__name__ == "ask"

    def test_a_generator_has_the_mode_only_while_it_runs(self):
        seen = []

        @paddle.no_grad()
        def steps():
            try:
                seen.append((yield paddle.is_grad_enabled()))
                yield
            except KeyError:
                yield paddle.is_grad_enabled()
            finally:
                seen.append(paddle.is_grad_enabled())

        running = steps()
        assert next(running) is False and paddle.is_grad_enabled()
        running.send("sent")
        assert running.throw(KeyError()) is False
        running.close()
        assert seen == ["sent", False] and paddle.is_grad_enabled()

    def test_set_grad_enabled_as_a_statement_and_a_block(self):
        paddle.set_grad_enabled(False)
        with paddle.set_grad_enabled(True):
            inside = paddle.is_grad_enabled()
        after = paddle.is_grad_enabled()
        paddle.set_grad_enabled(True)
        assert inside and not after

    def test_the_mode_belongs_to_a_thread(self):
        seen = []
        with paddle.no_grad():
            thread = threading.Thread(target=lambda: seen.append(paddle.is_grad_enabled()))
            thread.start()
            thread.join()
        assert seen == [True]


class TestBackward:
    def test_gradients_add_up_over_paths_and_passes(self):
        x = leaf()
        (x * x + x).sum().backward()
        assert x.grad.tolist() == [3, 5]
        paddle.autograd.backward([x * 2, x * 3], [None, paddle.to_tensor([1.0, 10.0])])
        assert x.grad.tolist() == [8, 37]
        x.clear_grad()
        assert x.grad.tolist() == [0, 0]

    def test_second_pass_needs_retain_graph(self):
        x = leaf()
        y = x * x
        y.backward(retain_graph=True)
        y.backward()
        assert x.grad.tolist() == [4, 8]
        with pytest.raises(RuntimeError, match="retain_graph"):
            y.backward()

    def test_overwritten_input_is_refused(self):
        x = leaf() * 1
        y = x * x
        x.add_(x)
        with pytest.raises(RuntimeError, match="modified in place"):
            y.backward()

    def test_a_seed_of_the_wrong_shape(self):
        with pytest.raises(ValueError, match=r"\[3\] for a tensor of shape \[2\]"):
            (leaf() * 2).backward(paddle.ones([3]))

    @pytest.mark.parametrize("shape", [[], [1], [2, 3]])
    @pytest.mark.parametrize("finish", [lambda y: y, lambda y: y.sum(), lambda y: y.reshape([-1])])
    def test_gradients_share_no_memory(self, shape, finish):
        for _ in range(2):  # the second round would show a write into something that a plan keeps
            a, b, c = (paddle.to_tensor(np.ones(shape), stop_gradient=False) for _ in range(3))
            middle = a + b
            middle.retain_grads()
            y = finish(middle + c)
            seed = paddle.ones_like(y)
            found = paddle.grad(y, [a, a, b, y], seed, retain_graph=True)
            y.backward(seed)
            for tensor in [*found, a.grad, b.grad, c.grad, middle.grad, seed]:
                assert (tensor.numpy() == 1).all()
                tensor.add_(tensor)

    def test_hooks_run_in_order_on_the_total_until_removed(self):
        x, seen = leaf(), []
        y = x * 2
        y.retain_grads()
        y.register_hook(lambda grad: seen.append(grad.tolist()))
        handle = y.register_hook(lambda grad: grad * 10)
        z = y + y
        z.backward(retain_graph=True)
        assert y.grad.tolist() == [20, 20] and x.grad.tolist() == [40, 40]
        assert handle.remove() and not handle.remove()
        z.backward()
        assert seen == [[2, 2]] * 2 and x.grad.tolist() == [44, 44]

    def test_a_hook_that_writes_in_place_changes_only_its_own_gradient(self):
        a, b = leaf(), leaf()
        b.register_hook(lambda grad: grad.add_(grad))
        ((a + b) * 3).backward()
        assert a.grad.tolist() == [3, 3] and b.grad.tolist() == [6, 6]

    def test_a_failing_hook_leaves_the_mode_alone(self):
        x = leaf()
        x.register_hook(lambda grad: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            (x * 2).backward()
        assert paddle.is_grad_enabled()

    def test_a_long_chain_is_differentiated_and_freed(self, no_collector):
        y = x = leaf()
        for _ in range(100_000):
            y = y + 1
        y.backward()
        assert paddle.grad(y, x)[0].tolist() == x.grad.tolist() == [1, 1]
        first = weakref.ref(x.grad)
        del x, y
        assert first() is None

    def test_activations_go_with_the_pass_or_with_the_result(self, no_collector):
        for differentiate in (True, False):
            hidden = leaf() * 2
            memory, y = weakref.ref(hidden._data), hidden * hidden
            del hidden
            assert memory() is not None
            if differentiate:
                y.backward()
            else:
                del y
            assert memory() is None

    def test_gradients_shown_to_hooks_do_not_outlive_their_use(self, no_collector):
        y, shown, alive = leaf(), [], []

        def watch(grad):
            alive.append(sum(memory() is not None for memory in shown))
            shown.append(weakref.ref(grad._data))

        for _ in range(10):
            y = y * 2
            y.register_hook(watch)
        y.backward()
        assert len(alive) == 10 and max(alive) <= 1

    def test_threads_add_into_one_leaf(self):
        x = paddle.to_tensor(np.zeros(1000), stop_gradient=False)

        def work():
            for _ in range(300):
                (x * 2).backward()

        threads, interval = [threading.Thread(target=work) for _ in range(4)], sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            sys.setswitchinterval(interval)
        assert_array_equal(x.grad.numpy(), 2400)


class TestGrad:
    def test_higher_orders(self):
        x = leaf()
        y = x * x * x * paddle.exp(x)
        for factors in ([1, 3, 0, 0], [1, 6, 6, 0], [1, 9, 18, 6]):
            (y,) = paddle.grad(y, x, create_graph=True)
            assert_allclose(y.numpy(), np.polyval(factors, [1, 2]) * np.exp([1, 2]))
        assert x.grad is None

    def test_gradient_penalty_reaches_the_weights(self):
        x, w = leaf(), leaf(3.0, 4.0)
        (slope,) = paddle.grad((x * x * w).sum(), x, create_graph=True)
        (slope * slope).sum().backward()
        assert w.grad.tolist() == [8 * 3, 8 * 4 * 4]

    def test_gradient_with_respect_to_the_seed(self):
        x, seed = leaf(), leaf()
        (slope,) = paddle.grad(x * x, x, seed, create_graph=True)
        assert paddle.grad(slope, seed)[0].tolist() == [2, 4]

    def test_inputs_that_depend_on_one_another(self):
        x = leaf()
        y = x * 2
        assert [found.tolist() for found in paddle.grad(y * x, [y, x], retain_graph=True)] == [[1, 2], [4, 8]]
        assert paddle.grad(y * x, x, no_grad_vars=y)[0].tolist() == [2, 4]

    def test_history_that_leads_to_no_input_is_left_alone(self):
        x, w = leaf(), leaf()
        square = w * w
        paddle.grad(x * square, x)
        square.backward()
        assert w.grad.tolist() == [2, 4]

    def test_hooks_apply_except_those_of_leaves(self):
        x = leaf()
        y = x * 2
        for tensor in (x, y):
            tensor.register_hook(lambda grad: grad * 10)
        assert [found.tolist() for found in paddle.grad(y * 3, [y, x])] == [[30, 30], [60, 60]]

    @pytest.mark.parametrize(
        ("inputs", "outputs", "batch_axis", "shape"),  # of `jacobian(...)[:]` in Paddle
        [
            ([3], [], None, [3]),
            ([], [2], None, [2]),
            ([1], [1], None, [1, 1]),
            ([4], [4], 0, [4]),
            ([4], [4, 2], 0, [4, 2]),
        ],
    )
    def test_a_jacobian_has_no_axis_for_a_single_number(self, inputs, outputs, batch_axis, shape):
        x = paddle.full(inputs, 2.0).requires_grad_()
        squares = (x * x).sum() if batch_axis is None else (x * x).reshape([-1] + [1] * (len(outputs) - 1))
        found = paddle.autograd.jacobian(squares * paddle.ones(outputs), x, batch_axis)
        assert found[:].tolist() == np.full(shape, 4.0).tolist()

    def test_jacobian_and_hessian(self):
        x, w = leaf(), leaf(3.0, 4.0)
        by_x, by_w = paddle.autograd.jacobian(x * x * w, (x, w))
        assert by_x[:].tolist() == [[6, 0], [0, 16]] and by_w.tolist() == [[1, 0], [0, 4]]
        assert paddle.autograd.hessian((x * x * x).sum() + x[0] * x[1], x).tolist() == [[6, 1], [1, 12]]
        batch = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
        total = (batch * batch).sum(1)
        assert paddle.autograd.jacobian(total, batch, batch_axis=0).tolist() == [[[2, 4]], [[6, 8]]]
        assert paddle.autograd.hessian(total, batch, batch_axis=0).tolist() == [[[2, 0], [0, 2]]] * 2
        with pytest.raises(ValueError, match="one number"):
            paddle.autograd.hessian(x * x, x)

    def test_unused_inputs(self):
        x, unused, frozen = leaf(), leaf(), paddle.ones([2], "float64")
        assert paddle.grad(x * frozen, [unused, frozen], allow_unused=True) == [None, None]
        with pytest.raises(ValueError, match="input 1 is not used"):
            paddle.grad(x * 2, [x, unused])
        with pytest.raises(ValueError, match="input 0 has stop_gradient"):
            paddle.grad(x * frozen, frozen)

    def test_bad_arguments(self):
        x = leaf()
        with pytest.raises(ValueError, match="2 starting gradients for 1"):
            paddle.grad(x * 2, x, [None, None])
        with pytest.raises(TypeError, match="inputs must hold tensors"):
            paddle.grad(x * 2, 3)
        with pytest.raises(ValueError, match="outputs is empty"):
            paddle.grad([], x)


def py_layer(forward, backward):
    return type("Custom", (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


class Exp(PyLayer):
    @staticmethod
    def forward(ctx, x, in_place=False):
        assert not paddle.is_grad_enabled()
        y = x.exp_() if in_place else x.exp()
        ctx.save_for_backward(y, None)
        return y

    @staticmethod
    def backward(ctx, grad):
        y, _ = ctx.saved_tensor()
        return grad * y


class TestPyLayer:
    def test_saved_results_are_differentiable_again(self):
        x = leaf()
        (slope,) = paddle.grad(Exp.apply(x * 2), x, create_graph=True)
        assert_allclose(paddle.grad(slope, x)[0].numpy(), 4 * np.exp([2, 4]))

    def test_saved_results_form_no_cycle(self, no_collector):
        y = Exp.apply(leaf())
        memory = weakref.ref(y._data)
        del y
        assert memory() is None

    def test_overwritten_saved_result_is_refused(self):
        y = Exp.apply(leaf())
        y.add_(y)
        with pytest.raises(RuntimeError, match=r"Exp.*modified in place"):
            y.backward()

    def test_an_input_written_in_place_takes_on_the_history(self):
        x = leaf()
        hidden = x * 1
        assert Exp.apply(hidden, in_place=True) is hidden
        hidden.backward()
        assert_allclose(x.grad.numpy(), np.exp([1, 2]))
        with pytest.raises(ValueError, match="leaf"):
            Exp.apply(x, in_place=True)

    def test_returning_the_input_leaves_its_own_history_alone(self):
        x = leaf()
        reversed_gradient = py_layer(lambda ctx, x: x, lambda ctx, grad: -grad)
        (reversed_gradient(x) * 3 + x).backward()
        assert x.is_leaf and x.grad.tolist() == [-2, -2]

    @pytest.mark.parametrize("materialize", [True, False])
    def test_mixed_arguments_and_results(self, materialize):
        def forward(ctx, a, factor, frozen, rest):
            ctx.factor, constant = factor, a + 1
            ctx.set_materialize_grads(materialize)
            ctx.mark_non_differentiable(constant)
            return a * factor + rest[1], "label", [a * 2, constant]

        def backward(ctx, grad, unused):
            assert [part if part is None else part.tolist() for part in unused] == [[0, 0] if materialize else None] * 2
            return grad * ctx.factor, None, [None, grad]

        a, b, c = leaf(), leaf(), leaf()
        y, label, (double, constant) = py_layer(forward, backward)(a, 3, paddle.ones([2]), rest=[b, c])
        assert label == "label" and constant.stop_gradient and not double.stop_gradient
        y.backward()
        assert a.grad.tolist() == [3, 3] and b.grad is None and c.grad.tolist() == [1, 1]

    @pytest.mark.parametrize(
        ("backward", "message"),
        [
            (lambda ctx, grad: grad, "1 gradients for 2"),
            (lambda ctx, grad: [grad] * 3, "3 gradients for 2"),
            (lambda ctx, grad: (grad, grad.sum()), r"Custom gave a gradient of shape \[\]"),
        ],
    )
    def test_wrong_gradients(self, backward, message):
        with pytest.raises(ValueError, match=message):
            py_layer(lambda ctx, a, b: a + b, backward)(leaf(), leaf()).backward()

    def test_a_tensor_that_backward_returns_does_not_become_a_gradient(self):
        x, kept = leaf(), paddle.ones([2], "float64")
        py_layer(lambda ctx, x: x * 2, lambda ctx, grad: kept)(x).backward()
        x.grad.add_(kept)
        assert kept.tolist() == [1, 1]

    def test_a_backward_pass_inside_backward(self):
        def backward(ctx, grad):
            inner = ctx.saved_tensor()[0].detach()
            inner.stop_gradient = False
            with paddle.enable_grad():
                (inner * inner).backward(grad)
            return inner.grad

        x = leaf()
        py_layer(lambda ctx, x: ctx.save_for_backward(x) or x * x, backward)(x).backward()
        assert x.grad.tolist() == [2, 4]
