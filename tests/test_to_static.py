"""`to_static` gives what the eager function gives, however the world around the function changes."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.jit import explain, to_static
from paddle.static import InputSpec
from yuloh.core.mode import CaptureError
from yuloh.jit import static_function
from yuloh.jit.capture import capture
from yuloh.utils.structure import flatten

SCALE = 2.0


def whole(function, **options):
    return to_static(function, full_graph=True, **options)


def tensor(*shape, seed=0, grad=False):
    return paddle.to_tensor(np.random.default_rng(seed).standard_normal(shape), "float32", stop_gradient=not grad)


def assert_same(got, expected):
    for a, b in zip(flatten(got), flatten(expected), strict=True):
        assert type(a) is type(b)
        if isinstance(a, paddle.Tensor):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=2e-4, atol=2e-6)
        else:
            assert a == b


def network():
    paddle.seed(1)
    hidden = nn.Linear(4, 6, bias_attr=False), nn.BatchNorm1D(6), nn.Tanh(), nn.Dropout(0.3)
    return nn.Sequential(*hidden, nn.Linear(6, 3))


def state(layer):
    return [*layer.state_dict().values(), *(parameter.grad for parameter in layer.parameters())]


@dataclasses.dataclass
class Pair:
    first: paddle.Tensor
    label: str


def test_nested_arguments_and_results():
    def f(items, *, options):
        return {"sum": items[0] + items[1][0] * options["k"], "rest": (None, 3, [options["x"]])}

    compiled, x, y = whole(f), tensor(2), tensor(2, seed=1)
    for k in (2, 2, 2.5):
        arguments = [x, (y,)], {"k": k, "x": x}
        assert_same(compiled(arguments[0], options=arguments[1]), f(arguments[0], options=arguments[1]))
    assert compiled.get_traced_count() == 2
    assert_same(vars(whole(lambda p: Pair(p.first * 2, p.label + "!"))(Pair(x, "a"))), {"first": x * 2, "label": "a!"})
    assert_same(whole(lambda a: a * 2)(x.numpy()), x * 2)


def test_layers_train_and_evaluate():
    def run(layer):
        paddle.seed(5)
        results = []
        for step in range(4):
            layer.train(step != 2)
            results.append(layer(tensor(5, 4, seed=step)))
            results[-1].square().sum().backward()
        return results + state(layer)

    compiled = whole(network())
    assert_same(run(compiled), run(network()))
    assert compiled.forward.get_traced_count() == 2


def test_second_order_gradients():
    def f(x):
        return (x.sin() * x).sum()

    def inside(x):
        return paddle.grad(f(x), x, create_graph=True)[0]

    def second(first):
        x = tensor(3, grad=True)
        return paddle.grad(first(x).square().sum(), x)

    assert_same(second(lambda x: paddle.grad(whole(f)(x), x, create_graph=True)[0]), second(inside))
    assert_same(second(whole(inside)), second(inside))


class Scaled(nn.Layer):
    def __init__(self):
        super().__init__()
        self.inner, self.factor, self.options = nn.Linear(2, 2), 1.0, {"shift": [0]}
        self.table, self.switch = np.ones(2, "float32"), paddle.ones([])

    @whole
    def forward(self, x):
        y = self.inner(x) * self.factor * SCALE + self.options["shift"][0]
        return y * paddle.to_tensor(self.table) * float(self.switch)


@pytest.mark.parametrize(
    "change",
    [
        lambda net, patch: setattr(net, "factor", 3.0),
        lambda net, patch: patch.setitem(globals(), "SCALE", 5.0),
        lambda net, patch: net.options["shift"].__setitem__(0, 7),
        lambda net, patch: net.table.fill(4),
        lambda net, patch: net.switch.fill_(3),
        lambda net, patch: setattr(net, "inner", nn.Linear(2, 2)),
        lambda net, patch: setattr(net.inner, "bias", net.create_parameter([2])),
        lambda net, patch: net.inner.register_forward_post_hook(lambda layer, inputs, y: y + 1),
        lambda net, patch: net.inner.weight.set_value(np.eye(2, dtype="float32")),
        lambda net, patch: net.inner.requires_grad_(False),
    ],
)
def test_changes_are_followed(change, monkeypatch):
    net, x = Scaled(), tensor(3, 2)
    net(x)
    change(net, monkeypatch)
    got, expected = net(x), net.forward.dygraph_function(x)
    assert_same(got, expected)
    assert got.stop_gradient == expected.stop_gradient


def test_closures_and_grad_mode_are_followed_and_unread_attributes_are_not():
    net, offset = nn.Linear(2, 2), 1
    net.epoch_number = 0
    compiled, x = whole(lambda x: net(x) + offset), tensor(2)
    for net.epoch_number in range(3):
        assert not compiled(x).stop_gradient
    assert compiled.get_traced_count() == 1
    offset = 4
    with paddle.no_grad():
        assert compiled(x).stop_gradient
    assert_same(compiled(x), net(x) + 4)


def test_a_tensor_that_is_replaced_at_each_step_is_followed():
    compiled = whole(lambda x: x * target)
    for seed in range(4):
        target = tensor(2, seed=seed, grad=True)
        compiled(x := tensor(2)).sum().backward()
        assert_same([compiled(x), target.grad], [x * target, x])
    assert compiled.get_traced_count() == 2


def test_new_sizes_share_a_program():
    def f(x):
        batch, length, _ = x.shape
        assert isinstance(batch, int)
        y = x.reshape([batch * length, -1]).sum(0) / batch + paddle.zeros([length, 1])
        return y, x[:, : length // 2], x[:, length - 1], batch + 1

    compiled = whole(f)
    for batch, length in [(2, 4), (3, 5), (4, 6), (7, 9), (5, 5), (2, 4)]:
        assert_same(compiled(x := tensor(batch, length, 3)), f(x))
    assert compiled.get_traced_count() == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * len(x),
        lambda x: [x.astype("int32") * x.shape[0], x.astype("float16") / x.shape[0], x.shape[0] - x],
        lambda x: [paddle.arange(n := x.shape[0]), paddle.full([2], n), paddle.eye(n), paddle.to_tensor([n, 1])],
        lambda x: [paddle.linspace(0, 1, n := x.shape[0]), x.clip(max=n), paddle.arange(0.0, n), x.tile([n, 1])],
        lambda x: x[1 - x.shape[0]] * (x.shape == [3, 2]) + x.size,
        lambda x: x + 1 if x.shape[0] % 2 == 0 else x - 1,
        lambda x: x * x[:4].shape[0],
        lambda x: x * x[1:].squeeze().ndim,
        lambda x: x * {3: 5.0}.get(x.shape[0], 1.0) * x.shape[0] ** -0.5 * np.sqrt(x.shape[0]),
        lambda x: paddle.stack([row * index for index, row in enumerate(x)]),
    ],
)
def test_assumptions_about_sizes_are_checked(f):
    compiled = whole(f, input_spec=[InputSpec([None, 2])])
    for batch in (6, 8, 3, 2, 1, 7, 6):
        assert_same(compiled(x := tensor(batch, 2)), f(x))


def test_an_abandoned_run_leaves_no_trace():
    def make():
        count, table = paddle.zeros([]), nn.Embedding(9, 2, sparse=True)

        def f(ids):
            count.add_(paddle.rand([]))
            return table(ids).sum() * len(ids), count + 0

        return f

    def run(wrap):
        paddle.seed(3)
        f = wrap(make())
        return [f(paddle.arange(n)) for n in (2, 3, 4, 5, 3)]

    assert_same(run(whole), run(lambda f: f))


def test_captures_are_bounded(monkeypatch):
    monkeypatch.setattr(static_function, "MAX_CAPTURES", 3)
    compiled = to_static(lambda x, k: x * k)
    assert [float(compiled(paddle.ones([]), k)) for k in range(6)] == list(range(6))
    assert compiled.get_traced_count() == 3 and "captured 3 times" in explain(compiled)


def through_a_view(x):
    y = x * 1
    row, flat = y[0], y.reshape([-1])
    y.T[1] = x.sum()
    row.scale_(2.0)
    return y, row, flat * 1


def into_the_argument(x):
    x[0] = x[1] * 2
    return x.exp()


def stopping_midway(x):
    y = x * 2
    z = y.sin()
    y.stop_gradient = True
    return z + y


@pytest.mark.parametrize("f", [through_a_view, into_the_argument, stopping_midway])
@pytest.mark.parametrize("grad", [False, True])
def test_writes_and_views(f, grad):
    def run(f):
        leaf = tensor(2, 3, grad=grad)
        results = flatten([f(x := leaf * 1), x])
        sum(y.sin().sum() for y in results).backward()
        return results, leaf.grad

    assert_same(run(whole(f)), run(f))


def test_a_view_whose_base_a_loop_writes():
    def f(x):
        base = paddle.zeros([2])
        view = base[0]
        while x < 9:
            x = x + view + 1
            base[0] = x
        return x

    assert float(to_static(f)(paddle.ones([]))) == float(f(paddle.ones([]))) == 11


def test_arguments_that_share_memory():
    def f(a, b):
        a[0] = 5
        return b * 1

    x = paddle.zeros([2, 2])
    assert to_static(f)(x, x[0]).tolist() == [5, 5]


def test_a_parameter_that_is_written_keeps_its_gradient():
    def run(wrap):
        weight = paddle.nn.Parameter(tensor(3))

        def f(x):
            weight.data.clip_(-0.2, 0.2)
            return (x * weight).sum()

        wrap(f)(tensor(3, seed=1)).backward()
        return weight, weight.grad

    assert_same(run(whole), run(lambda f: f))


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, gain):
        ctx.save_for_backward(x)
        return x**3 * gain

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensor()[0] * 100


@pytest.mark.parametrize("inside", [False, True])
def test_py_layers_and_hooks(inside):
    def f(x):
        y = x * 2
        y.register_hook(lambda grad: grad + 1)
        loss = Cube.apply(y, gain=0.5).sum()
        if inside:
            loss.backward()
        return loss

    def run(f):
        loss = f(x := tensor(3, grad=True))
        if not inside:
            loss.backward()
        return loss, x.grad

    assert_same(run(whole(f)), run(f))


def test_a_sparse_gradient_stays_sparse():
    table = whole(nn.Embedding(50, 2, sparse=True))
    table(paddle.to_tensor([3, 7])).sum().backward()
    assert table.weight.grad.rows() == [3, 7]


class Counting(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body, self.seen, self.calls = network().eval(), [], 0

    def forward(self, x):
        self.calls += 1
        self.seen.append(x)
        print("called")
        return self.body(x) * float(x.numpy().max())


def test_falling_back_keeps_side_effects_single_and_compiles_the_parts(capsys):
    net, x = to_static(Counting()), tensor(2, 4)
    for _ in range(6):
        assert_same(net(x), net.body(x) * float(x.max()))
    assert net.calls == len(net.seen) == capsys.readouterr().out.count("called") == 6
    assert all(item is x for item in net.seen)
    assert "x.numpy().max()" in explain(net) and "Sequential.forward): 1 program" in explain(net)


def test_python_randomness_is_not_baked_in():
    compiled = to_static(lambda x: x + np.random.rand())
    np.random.seed(0)
    found = [float(compiled(paddle.zeros([], "float64"))) for _ in range(3)]
    assert found == list(np.random.RandomState(0).rand(3))


def test_a_full_graph_error_points_at_the_line():
    with pytest.raises(CaptureError, match=r"test_to_static.py.*\n.*x.numpy\(\).max"):
        whole(Counting())(tensor(2, 4))


def test_a_full_graph_assigns_tensors_again_and_warns_of_other_effects():
    class Running(nn.Layer):
        def __init__(self):
            super().__init__()
            self.total = None

        def forward(self, x):
            self.total = x * 1 if self.total is None else self.total + x
            return self.total * 2

    net, x = whole(Running()), paddle.ones([])
    assert [float(net(x)) for _ in range(4)] == [2, 4, 6, 8]
    assert float(net.total) == 4 and net.forward.get_traced_count() == 2

    features = []
    compiled = whole(lambda x: features.append(x + 1))
    for _ in range(3):
        features.clear()
        compiled(x := x * 2)
        assert_same(features, [x + 1])
    assert compiled.get_traced_count() == 1

    calls = []
    compiled = whole(lambda x: calls.append(1) or x + 1)
    with pytest.warns(UserWarning, match="changes variable calls"):
        compiled(x)
    assert float(compiled(x)) == 9 and calls == [1]


OPTIMIZERS = {
    "sgd": lambda rate, p: paddle.optimizer.SGD(rate, p, weight_decay=0.1),
    "momentum": lambda rate, p: paddle.optimizer.Momentum(rate, 0.9, p, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
    "adamw": lambda rate, p: paddle.optimizer.AdamW(rate, parameters=p),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("clears", ["before", "after", "never"])
def test_a_training_step_is_one_program(name, clears):
    def run(wrap):
        net, rate = network(), paddle.optimizer.lr.StepDecay(0.1, 1, 0.7)
        optimizer = OPTIMIZERS[name](rate, net.parameters())

        @wrap
        def step(x, y):
            if clears == "before":
                optimizer.clear_grad()
            loss = F.cross_entropy(net(x), y)
            loss.backward()
            optimizer.step()
            if clears == "after":
                optimizer.clear_grad()
            return loss

        losses = []
        for index in range(5):
            losses.append(step(tensor(6, 4, seed=index), paddle.arange(6) % 3))
            rate.step()
            if index == 2:
                optimizer.set_state_dict(copy.deepcopy(optimizer.state_dict()))
        return step, losses + state(net)

    step, got = run(to_static)
    assert_same(got, run(lambda f: f)[1])
    assert not step.reasons and step.get_traced_count() <= 3


def test_a_training_step_with_sparse_gradients():
    def run(wrap):
        paddle.seed(0)
        table = nn.Embedding(9, 2, sparse=True)
        optimizer = paddle.optimizer.Adam(0.1, parameters=table.parameters(), lazy_mode=True)

        @wrap
        def step(ids):
            table(ids).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()

        for ids in ([1, 2], [3, 3], [1, 4]):
            step(paddle.to_tensor(ids))
        return state(table)

    assert_same(run(whole), run(lambda f: f))


def test_fit_compiles_its_step_and_gives_the_eager_result():
    def run(enabled):
        net = network()
        model = paddle.Model(net)
        model.prepare(paddle.optimizer.Adam(0.01, parameters=net.parameters()), nn.CrossEntropyLoss())
        paddle.jit.enable_to_static(enabled)
        try:
            model.fit(
                paddle.io.TensorDataset([tensor(43, 4), paddle.arange(43) % 3]), None, 8, 4, shuffle=False, verbose=0
            )
        finally:
            paddle.jit.enable_to_static(True)
        return model._compiled_step.get_traced_count(), state(net)

    (count, got), (eager_count, expected) = run(True), run(False)
    assert_same(got, expected)
    assert (count, eager_count) == (2, 0)


def test_control_flow_in_a_training_step():
    def run(wrap):
        net = network()
        optimizer = paddle.optimizer.SGD(0.1, net.parameters())

        @wrap
        def step(x):
            y = net(x)
            if x.sum() > 0:
                y = y * x.shape[0]
            for index in range(x.shape[0]):
                y = y + y[index].tanh() / 4
            (loss := y.square().mean()).backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        return [step(tensor(3 + seed, 4, seed=seed) / 8) for seed in range(4)] + state(net)

    assert_same(run(whole), run(lambda f: f))


def test_marked_functions_keep_their_control_flow():
    @paddle.jit.marker.unified
    def absolute(x):
        return x if x > 0 else -x

    with pytest.raises(CaptureError, match="x if x > 0"):
        whole(lambda x: absolute(x))(tensor())


def test_verbosity(capsys):
    paddle.jit.set_verbosity(1, also_to_stdout=True)
    try:
        to_static(lambda x: x + 1)(tensor(2, 3))
    finally:
        paddle.jit.set_verbosity(0)
    assert "captured for [[2, 3]]" in capsys.readouterr().out


def test_copies_have_their_own_parameters_and_rollback_restores():
    net, x = whole(network().eval()), tensor(2, 4)
    before = net(x)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        twin[4].bias.set_value(np.ones(3, "float32"))
        assert_same([twin(x), net(x)], [before + 1, before])
    net.forward.rollback()
    assert not isinstance(net.forward, paddle.jit.StaticFunction)


def test_programs_can_be_inspected_and_run():
    net = whole(nn.Linear(4, 3), input_spec=[InputSpec([None, 4], name="features")])
    assert [var.name for var in net.forward.inputs] == ["features"] and net.forward.outputs[0].shape == [-1, 3]
    concrete, x = capture(lambda x: net(x).reshape([x.shape[0], 1, 3]), [InputSpec([None, 4])]), tensor(5, 4)
    assert [p.name for p in concrete.parameters] == [p.name for p in net.parameters()]
    (got,) = paddle.static.Executor().run(concrete.main_program, {"x": x}, concrete.outputs)
    np.testing.assert_allclose(got[:, 0], net(x).numpy(), rtol=1e-6)


def test_a_negative_zero_is_another_argument_than_zero():
    inverse = paddle.jit.to_static(lambda x, factor: 1 / (x * factor), full_graph=True)
    assert [inverse(paddle.ones([1]), zero).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]
