import contextlib
import tracemalloc

import numpy as np
import pytest

import paddle
from paddle import nn, static
from paddle.incubate.optimizer import GradientMergeOptimizer, LookAhead, ModelAverage, RecomputeOptimizer
from paddle.optimizer import SGD, Adam, AdamW, Momentum, Optimizer, lr
from paddle.regularizer import L1Decay, L2Decay
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.cpu.schedule import Schedule

BATCHES = np.random.default_rng(0).standard_normal((7, 5, 3)).astype("float32")
run = static.Executor().run


@contextlib.contextmanager
def building():
    main, startup = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main, startup):
            yield main, startup
    finally:
        paddle.disable_static()


@pytest.fixture(autouse=True)
def scope():
    with static.scope_guard(scope := static.Scope()):
        yield scope


@pytest.fixture
def programs():
    with building() as pair:
        yield pair


def types(ops):
    return [op.type for op in ops]


def chain(block, adds=0, dropout=False, rate=1.0):
    """A product, some additions and a mean, as operators by name. Gives the weight, each step's result and the loss."""

    def step(type, name, attrs=None, shape=(5, 8), **inputs):
        out = block.create_var(dtype="float32", shape=shape, lod_level=0, name=name)
        block.append_op(type=type, inputs=inputs, outputs={"Out": out}, attrs=attrs)
        return out

    weight = block.create_parameter(dtype="float32", shape=[5, 10], name="w", optimize_attr={"learning_rate": rate})
    y = block.create_var(dtype="float32", shape=[10, 8], name="y")
    hidden = [last := step("mul", "h0", {"x_num_col_dims": 1}, X=weight, Y=y)]
    if dropout:
        last = step("dropout", "dropped", {"dropout_prob": 0.5}, X=last)
    for index in range(1, adds + 1):
        bias = block.create_parameter(dtype="float32", shape=[5, 8], name=f"b{index}")
        hidden.append(last := step("elementwise_add", f"h{index}", X=last, Y=bias))
    return weight, hidden, step("mean", "loss", shape=[1], X=last)


@pytest.mark.parametrize(("rate", "expected"), [(1.1, ["scale", "sgd"]), (1.0, ["sgd"])])
def test_a_parameter_gets_one_operator(programs, rate, expected):
    startup = static.Program()
    ops, pairs = SGD(0.01).minimize(chain(programs[0].global_block(), rate=rate)[2], startup)
    assert types(ops) == expected
    assert [(param.name, grad.name) for param, grad in pairs] == [("w", "w@GRAD")]
    assert {op.attr("op_role") for op in ops} == {2}
    assert (types(startup.global_block().ops), programs[1].global_block().ops) == (["fill_constant"], [])


@pytest.mark.parametrize(
    ("make", "type", "first_values", "attrs"),
    [
        (lambda: Momentum(0.01, 0.2), "momentum", {"velocity": 0}, {"mu": 0.2, "use_nesterov": False}),
        (lambda: Momentum(0.01, 0.2, use_nesterov=True), "momentum", {"velocity": 0}, {"use_nesterov": True}),
        (lambda: Adam(0.01), "adam", {"moment1": 0, "moment2": 0, "beta1_pow_acc": 0.9, "beta2_pow_acc": 0.999}, {}),
    ],
)
def test_accumulators_and_their_startup(programs, make, type, first_values, attrs):
    optimizer, pairs = make(), static.append_backward(chain(programs[0].global_block(), rate=1.1)[2])
    assert len(optimizer._accumulators) == 0
    scale, update = optimizer.apply_gradients(pairs)
    assert types([scale, update]) == ["scale", type]
    assert {kind: list(table) for kind, table in optimizer._accumulators.items()} == {k: ["w"] for k in first_values}
    assert {name: update.attr(name) for name in attrs} == attrs
    assert [update.input(slot) for slot in ("Param", "Grad", "LearningRate")] == [
        ["w"],
        ["w@GRAD"],
        scale.output("Out"),
    ]
    kind = next(iter(first_values))
    assert (
        update.input(kind.title()) == update.output(f"{kind.title()}Out") == [optimizer._accumulators[kind]["w"].name]
    )
    startup = programs[1].global_block().ops
    assert set(types(startup)) == {"fill_constant"}
    assert [op.attr("value") for op in startup] == pytest.approx([0.01, *first_values.values()])


def network():
    def attr(shape, **settings):
        values = np.random.default_rng(sum(shape)).standard_normal(shape)
        return paddle.ParamAttr(initializer=nn.initializer.Assign(values), **settings)

    first = nn.Linear(3, 4, attr((3, 4), learning_rate=0.5), attr((4,), regularizer=L1Decay(0.05), need_clip=False))
    return nn.Sequential(first, nn.Tanh(), nn.Linear(4, 2, attr((4, 2)), attr((2,), trainable=False)))


def trainer(mode, make):
    """An optimizer for a new network, and a function that trains on a batch and gives the loss."""
    if mode != "static":
        optimizer = make((net := network()).parameters())

    def eager_step(batch):
        (loss := net(paddle.to_tensor(batch)).square().mean()).backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    if mode == "eager":
        return optimizer, eager_step
    with building() as (main, startup):
        if mode == "static":
            net, optimizer = network(), make(None)
        loss = net(static.data("x", [None, 3])).square().mean()
        optimizer.minimize(loss)
    run(startup)
    return optimizer, lambda batch: run(main, {"x": batch}, [loss])[0].item()


CLIPS = nn.ClipGradByGlobalNorm(0.5, auto_skip_clip=True), nn.ClipGradByNorm(0.2), nn.ClipGradByValue(0.1)
KINDS = [getattr(paddle.optimizer, name) for name in paddle.optimizer.__all__ if name not in ("Optimizer", "LBFGS")]
OPTIONS = [
    *((kind, {}) for kind in KINDS),
    *((Momentum, {"grad_clip": clip, "weight_decay": L2Decay(0.1)}) for clip in CLIPS),
    (AdamW, {"lr_ratio": lambda param: 1 / param.ndim, "amsgrad": True, "weight_decay": 0.5}),
    (lambda rate, parameters: LookAhead(Adam(rate, parameters=parameters), 0.3, 2), {}),
]


@pytest.mark.parametrize(("kind", "options"), OPTIONS)
def test_programs_train_as_eager_code_does(kind, options):
    def losses(mode):
        schedule = lr.ExponentialDecay(0.05, 0.8)
        step = trainer(mode, lambda parameters: kind(schedule, parameters=parameters, **options))[1]
        return [(step(batch), schedule.step())[0] for batch in BATCHES]

    expected = losses("eager")
    for mode in ("static", "bound"):
        np.testing.assert_allclose(losses(mode), expected, rtol=1e-5)


@pytest.mark.parametrize("mode", ["static", "bound"])
def test_set_lr_reaches_a_program(mode):
    optimizer, step = trainer(mode, lambda parameters: SGD(0.1, parameters))
    assert step(BATCHES[0]) > step(BATCHES[0])
    optimizer.set_lr(0)
    assert (step(BATCHES[0]), optimizer.get_lr()) == (step(BATCHES[0]), 0)


def test_set_lr_writes_into_a_rate_that_is_a_variable():
    optimizer, step = trainer("static", lambda _: SGD(static.create_global_var([1], 0.5, "float32", True)))
    assert optimizer.get_lr() == 0.5
    optimizer.set_lr(0)
    assert step(BATCHES[0]) == step(BATCHES[0])
    with pytest.raises(RuntimeError, match="cannot follow a scheduler"):
        optimizer.set_lr_scheduler(lr.StepDecay(0.1, 1))


def test_a_constant_rate_can_be_set_through_the_scope(scope):
    optimizer, step = trainer("static", lambda parameters: SGD(0.1))
    (rate,) = optimizer._rate_variables.values()
    scope.find_var(rate.name).get_tensor().set(np.float32(0))
    assert step(BATCHES[0]) == step(BATCHES[0])


@pytest.mark.parametrize("mode", ["static", "bound"])
def test_saved_state_goes_into_the_accumulators_that_a_program_uses(mode):
    def losses(mode):
        optimizer, step = trainer(mode, lambda parameters: Adam(0.1, parameters=parameters))
        found, saved = [step(BATCHES[0])], {key: item.numpy() for key, item in optimizer.state_dict().items()}
        for state in (optimizer.state_dict(), saved, {}):
            optimizer.set_state_dict(state)
            found += map(step, BATCHES[:3])
        return found

    np.testing.assert_allclose(losses(mode), losses("eager"), rtol=1e-5)


def test_state_needs_the_startup_program(programs):
    (optimizer := Adam()).minimize(chain(programs[0].global_block())[2])
    with pytest.raises(RuntimeError, match=r"w_moment1_\d+ is not initialized"):
        optimizer.state_dict()


@pytest.mark.parametrize("stored", [True, False])
def test_variables_for_hyperparameters(stored):
    def make(parameters):
        variable = static.create_global_var if stored else paddle.full
        return Adam(*(variable([1], x, "float32", **({"persistable": True} if stored else {})) for x in (0.1, 0.5)))

    steps = trainer("static", make)[1], trainer("eager", lambda parameters: Adam(0.1, 0.5, parameters=parameters))[1]
    np.testing.assert_allclose(*([step(batch) for batch in BATCHES] for step in steps), rtol=1e-5)


def test_a_subclass_appends_operators_by_name():
    class Plain(Optimizer):
        def _append_optimize_op(self, block, pair):
            inputs = {"Param": pair[0], "Grad": pair[1], "LearningRate": self._create_param_lr(pair)}
            block.append_op(type="sgd", inputs=inputs, outputs={"ParamOut": pair[0]})

    steps = trainer("static", lambda _: Plain(0.1))[1], trainer("eager", lambda parameters: SGD(0.1, parameters))[1]
    np.testing.assert_allclose(*([step(batch) for batch in BATCHES] for step in steps), rtol=1e-5)


def test_state_is_float32_and_laid_out_like_its_parameter(programs, scope):
    weight = static.create_parameter([2, 3], "float16", default_initializer=nn.initializer.Constant(1))
    weight._take_layout((1, 0))
    (optimizer := Momentum(1e-4, 0, multi_precision=True)).minimize(weight.sum())
    run(programs[1])
    for _ in range(10):  # each step is too small for float16
        run(programs[0])
    np.testing.assert_allclose(weight.get_value().numpy(), 0.999, atol=3e-4)
    velocity = optimizer.state_dict()[optimizer._accumulators["velocity"][weight.name].name]
    assert velocity._data.strides == (4, 8)


@pytest.mark.parametrize("kind", [SGD, paddle.optimizer.Adagrad, lambda *a, **k: Adam(*a, **k, lazy_mode=True)])
def test_a_sparse_step_costs_only_its_rows(kind):
    tables = [nn.Embedding(100_000, 8, sparse=True, weight_attr=nn.initializer.Constant(1)) for _ in range(2)]
    eager, recorded = (kind(0.1, parameters=table.parameters(), grad_clip=CLIPS[0]) for table in tables)
    with building() as (main, _):
        ids = static.data("ids", [None], "int64")
        recorded.minimize((tables[1](ids) * tables[1](ids + 1)).sum())
    for batch in np.array([[7, 3, 7, 4], [9, 7, 10, 9]]):
        (tables[0](paddle.to_tensor(batch)) * tables[0](paddle.to_tensor(batch + 1))).sum().backward()
        eager.step()
        eager.clear_grad()
        ALLOCATOR.release()
        reserved = ALLOCATOR.reserved
        tracemalloc.start()
        run(main, {"ids": batch})
        peak = tracemalloc.get_traced_memory()[1] + ALLOCATOR.reserved - reserved
        tracemalloc.stop()
    assert peak < 1e6
    np.testing.assert_allclose(tables[1].weight.numpy(), tables[0].weight.numpy(), rtol=1e-6)


def test_model_average_adds_itself_to_a_program(programs):
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0))
    SGD(1.0).minimize(-weight.sum())
    average = ModelAverage(1.0)
    for program in (programs[1], *[programs[0]] * 4):
        run(program)
    with average.apply():
        assert weight.get_value().numpy() == 2.5
    assert weight.get_value().numpy() == 4


ADD, ADD_GRAD = "elementwise_add", "elementwise_add_grad"


@pytest.mark.parametrize(
    ("checkpoints", "middle"),
    [
        ([], [ADD_GRAD, ADD_GRAD]),
        (["h0", "h1"], [ADD_GRAD, ADD_GRAD]),
        (["h1"], [ADD_GRAD, "mul", ADD_GRAD]),
        (["h0", "h2"], [ADD, ADD_GRAD, ADD_GRAD]),
        (["h2", "h0"], [ADD, ADD_GRAD, ADD_GRAD]),
        (["w", "h2"], ["mul", ADD, ADD_GRAD, ADD_GRAD]),
    ],
)
@pytest.mark.parametrize("by_name", [True, False])
def test_what_is_replayed(programs, checkpoints, middle, by_name):
    block, optimizer = programs[0].global_block(), RecomputeOptimizer(SGD(1.0))
    loss = chain(block, adds=2)[2]
    optimizer._set_checkpoints(checkpoints if by_name else list(map(block.var, checkpoints)))
    optimizer.minimize(loss)
    assert types(block.ops) == [
        "mul",
        ADD,
        ADD,
        "mean",
        "fill_constant",
        "mean_grad",
        *middle,
        "mul_grad",
        *["sgd"] * 3,
    ]


def test_dropout_replays_identically(programs, scope):
    block, optimizer = programs[0].global_block(), RecomputeOptimizer(SGD(0.0))
    _, hidden, loss = chain(block, adds=2, dropout=True)
    optimizer._set_checkpoints([hidden[1]])
    optimizer.apply_optimize(loss, None, optimizer.backward(loss))
    assert types(block.ops) == [
        "mul", "seed", "dropout", ADD, ADD, "mean", "fill_constant", "mean_grad", ADD_GRAD, "mul", "dropout", ADD_GRAD,
        "dropout_grad", "mul_grad", "sgd", "sgd", "sgd",
    ]  # fmt: skip
    run(programs[1])
    for param in block.all_parameters():
        scope.var(param.name).get_tensor().set(np.ones(param.shape, "float32"))
    fetch = ["dropped", "dropped.subprog_0"]
    first, second = (run(programs[0], {"y": np.ones((10, 8), "float32")}, fetch) for _ in range(2))
    np.testing.assert_array_equal(*first)
    np.testing.assert_array_equal(*second)
    assert (first[0] != second[0]).any()


def test_wrappers_refuse_misuse(programs):
    optimizer, loss = RecomputeOptimizer(SGD(1.0)), chain(programs[0].global_block())[2]
    with pytest.raises(NotImplementedError, match="not supported"):
        optimizer.load({})
    with pytest.raises(ValueError, match="_set_checkpoints"):
        optimizer.minimize(loss)
    with pytest.raises(TypeError, match="list of variables"):
        optimizer._set_checkpoints("h0")
    optimizer._set_checkpoints(["absent"])
    with pytest.raises(ValueError, match="no variable absent"):
        optimizer.minimize(loss)
    with pytest.raises(ValueError, match="k_steps"):
        GradientMergeOptimizer(SGD(1.0), k_steps=0)
    paddle.disable_static()
    with pytest.raises(RuntimeError, match="enable_static"):
        RecomputeOptimizer(optimizer)


def deep_model(layer, depth, width, every):
    """Trains `depth` residual layers, with a checkpoint after `every` so many."""
    paddle.seed(0)
    with building() as (main, startup):
        hidden = [static.data("x", [None, width])]
        for _ in range(depth):
            hidden.append(hidden[-1] + layer()(hidden[-1]))
        optimizer, loss = RecomputeOptimizer(SGD(0.01)), hidden[-1].square().mean()
        optimizer._set_checkpoints(hidden[::every] if every else [])
        optimizer.minimize(loss)
    run(startup)
    return lambda batch: run(main, {"x": batch}, [loss, *(var for var in main.list_vars() if var.persistable)])


class InPlaceTanh(nn.Layer):
    def forward(self, x):
        return x.tanh_()


def test_recompute_changes_no_result():
    def layer():
        return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(0.3), InPlaceTanh())

    plain, replayed = ([*map(deep_model(layer, 4, 3, every), BATCHES[:3])][-1] for every in (None, 2))
    for expected, found in zip(plain, replayed, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_recompute_lowers_the_memory_of_a_deep_model(monkeypatch):
    def planned(every):
        step, sizes = deep_model(lambda: nn.Sequential(nn.Linear(16, 16), nn.Tanh()), 25, 16, every), []
        monkeypatch.setattr(Schedule, "_plan_arena", lambda self, *a: (plan(self, *a), sizes.append(self.arena_size)))
        step(np.ones((8192, 16), "float32"))
        return max(sizes)

    plan = Schedule._plan_arena
    assert 0 < planned(5) < planned(None) / 2


def test_gradient_merge_operators(programs):
    main = programs[0]
    GradientMergeOptimizer(SGD(1.0), k_steps=4).minimize(chain(main.global_block(), adds=1)[2])
    assert types(main.block(0).ops) == [
        "mul", ADD, "mean", "fill_constant", "mean_grad", ADD_GRAD, "mul_grad",
        "increment", "elementwise_mod", "equal", ADD, ADD, "conditional_block",
    ]  # fmt: skip
    assert types(main.block(1).ops) == ["scale", "scale", "sgd", "sgd", "fill_constant", "fill_constant"]


@pytest.mark.parametrize("mode", ["static", "bound"])
def test_merged_steps_are_one_step_on_all_their_batches(mode):
    def make(parameters):
        with contextlib.nullcontext() if parameters is None else building():
            return GradientMergeOptimizer(Momentum(lr.StepDecay(0.1, 1), parameters=parameters), 3)

    merged, whole = trainer(mode, make)[1], trainer("eager", lambda parameters: Momentum(0.1, 0.9, parameters))[1]
    for batches in (BATCHES[:3], BATCHES[3:6], BATCHES[:3]):
        assert np.mean([merged(batch) for batch in batches]) == pytest.approx(whole(np.concatenate(batches)), 1e-5)


def test_gradient_merge_can_sum(programs):
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0))
    GradientMergeOptimizer(SGD(1.0), 3, avg=False).minimize(weight.sum())
    run(programs[1])
    assert [run(programs[0], fetch_list=[weight])[0].item() for _ in range(6)] == [0, 0, -3, -3, -3, -6]
