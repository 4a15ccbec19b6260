import copy
import tracemalloc

import numpy as np
import pytest
import update_references as reference

import paddle
from paddle import nn
from paddle.optimizer import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Lamb, Momentum, Optimizer, RMSProp, lr
from paddle.regularizer import L1Decay, L2Decay
from yuloh.core.parameter import Parameter
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tensor import wrap
from yuloh.ops import updates

START = np.random.default_rng(0).standard_normal((4, 3))
ZERO, POWERS = np.zeros_like(START), (np.array([0.9]), np.array([0.999]))


def parameter(values=(1.0, -2.0), grad=None, dtype=None, **attributes):
    param = Parameter(paddle.to_tensor(values, dtype))
    vars(param).update(attributes)
    if grad is not None:
        param.grad = paddle.to_tensor(grad, param.dtype)
    return param


def sparse(rows, values, height):
    return SelectedRows(paddle.to_tensor(rows, "int64"), paddle.to_tensor(values), height)


def assert_close(tensor, expected, rtol=1e-5):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=rtol, atol=1e-7)


# An optimizer and its options; then its rule's initial accumulators, and its other arguments.
RULES = [
    (SGD, {"weight_decay": 0.1}, [], [0.1]),
    (Momentum, {}, [ZERO], [0.9]),
    (Momentum, {"use_nesterov": True, "rescale_grad": 0.5, "weight_decay": 0.1}, [ZERO], [0.9, 0.1, 0.5, True]),
    (Adam, {}, [ZERO, ZERO, *POWERS], [0.9, 0.999, 1e-8]),
    (AdamW, {"epsilon": 0.1}, [ZERO, ZERO, *POWERS], [0.9, 0.999, 0.1]),
    (Lamb, {}, [ZERO, ZERO, *POWERS], [0.9, 0.999, 1e-6, 0.01]),
    (Adamax, {}, [ZERO, ZERO, POWERS[0]], [0.9, 0.999, 1e-8]),
    (Adagrad, {"initial_accumulator_value": 0.5}, [ZERO + 0.5], [1e-6]),
    (RMSProp, {"momentum": 0.5, "centered": True}, [ZERO] * 3, [0.95, 1e-6, 0.5, True]),
    (Adadelta, {}, [ZERO] * 2, [0.95, 1e-6]),
]
KINDS = list(dict.fromkeys(rule[0] for rule in RULES))


@pytest.mark.parametrize(("kind", "options", "state", "rest"), RULES)
def test_trajectory(kind, options, state, rest):
    param, expected, schedule = parameter(START), START, lr.ExponentialDecay(0.1, 0.5)
    optimizer = kind(schedule, parameters=[param], **options)
    for step in range(5):
        (param * param * param).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        rule = getattr(reference, kind.__name__.lower())
        expected, *state = rule(expected, 3 * expected**2, 0.1 * 0.5**step, *state, *rest)
    assert_close(param, expected, 1e-9)
    assert param.is_leaf


def test_amsgrad_with_tensors_for_hyperparameters():
    param, expected, state = parameter(START), START, [ZERO, ZERO, np.array([0.5]), np.array([0.25]), ZERO]
    beta1, beta2, epsilon = paddle.to_tensor(0.5), paddle.to_tensor([0.25]), paddle.to_tensor(0.125)
    optimizer = Adam(0.1, beta1, beta2, epsilon, [param], amsgrad=True)
    for size in (4, 1, 0.1):
        param.grad = paddle.to_tensor(START * size)
        optimizer.step()
        expected, *state = reference.adam(expected, START * size, 0.1, *state[:4], 0.5, 0.25, 0.125, state[4])
    assert_close(param, expected, 1e-9)


def test_a_parameters_own_rate_and_regularizer_come_first():
    plain, own = parameter(grad=[0, 0]), parameter(grad=[0, 0], regularizer=L1Decay(1.0))
    exempt = parameter(grad=[1, 1], regularizer=L2Decay(0.0), optimize_attr={"learning_rate": 3.0})
    frozen = parameter(grad=[1, 1])
    frozen.stop_gradient = True
    SGD(0.1, [plain, own, exempt, frozen, parameter()], weight_decay=0.5).step()
    for param, expected in [(plain, [0.95, -1.9]), (own, [0.9, -1.9]), (exempt, [0.7, -2.3]), (frozen, [1, -2])]:
        assert_close(param, expected)


@pytest.mark.parametrize("run", [Optimizer.step, lambda optimizer: optimizer.minimize(paddle.to_tensor(0.0))])
def test_groups(run):
    first, second = parameter([1.0], [1]), parameter([1.0], [1])
    groups = [{"params": first, "learning_rate": 0.5, "weight_decay": 1.0, "momentum": 0.0}, {"params": [second]}]
    optimizer = Momentum(0.1, parameters=groups)
    run(optimizer)
    run(optimizer)
    assert_close(first, [0.9 - 0.05 * 1.9])
    assert_close(second, [0.9 - 0.1 * 1.9])


def test_regularizing_apart_from_a_step():
    a, b = parameter(grad=[1, 1]), parameter()
    (_, grad), (_, absent) = SGD(0.1, [a, b]).append_regularization_ops([(a, a.grad), (b, None)], L2Decay(0.5))
    assert (grad.tolist(), grad.stop_gradient, absent) == ([1.5, 0], True, None)


def test_a_group_replaces_a_parameters_own_settings():
    param = parameter([1.0], [1], regularizer=L2Decay(1.0), optimize_attr={"learning_rate": 3.0})
    SGD(0.1, [{"params": [param]}]).step()
    assert_close(param, [0.9])


def test_adamw_chooses_what_decays():
    usual, spared, slow, grouped = params = [parameter([1.0], [0]) for _ in range(4)]
    AdamW(
        0.1,
        parameters=[{"params": params[:3]}, {"params": [grouped], "weight_decay": 2.0}],
        weight_decay=1.0,
        apply_decay_param_fun=lambda name: name != spared.name,
        lr_ratio=lambda param: 0.5 if param is slow else 1.0,
    ).step()
    assert [param.item() for param in (usual, spared, slow, grouped)] == pytest.approx([0.9, 1, 0.95, 0.8])


def test_momentum_carries_an_unused_parameter_unless_its_gradient_is_dropped():
    param = parameter([0.0], [1])
    optimizer = Momentum(1.0, 0.5, [param])
    for set_to_zero, expected in [(True, -1), (False, -1.5), (False, -1.5)]:
        optimizer.step()
        optimizer.clear_grad(set_to_zero)
        assert param.item() == expected


def test_minimize_takes_a_choice_of_parameters():
    a, b = parameter([1.0], [1]), paddle.to_tensor([1.0], stop_gradient=False)
    b.backward()
    _, pairs = SGD(0.5, [a, b]).minimize(b, no_grad_set={a})
    assert (a.item(), b.item(), len(pairs)) == (1, 0.5, 1)


def test_setting_the_rate():
    optimizer = SGD(0.1, [parameter()])
    optimizer.set_lr(0.5)
    assert optimizer.get_lr() == 0.5
    optimizer.set_lr_scheduler(lr.StepDecay(0.25, 2))
    assert optimizer.get_lr() == 0.25
    with pytest.raises(RuntimeError, match="LRScheduler"):
        optimizer.set_lr(0.5)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda p: SGD(0.1), AttributeError, "parameters"),
        (lambda p: SGD(0.1, p), TypeError, "single"),
        (lambda p: SGD(0.1, [1.0]), TypeError, "tensors"),
        (lambda p: SGD("fast", [p]), TypeError, "learning_rate"),
        (lambda p: SGD(0.1, [p], grad_clip=1.0), TypeError, "grad_clip"),
        (lambda p: SGD(0.1, [{"params": p}, {"params": p}]), ValueError, "more than one"),
        (lambda p: Adam(beta1=1.0, parameters=[p]), ValueError, "beta1"),
        (lambda p: Adam(parameters=[{"params": p, "epsilon": -1}]), ValueError, "epsilon"),
        (lambda p: AdamW(parameters=[p], weight_decay=L2Decay(0.1)), TypeError, "weight_decay"),
        (lambda p: Adam(parameters=[p, parameter(grad=[1, 1], _name=p.name)]).step(), ValueError, "named"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make(parameter(grad=[1, 1]))


def test_accumulators_share_the_parameters_layout():
    param = Parameter(wrap(np.ones((2, 3, 4), "float32").transpose(2, 0, 1)))
    param.sum().backward()
    optimizer = Momentum(parameters=[param])
    optimizer.step()
    optimizer.set_state_dict({key: item.numpy() for key, item in optimizer.state_dict().items()})
    assert optimizer._get_accumulator("velocity", param)._data.strides == param._data.strides


def test_master_weights_collect_steps_that_half_precision_would_lose():
    def train(steps, state=None, **options):
        param = parameter([1.0], [1], "float16")
        optimizer = Adam(1e-4, parameters=[param], **options)
        optimizer.set_state_dict(state or {})
        for _ in range(steps):
            optimizer.step()
        return param, optimizer.state_dict()

    assert train(20)[0].item() == 1
    param, state = train(10, multi_precision=True)
    assert state[f"{param.name}_fp32_master_0_moment1_0"].dtype == paddle.float32
    param, state = train(10, state, multi_precision=True)
    assert_close(state["master_weights"][param.name], [0.998])
    assert param.item() == np.float16(0.998)


def test_a_subclass_written_for_paddle():
    class SignDescent(Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("total", param, fill_value=0.5)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            total = self._get_accumulator("total", param).add_(grad)
            param.subtract_(self._create_param_lr(param_and_grad) * total.sign())

    param = parameter(grad=[-2, 1])
    optimizer = SignDescent(0.25, [param], weight_decay=1.0)
    optimizer.step()
    assert_close(param, [1.25, -1.75])
    assert_close(optimizer.state_dict()[f"{param.name}_total_0"], [-0.5, -0.5])
    assert optimizer.get_opti_var_name_list() == [f"{param.name}_total_0"]


def test_a_subclass_may_wrap_a_builtin_rule():
    class Doubling(SGD):
        def _append_optimize_op(self, block, param_and_grad):
            super()._append_optimize_op(block, (param_and_grad[0], 2 * param_and_grad[1]))

    Doubling(0.1, [param := parameter([1.0], [1])], weight_decay=0.5).step()
    assert_close(param, [0.7])


CLIPS = [None, nn.ClipGradByValue(0.5), nn.ClipGradByValue(1, 0.5), nn.ClipGradByNorm(1), nn.ClipGradByGlobalNorm(1)]


@pytest.mark.parametrize(("kind", "clip"), [(kind, None) for kind in KINDS] + [(Adagrad, clip) for clip in CLIPS])
def test_a_sparse_gradient_acts_as_its_dense_form(kind, clip):
    params = parameter(START), parameter(START)
    optimizers = [kind(0.1, parameters=[param], grad_clip=clip) for param in params]
    for rows in ([3, 0, 3, 1], [2], []):
        params[0].grad = sparse(rows, START[: len(rows)], 4)
        params[1].grad = params[0].grad + 0
        for optimizer in optimizers:
            optimizer.step()
    assert_close(params[0], params[1].numpy(), 1e-12)


@pytest.mark.parametrize(("kind", "rule"), [(Adam, reference.adam), (AdamW, reference.adamw)])
def test_lazy_mode_leaves_other_rows_alone(kind, rule):
    param, (expected, m, v), powers = parameter(START), np.array([START, ZERO, ZERO]), POWERS
    optimizer = kind(0.1, parameters=[param], lazy_mode=True)
    for listed in ([3, 0, 3, 1], [2, 0]):
        param.grad = sparse(listed, START[: len(listed)], 4)
        rows, grad = np.unique(listed), param.grad.numpy()
        optimizer.step()
        new = rule(expected[rows], grad[rows], 0.1, m[rows], v[rows], *powers, 0.9, 0.999, 1e-8)
        expected[rows], m[rows], v[rows], *powers = new
    assert_close(param, expected, 1e-9)


@pytest.mark.parametrize("clip", [None, nn.ClipGradByValue(0.5), nn.ClipGradByGlobalNorm(1)])
def test_lazy_mode_costs_only_the_rows_touched(clip):
    table = parameter(np.ones((200_000, 8), "float32"))
    optimizer = Adam(parameters=[table], lazy_mode=True, amsgrad=True, grad_clip=clip)

    def step(distinct):
        table.grad = sparse(np.arange(64) % distinct, np.ones((64, 8), "float32"), len(table))
        optimizer.step()

    step(33)
    plans = len(updates.adam.operator.plans)
    tracemalloc.start()
    for distinct in range(34, 65, 6):
        step(distinct)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < table.size
    assert len(updates.adam.operator.plans) == plans


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(3.5), [[3, -3.5], [3.5, 0]]),
        (nn.ClipGradByNorm(10), [[3, -4], [10, 0]]),
        (nn.ClipGradByGlobalNorm(6.5), [[1.5, -2], [6, 0]]),
        (nn.ClipGradByGlobalNorm(6.5, auto_skip_clip=True), [[1.5, -2], [6, 0]]),
        (nn.ClipGradByGlobalNorm(20), [[3, -4], [12, 0]]),
    ],
)
def test_clipping(clip, expected):
    params = [parameter(grad=[3, -4]), parameter(grad=[12, 0], dtype="float16")]
    params += [parameter(grad=[99, 99], need_clip=False), parameter()]
    clipped = clip([(param, param.grad) for param in params])
    assert [grad.tolist() for _, grad in clipped] == [*expected, [99, 99]]
    assert [grad.dtype for _, grad in clipped] == [param.dtype for param in params[:3]]
    assert params[1].grad.tolist() == [12, 0]


def network(*widths):
    return nn.Sequential(*map(nn.Linear, widths, widths[1:]))


def train(model, optimizer, steps=2):
    for _ in range(steps):
        model(paddle.to_tensor([[1.0, -2.0]])).tanh().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return optimizer.state_dict()


def test_state_has_paddles_keys_and_values():
    param = parameter([[1.0]], [[2]], _name="linear_4.w_0")
    optimizer = Adam(lr.StepDecay(0.1, 2), parameters=[param])
    optimizer.step()
    state = optimizer.state_dict()
    assert state.pop("LR_Scheduler") == {"last_epoch": 0, "last_lr": 0.1}
    assert {key: item.tolist() for key, item in state.items()} == {  # from Paddle 3.3.1
        "linear_4.w_0_moment1_0": [[0.20000004768371582]],
        "linear_4.w_0_moment2_0": [[0.003999948501586914]],
        "linear_4.w_0_beta1_pow_acc_0": [0.809999942779541],
        "linear_4.w_0_beta2_pow_acc_0": [0.9980010390281677],
    }


@pytest.mark.parametrize(
    ("kind", "rebuild"), [(kind, lambda model: network(2, 2, 2, 1)) for kind in KINDS] + [(Adam, copy.deepcopy)]
)
def test_resuming_on_a_rebuilt_model(kind, rebuild):
    old = network(2, 2, 2, 1)
    new = rebuild(old)
    first, second = (kind(lr.ExponentialDecay(0.1, 0.5), parameters=model.parameters()) for model in (old, new))
    first._learning_rate.step()
    second.set_state_dict(dict(reversed(train(old, first).items())))
    new.set_state_dict(old.state_dict())
    train(old, first), train(new, second)
    for a, b in zip(old.parameters(), new.parameters(), strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy())


def test_names_that_overlap_by_chance_are_matched_by_order():
    saved = {f"linear_{n}.w_0_velocity_0": np.full(2, n, "float32") for n in (9, 10)}
    optimizer = Momentum(parameters=[parameter(_name=f"linear_{n}.w_0") for n in (10, 11)])
    optimizer.set_state_dict(saved)
    loaded = {key: item.tolist() for key, item in optimizer.state_dict().items()}
    assert loaded == {"linear_10.w_0_velocity_0": [9, 9], "linear_11.w_0_velocity_0": [10, 10]}


def test_state_with_gaps_is_matched_where_only_one_way_fits():
    old, new = network(2, 3, 1), network(2, 3, 1)
    state = train(old[0], Momentum(parameters=old.parameters()))
    optimizer = Momentum(parameters=new.parameters())
    optimizer.set_state_dict(state)
    assert set(optimizer.state_dict()) == {f"{param.name}_velocity_0" for param in new[0].parameters()}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda old: Momentum(parameters=network(2, 3).parameters()), "by order and shape"),
        (lambda old: Momentum(parameters=network(2, 2, 2).parameters()), "by order and shape"),
        (lambda old: Momentum(parameters=[parameter()]), "any of the parameters"),
        (lambda old: Momentum(parameters=[parameter(_name=old[0].weight.name)]), r"has shape \[2\]"),
        (lambda old: Adam(parameters=old.parameters()), "lacks beta1_pow_acc"),
    ],
)
def test_state_that_does_not_fit_is_refused(make, message):
    old = network(2, 2)
    state = train(old, Momentum(parameters=old.parameters()))
    with pytest.raises(ValueError, match=message):
        make(old).set_state_dict(state)
