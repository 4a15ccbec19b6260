"""Static mode: parameters, layers, copies of programs, their state, and their errors."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import base, nn, static
from paddle.nn import functional as F
from paddle.nn import initializer as init

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def static_mode():
    programs = static.program_guard(static.Program(), static.Program())
    with paddle.pir_utils.OldIrGuard(), programs, static.scope_guard(static.Scope()), base.unique_name.guard():
        yield


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def start():
    static.Executor().run(static.default_startup_program())


def run(*fetched, program=None, **feed):
    results = static.Executor().run(program, feed, fetched)
    return results[0] if len(results) == 1 else results


def batch_like(array, name="x"):
    return static.data(name, [None, *array.shape[1:]], array.dtype)


def types(program):
    return [op.type for op in program.global_block().ops]


def state(program=None):
    return {name: value.numpy() for name, value in (program or static.default_main_program()).state_dict().items()}


def test_each_parameter_has_one_initializing_operator():
    layer = nn.Linear(30, 20, bias_attr=init.Constant(2))
    init.Normal(1, 3)(layer.weight)
    startup = static.default_startup_program()
    bias, weight = startup.global_block().ops
    assert (bias.type, bias.attr("value"), bias.output("Out")) == ("fill_constant", 2, ["linear_0.b_0"])
    assert (weight.type, weight.attr("std"), weight.attr("shape")) == ("gaussian_random", 3, [30, 20])
    assert types(static.default_main_program()) == []
    start()
    first = layer.weight.get_value().numpy()
    start()
    assert abs(first.std() - 3) < 0.3
    assert (first != layer.weight.get_value().numpy()).all()


def test_a_name_that_is_used_again_shares_the_parameter():
    x = static.data("x", [2, 3])
    for main in (static.default_main_program(), static.default_main_program().clone()):
        with static.program_guard(main):
            static.nn.fc(static.nn.fc(x, 3, 1, "w", False), 3, 1, "w", False)
    assert types(static.default_startup_program()) == ["uniform_random"]
    with pytest.raises(ValueError, match="w is already declared"):
        static.nn.fc(x, 4, 1, "w")


def test_values_given_while_building_survive_the_startup_program():
    class Ramp(init.Initializer):
        def __call__(self, param, block=None):
            param.set_value(paddle.arange(2.0))

    layer = nn.Linear(1, 2, bias_attr=Ramp())
    layer.weight.set_value(paddle.to_tensor([[5.0, 6.0]]))
    assigned = paddle.create_parameter([1], "float32", default_initializer=init.Assign(paddle.to_tensor([7.0])))
    start()
    assert [value.tolist() for value in run(layer.weight, layer.bias, assigned)] == [[[5, 6]], [0, 1], [7]]


def test_a_random_seed_fixes_every_run():
    static.default_startup_program().random_seed = static.default_main_program().random_seed = 7
    layers, mask = [nn.Linear(4, 4), nn.Linear(4, 4)], F.dropout(paddle.ones([64]))
    runs = [(start(), run(mask, *(layer.weight for layer in layers)))[1] for _ in range(2)]
    for first, second in zip(*runs):
        assert_array_equal(first, second)
    assert (runs[0][1] != runs[0][2]).all()


class Cell(nn.GRUCell):
    def forward(self, inputs, states):
        return super().forward(inputs, states)


class CachedAttention(nn.MultiHeadAttention):
    def forward(self, x):
        return super().forward(x, cache=self.gen_cache(x))[0]


LAYERS = {
    "conv": lambda: nn.Sequential(nn.Conv1D(4, 6, 3), nn.BatchNorm1D(6), nn.PReLU(6), nn.AdaptiveAvgPool1D(2)),
    "norms": lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.LayerNorm(8), nn.InstanceNorm1D(4), nn.Flatten()),
    "lstm": lambda: nn.LSTM(8, 5, 2, "bidirect"),
    "own cell": lambda: nn.RNN(Cell(8, 5)),
    "encoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.0), 2),
    "cache": lambda: CachedAttention(8, 2),
    "weight norm": lambda: nn.utils.weight_norm(nn.Linear(8, 3)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(8, 3)),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_layers_agree_with_eager_mode(make):
    def first(result):
        return result[0] if isinstance(result, tuple) else result

    x, layer = normal(3, 4, 8), make()
    y = first(layer(batch_like(x)))
    pairs = static.append_backward(y.sin().sum())
    start()
    assert len({parameter.name for parameter in layer.parameters()}) == len(layer.parameters())
    with base.dygraph.guard():
        twin = make()
        twin.set_state_dict({key: var.get_value() for key, var in layer.state_dict().items()})
        expected = first(twin(paddle.to_tensor(x)))
        expected.sin().sum().backward()
        expected = [expected, *(parameter.grad for parameter in twin.parameters() if parameter.trainable)]
    gradients = {parameter.name: gradient for parameter, gradient in pairs}
    found = run(y, *(gradients[parameter.name] for parameter in layer.parameters() if parameter.trainable), x=x)
    for value, reference in zip(found, expected, strict=True):
        assert_allclose(value, reference.numpy(), rtol=1e-3, atol=1e-4)


def test_loading_a_layer_and_zeroing_its_padding_happen_once():
    layer = nn.Embedding(3, 2, padding_idx=1)
    start()
    assert (run(layer.weight) == 0).tolist() == [[False] * 2, [True] * 2, [False] * 2]
    layer.set_state_dict({"weight": normal(3, 2)})
    assert types(static.default_main_program()) == []
    assert_array_equal(run(layer.weight), normal(3, 2))


def test_sizes_and_positions_may_be_variables():
    values = normal(5, 4)
    x, at = batch_like(values), static.data("at", [], "int64")
    changed = x * 1
    changed[at] = 0
    changed[[0, 4], at:] = 9
    results = paddle.arange(at, paddle.shape(x)[0]), x[:, at], x[:100], x[at : at + 2], changed, x[x > 0]
    assert [list(result.shape) for result in results] == [[-1], [-1], [-1, 4], [-1, 4], [-1, 4], [-1]]
    assert paddle.rand_like(x).shape == [-1, 4]
    for position in (1, 3):
        expected = values.copy()
        expected[position], expected[[0, 4], position:] = 0, 9
        references = np.arange(position, 5), values[:, position], values, values[position : position + 2], expected
        for found, reference in zip(run(*results, x=values, at=np.int64(position)), (*references, values[values > 0])):
            assert_array_equal(found, reference)
    with pytest.raises(ValueError, match=r"unbind.*number of results"):
        x.unbind(0)


def test_fc_is_made_of_paddles_operators():
    x = normal(5, 2, 3)
    y = static.nn.fc(static.nn.fc(batch_like(x), 4, bias_attr=init.Normal(), activation="relu"), 2)
    assert types(static.default_main_program()) == ["mul", "elementwise_add", "relu", "mul", "elementwise_add"]
    start()
    w = state()
    assert_allclose(run(y, x=x), (x.reshape(5, 6) @ w["fc_0.w_0"] + w["fc_0.b_0"]).clip(0) @ w["fc_1.w_0"], atol=1e-5)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def lookahead(x, w):
    return sum(np.pad(x, [(0, 0), (0, step), (0, 0)])[:, step:] * w[step] for step in range(len(w)))


def weight_normalized(x):
    return static.nn.fc(x, 3, -1, static.WeightNormParamAttr(1), False)


N, IMAGE = static.nn, (3, 4, 2, 2)
FUNCTIONS = [
    (lambda x: N.fc([x, x * x], 2), (3, 4), [(4, 2), (4, 2), (2,)], lambda x, a, b, c: x @ a + x * x @ b + c),
    (weight_normalized, (3, 2, 4), [(4, 3), (1, 3)], lambda x, v, g: x @ v),
    (
        lambda x: N.conv2d(x, 5, 2, act="relu"),
        IMAGE,
        [(5, 4, 2, 2), (5,)],
        lambda x, w, b: np.einsum("nchw,ochw->no", x, w).clip(0)[..., None, None],
    ),
    (
        lambda x: N.conv3d_transpose(x, 5, output_size=2, bias_attr=False),
        (3, 4, 1, 1, 1),
        [(4, 5, 2, 2, 2)],
        lambda x, w: np.tensordot(x[..., 0, 0, 0], w, 1),
    ),
    (N.batch_norm, IMAGE, [(4,)] * 4, lambda x, *_: standardized(x, (0, 2, 3))),
    (lambda x: N.layer_norm(x, shift=False, begin_norm_axis=2), IMAGE, [(4,)], lambda x, _: standardized(x, (2, 3))),
    (lambda x: N.group_norm(x, 1), IMAGE, [(4,)] * 2, lambda x, *_: standardized(x, (1, 2, 3))),
    (N.instance_norm, IMAGE, [(4,)] * 2, lambda x, *_: standardized(x, (2, 3))),
    (lambda x: N.prelu(x, "channel"), IMAGE, [(1, 4, 1, 1)], lambda x, _: np.maximum(x, x / 4)),
    (lambda x: N.prelu(x, "element"), IMAGE, [(1, 4, 2, 2)], lambda x, _: np.maximum(x, x / 4)),
    (lambda x: N.row_conv(x, 2), (3, 5, 4), [(3, 4)], lookahead),
    (lambda x: N.embedding((x > 0).long(), [2, 3], padding_idx=0), (4,), [(2, 3)], lambda x, w: np.outer(x > 0, w[1])),
    (
        lambda x: N.bilinear_tensor_product(x, x, 2),
        (3, 4),
        [(2, 4, 4), (1, 2)],
        lambda x, w, b: np.einsum("ni,kij,nj->nk", x, w, x),
    ),
    (lambda x: N.spectral_norm(x.reshape([3, 4]), 1, 99), (3, 4), [(4,), (3,)], lambda x, *_: x / np.linalg.norm(x, 2)),
]


@pytest.mark.parametrize("function, shape, parameters, reference", FUNCTIONS)
def test_layer_functions(function, shape, parameters, reference):
    y = function(batch_like(x := normal(*shape)))
    start()
    values = list(state().values())
    assert [value.shape for value in values] == parameters
    assert_allclose(run(y, x=x), reference(x, *values), rtol=1e-4, atol=1e-5)


def test_a_clone_for_testing_computes_as_eval_does_and_changes_nothing():
    def make():
        noise = nn.Dropout(0.5), nn.Dropout(0.25, mode="downscale_in_infer"), nn.AlphaDropout(), nn.RReLU()
        return nn.Sequential(nn.BatchNorm1D(4), *noise, nn.MultiHeadAttention(8, 2, 0.5))

    x, network, main = normal(3, 4, 8), make(), static.default_main_program()
    y = network(batch_like(x))
    paddle.optimizer.Adam(0.1).minimize(y.square().mean())
    test = main.clone(for_test=True)
    assert not [kind for kind in types(test) if kind.endswith("_grad") or kind == "adam"]
    assert [var.name for var in test.list_vars() if var.persistable] == [p.name for p in main.all_parameters()]
    start()
    run(y, x=x)
    before = state()
    with base.dygraph.guard():
        twin = make().eval()
        twin.set_state_dict({key: var.get_value() for key, var in network.state_dict().items()})
        expected = twin(paddle.to_tensor(x)).numpy()
    assert_allclose(run(y, program=static.CompiledProgram(test, static.BuildStrategy()), x=x), expected, atol=1e-5)
    np.testing.assert_equal(state(), before)


def test_a_clone_for_testing_drops_nothing_in_flash_attention():
    from paddle.nn.functional.flash_attention import flash_attention, flash_attn_unpadded

    x = normal(1, 6, 2, 4)
    heads, starts = static.data("x", x.shape), paddle.to_tensor([0, 6], "int32")
    plain = F.scaled_dot_product_attention(heads, heads, heads)
    banded = flash_attention(heads, heads, heads, dropout=0.5)[0]
    packed = flash_attn_unpadded(heads[0], heads[0], heads[0], starts, starts, 6, 6, 0.5, dropout=0.5)[0]
    test = static.default_main_program().clone(for_test=True)
    for result in (banded, packed):
        assert_allclose(run(result, program=test, x=x).ravel(), run(plain, program=test, x=x).ravel(), atol=1e-5)


def test_pruning_keeps_what_the_targets_need():
    main, hidden = static.default_main_program(), static.nn.fc(static.data("x", [1, 2]), 2, bias_attr=False)
    y = hidden.exp()
    paddle.optimizer.SGD().minimize((y + static.data("label", [1, 2])).mean())
    assert types(main._prune(y)) == ["mul", "exp"]
    tail = main._prune_with_input([hidden.name], [y.name])
    assert list(tail.global_block().vars) == [hidden.name, y.name]
    assert run(y, program=tail, **{hidden.name: np.zeros((1, 2), "float32")}).tolist() == [[1, 1]]


def regression():
    loss = static.nn.fc(static.data("x", [None, 3]), 2).square().mean()
    paddle.optimizer.Adam(0.1).minimize(loss)
    return loss


def test_training_resumes_from_a_checkpoint(tmp_path):
    loss, main, x = regression(), static.default_main_program(), normal(4, 3)
    start()
    run(loss, x=x)
    static.save(main, tmp_path / "model")
    assert list(pickle.loads((tmp_path / "model.pdparams").read_bytes())) == ["fc_0.w_0", "fc_0.b_0"]
    expected = [run(loss, x=x) for _ in range(3)]
    with static.scope_guard(static.Scope()):
        static.load(main, tmp_path / "model")
        assert [run(loss, x=x) for _ in range(3)] == expected
    static.set_program_state(main, static.load_program_state(tmp_path / "model.pdparams"))
    assert [run(loss, x=x) for _ in range(3)] == expected


def test_training_resumes_from_a_checkpoint_of_paddles():
    loss = regression()
    static.load(static.default_main_program(), FIXTURES / "paddle-2.6.2/regression")
    x = np.arange(12, dtype="float32").reshape(4, 3)
    assert_allclose([run(loss, x=x) for _ in range(3)], [7.760684, 0.998944, 0.999515], rtol=1e-4)


def test_a_state_that_does_not_fit_changes_nothing(tmp_path):
    main = static.nn.fc(static.data("x", [1, 2]), 2).block.program
    with pytest.raises(ValueError, match=r"fc_0\.w_0 has no value"):
        static.save(main, tmp_path / "model")
    start()
    before = state()
    with pytest.raises(ValueError, match=r"fc_0\.b_0 is float32\[2\].*float32\[3\]"):
        main.set_state_dict({"fc_0.w_0": normal(2, 2), "fc_0.b_0": normal(3)})
    paddle.save({"fc_0.w_0": normal(2, 2)}, tmp_path / "part.pdparams")
    with pytest.raises(ValueError, match=r"no value for fc_0\.b_0"):
        static.load(main, tmp_path / "part")
    with pytest.warns(UserWarning, match="stray"):
        static.set_program_state(main, {"stray": normal(1)})
    np.testing.assert_equal(state(), before)


@pytest.mark.parametrize("ramp, decay", [(False, 0.5), (True, 0.1)])
def test_moving_average(ramp, decay):
    w = paddle.create_parameter([], "float32", default_initializer=init.Constant(0))
    paddle.optimizer.SGD(1.0).minimize(-w)
    average = static.ExponentialMovingAverage(0.5, paddle.zeros([1], "int64") if ramp else None)
    average.update()
    start()
    run(), run()
    with average.apply(static.Executor()):
        assert_allclose(w.get_value().item(), (decay + 2) / (decay + 1), rtol=1e-6)
    assert w.get_value().item() == 2


def test_global_variables_and_accuracy():
    kept, fresh = (paddle.increment(static.create_global_var([1], 3, "int64", keep)) for keep in (True, False))
    scores, labels = static.data("scores", [None, 2]), static.data("labels", [None, 1], "int64")
    accuracy = static.accuracy(scores, labels)
    feed = base.DataFeeder([scores, "labels"], base.CPUPlace()).feed([([0, 1], 1), ([0, 1], 0)])
    start()
    assert [[value.item() for value in run(kept, fresh, accuracy, **feed)] for _ in "12"] == [[4, 4, 0.5], [5, 4, 0.5]]


def test_descriptions():
    with static.name_scope("outer"), static.name_scope("inner"), static.device_guard("cpu"):
        y = static.data("x", [None, 2]).exp()
    block = static.default_main_program().desc.block(0)
    op, var = block.op(block.op_size() - 1), block.find_var(y.name.encode())
    assert (op.type(), op.input("X"), op.attr("op_namescope")) == ("exp", ["x"], "/outer/inner/")
    kinds = base.core.VarDesc.VarType
    assert (var.shape(), var.dtype(), var.type(), var.persistable()) == ([-1, 2], kinds.FP32, kinds.LOD_TENSOR, False)


def appended(type, inputs, attrs=None):
    block = static.default_main_program().global_block()
    return block.append_op(type, inputs, {"Out": block.create_var()}, attrs)


@pytest.mark.parametrize(
    "action, exception, pattern",
    [
        (lambda x, y: run(y, x=normal(2, 3)), RuntimeError, r"mul reads fc_0\.w_0, which is not initialized"),
        (lambda x, y: (start(), run(y)), ValueError, "mul reads x, which was not fed"),
        (lambda x, y: run(y, x=normal(2, 4)), ValueError, r"x, which operator mul reads.*float32\[2, 4\]"),
        (lambda x, y: run(y, x=np.ones((2, 3))), ValueError, r"x, which operator mul reads.*float64"),
        (lambda x, y: run("nothing"), ValueError, "no variable nothing"),
        (lambda x, y: appended("relu", {"X": "nothing"}), ValueError, r"(?s)nothing.*operator relu"),
        (lambda x, y: appended("mul", {"X": x}), ValueError, r"(?s)\bY\b.*operator mul\(X=x\)"),
        (lambda x, y: appended("rotate", {"X": x}), ValueError, "no operator named 'rotate'"),
        (lambda x, y: x + y, ValueError, r"operator elementwise_add\(X=x, Y=fc_0.*test_static\.py"),
        (lambda x, y: static.nn.fc(x.t(), 2), ValueError, r"fc cannot size its parameters.*\[3, -1\]"),
        (lambda x, y: x.numpy(), RuntimeError, "elements of variable x"),
        (lambda x, y: setattr(static.BuildStrategy(), "fuse", True), AttributeError, "no setting 'fuse'"),
        (lambda x, y: base.data_feeder.check_variable_and_dtype(x, "x", ["int64"], "f"), TypeError, "got float32"),
    ],
)
def test_errors_name_the_variable_and_the_operator(action, exception, pattern):
    x = static.data("x", [None, 3])
    with pytest.raises(exception, match=pattern):
        action(x, static.nn.fc(x, 2))


def test_paddles_own_operators_are_told_that_it_is_a_test():
    attrs = {"dropout_prob": 0.5, "dropout_implementation": "upscale_in_train"}
    (y,) = appended("dropout", {"X": paddle.ones([64])}, attrs).output("Out")
    assert not run(y).all()
    assert (run(y, program=static.default_main_program().clone(for_test=True)) == 1).all()
