"""Saved models compute what their sources do: read back by our loader, and run by ONNX Runtime."""

import json
import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from export_cases import CASES, case

import paddle
from operator_checks import as_tensors, listed, rounded
from paddle import nn, static
from paddle.nn import functional as F
from paddle.static import InputSpec
from records import all_records
from yuloh import cli
from yuloh.formats import pdiparams, pir
from yuloh.jit.saving import exported

FORMATS = [".json", ".pdmodel", ".onnx"]
ROWS = [InputSpec([None, 3], name="x")]


def by_onnx_runtime(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(source, options)
    return lambda *arrays: session.run(None, {item.name: x for item, x in zip(session.get_inputs(), arrays)})


def runner(path):
    if path.suffix == ".onnx":
        return by_onnx_runtime(path)
    layer = paddle.jit.load(path)
    return lambda *arrays: [y.numpy() for y in listed(layer(*arrays))]


def save(model, path, specs):
    if path.suffix == ".onnx":
        paddle.onnx.export(model, path, specs, enable_onnx_checker=True)
    else:
        paddle.jit.save(model, path, specs)
    return path


def assert_same(found, expected, scale=1):
    for got, wanted in zip(found, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=2e-4 * scale, atol=2e-5 * scale)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", CASES)
def test_one_file_serves_all_sizes(name, format, tmp_path):
    model, specs, samples = case(name)
    run = runner(save(model, tmp_path / f"model{format}", specs))
    for inputs, expected in samples:
        assert_same(run(*inputs), expected)


def test_every_operator_is_exported_or_refused_by_name():
    written = set()
    for record in all_records():
        dtype = "float32" if "float32" in record.dtypes else record.dtypes[0]
        call = rounded(record.samples[0], dtype)
        arguments, tensors = as_tensors(call, dtype)
        inputs = [tensor.numpy() for tensor in tensors]
        if "complex" in dtype or not inputs or not all(x.size for x in inputs):
            continue

        @paddle.jit.not_to_static
        def function(*variables, call=call, record=record):
            remaining = iter(variables)
            return listed(call.map(lambda _: next(remaining))(record.function))

        try:
            file = exported(function, tensors, ".onnx")
        except NotImplementedError as error:
            assert re.search(r"operator \w+ cannot be exported", str(error))
            continue
        written.add(record.name)
        expected = [y.numpy() for y in listed(arguments(record.function))]
        try:
            assert_same(by_onnx_runtime(file.program)(*inputs), expected, record.tolerance)
        except AssertionError as error:
            raise AssertionError(record.name) from error
    assert len(written) > 300 and written >= {"conv3d_transpose", "grid_sample", "einsum", "topk", "cross_entropy"}


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (lambda x: paddle.pdist(x), r"operator pdist .* value of the unknown size x.shape\[0\]"),
        (lambda x: x.squeeze(0), "operator squeeze2 .* rank"),
        (lambda x: paddle.cross(x, x), "operator cross .* `axis`"),
        (lambda x: x * [1, 2][(x.shape[0] > 4).item()], r"Python code has read .*x.shape\[0\].* as the number 1"),
        (lambda x: paddle.unique_consecutive(x), "operator unique.* not written to Paddle's .json"),
        (lambda x: F.dropout(x, 0.5, mode="downscale_in_infer") + paddle.bernoulli(x), "operator bernoulli"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(function, pattern, tmp_path):
    with pytest.raises(NotImplementedError, match=pattern):
        paddle.jit.save(function, tmp_path / "model", ROWS)
    assert not list(tmp_path.iterdir())


def test_sizes_that_must_match_are_not_taken_to_be_one(tmp_path):
    specs = [InputSpec([None, None], name=name) for name in "ab"]
    run = runner(save(lambda a, b: paddle.einsum("ij,jk->ik", a, b), tmp_path / "model.onnx", specs))
    a, b = np.arange(6, dtype="float32").reshape(2, 3), np.arange(12, dtype="float32").reshape(3, 4)
    assert_same(run(a, b), [a @ b])


def classifier():
    paddle.seed(1)
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1D(8), nn.ReLU(), nn.Linear(8, 2))


def train(model, x, steps=3):
    model.train()
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
    for _ in range(steps):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    model.eval()
    return model(x).numpy()


@pytest.mark.parametrize("format", FORMATS[:2])
@pytest.mark.parametrize("compiles", [False, True])
def test_a_loaded_model_trains_like_its_source_and_saves_again(format, compiles, tmp_path):
    model, x = classifier(), paddle.randn([6, 3])
    model[3].bias.trainable = False
    loaded = paddle.jit.load(save(model, tmp_path / f"model{format}", ROWS))
    assert model.training and not loaded.training
    expected = train(model, x)
    assert_same([train(paddle.jit.to_static(loaded, full_graph=True) if compiles else loaded, x)], [expected])
    paddle.jit.save(loaded, tmp_path / "tuned")
    assert_same(runner(tmp_path / "tuned.json")(x.numpy()[:2]), [expected[:2]])


@pytest.mark.parametrize("format", FORMATS[:2])
def test_dropout_comes_back_in_training(format, tmp_path):
    loaded, x = paddle.jit.load(save(nn.Dropout(0.5), tmp_path / f"model{format}", ROWS)), paddle.ones([100, 3])
    assert set(loaded(x).numpy().flat) == {1}
    loaded.train()
    assert set(loaded(x).numpy().flat) == {0, 2}


def test_a_loaded_model_with_control_flow_can_be_part_of_another(tmp_path):
    model, specs, samples = case("loops")
    loaded = paddle.jit.load(save(model, tmp_path / "inner.json", specs))
    run = runner(save(lambda x: loaded(x)[1] + 1, tmp_path / "outer.onnx", specs))
    assert_same(run(*samples[2][0]), [samples[2][1][1] + 1])


def test_parameters_are_stored_in_the_order_of_their_names(tmp_path):
    with paddle.utils.unique_name.guard():
        model = nn.Sequential(*(nn.Linear(3, 3) for _ in range(11)))
        model[0].unused = nn.Linear(3, 3)
    paddle.jit.save(model, tmp_path / "model", ROWS)
    used = {p.name: p.numpy() for layer in model for p in (layer.weight, layer.bias)}
    assert sorted(used)[:6] == [f"linear_{n}.{kind}_0" for n in (0, 1, 10) for kind in "bw"]
    with open(tmp_path / "model.pdiparams", "rb") as stream:
        assert_same(pdiparams.read(stream, used).values(), [used[name] for name in sorted(used)])
    ops = json.loads((tmp_path / "model.json").read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    assert {op["#"] for op in ops} == {"p", "1.data", "1.matmul", "1.add", "1.fetch"}


def test_methods_specs_and_chosen_outputs(tmp_path):
    class Pair(nn.Layer):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(3, 2)

        @paddle.jit.to_static
        def forward(self, x, label):
            return self.inner(x), (self.inner(x) - label).sum()

        @paddle.jit.to_static(input_spec=ROWS)
        def doubled(self, x):
            return self.inner(x) * 2

    model, x = Pair(), paddle.randn([4, 3])
    with pytest.raises(ValueError, match="no program yet"):
        paddle.jit.save(model, tmp_path / "model")
    y, _ = model(x, paddle.ones([4, 2]))
    paddle.jit.save(model, tmp_path / "model", output_spec=[y], input_names_after_prune=["x"])
    (tmp_path / "model.settings.json").write_text("{}")
    loaded = paddle.jit.load(tmp_path / "model")
    assert_same([loaded(x=x).numpy(), loaded.doubled(x[:1]).numpy()], [y.numpy(), y.numpy()[:1] * 2])
    assert len(loaded.parameters()) == 2
    with pytest.raises(ValueError, match=r"input x is float32\[4, 3\], got float32\[1, 3\]"):
        loaded(x[:1])
    with pytest.raises(ValueError, match="not fed"):
        paddle.jit.save(model, tmp_path / "model", input_names_after_prune=["x"])


def test_a_failed_save_leaves_the_old_files(tmp_path, monkeypatch):
    paddle.jit.save(classifier(), tmp_path / "model", ROWS)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(pdiparams, "write", fail)
    with pytest.raises(OSError, match="full"):
        paddle.jit.save(nn.Linear(3, 1), tmp_path / "model", ROWS)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("legacy", [False, True])
def test_inference_models_of_static_programs(legacy, tmp_path):
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), startup := static.Program()):
            x, label = static.data("x", [None, 3]), static.data("label", [None, 2])
            y = static.nn.fc(F.dropout(static.nn.fc(x, 4, activation="relu")), 2)
            test = main.clone(for_test=True)
            paddle.optimizer.Adam().minimize((y - label).square().mean())
        executor, feed = static.Executor(), {"x": np.ones((5, 3), "float32")}
        with static.scope_guard(static.Scope()):
            executor.run(startup)
            expected = executor.run(test, feed, [y.name])
            static.save_inference_model(tmp_path / "model", x, y, executor, program=main, legacy_format=legacy)
            code = static.serialize_program(x, y, legacy_format=legacy)
            weights = static.serialize_persistables(x, y, executor, legacy_format=legacy)
        assert static.load_from_file(tmp_path / ("model.pdmodel" if legacy else "model.json")) == code
        in_memory = {"model_filename": code, "params_filename": weights}
        for prefix, names in ((tmp_path / "model", {}), (None, in_memory)):
            with static.scope_guard(static.Scope()):
                program, feeds, fetches = static.load_inference_model(prefix, executor, **names)
                assert feeds == ["x"]
                assert_same(executor.run(program, feed, fetches), expected)
        with static.scope_guard(static.Scope()):
            static.deserialize_persistables(program := static.deserialize_program(code), weights, executor)
            assert_same(executor.run(program, feed, ["fetch_name_0"]), expected)
    finally:
        paddle.disable_static()


def test_model_saves_for_inference(tmp_path):
    model, x = paddle.Model(classifier()), np.ones((4, 3), "float32")
    with pytest.raises(ValueError, match="give Model its inputs"):
        model.save(tmp_path / "model", training=False)
    expected = model.predict_batch([x])
    model.save(tmp_path / "model", training=False)
    assert_same(runner(tmp_path / "model.json")(x[:1]), [expected[0][:1]])


def test_safetensors(tmp_path):
    from safetensors.numpy import load_file

    path, state = tmp_path / "weights.safetensors", nn.Conv2D(2, 3, 2).state_dict()
    state |= {"flag": paddle.to_tensor(True), "none": paddle.zeros([0, 2], "int64")}
    paddle.save(state, path, safetensors=True)
    for loaded in (load_file(path), paddle.load(path, return_numpy=True)):
        assert_same([loaded[key] for key in state], [tensor.numpy() for tensor in state.values()])
    paddle.save({"half": paddle.to_tensor([1.5], "bfloat16")}, path, safetensors=True)
    assert paddle.load(path)["half"].astype("float32").item() == 1.5
    with pytest.raises(TypeError, match="'epoch' is a int"):
        paddle.save({"epoch": 1}, path, safetensors=True)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"weights\.safetensors"):
        paddle.load(path)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["yuloh", *map(str, arguments)])
        cli.main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", ["segmenter", "encoder"])
def test_conversions_keep_the_meaning(name, command, tmp_path):
    model, specs, samples = case(name)
    source = tmp_path / "a.pdmodel"
    paddle.jit.save(model, source, specs, output_spec=[0, 1])
    for target in (tmp_path / "b.onnx", tmp_path / "c.json", tmp_path / "d.pdmodel"):
        command("convert", source, source := target)
        for inputs, expected in samples:
            assert_same(runner(target)(*inputs), expected[:2])


def test_inspect_and_bench(command, tmp_path):
    path = save(nn.Conv2D(3, 64, 3), tmp_path / "model.json", [InputSpec([None, 3, None, None], name="image")])
    report = command("inspect", tmp_path)
    assert "image  float32  [?, 3, ?, ?]" in report and "conv2d" in report and "1,792 elements" in report
    report = command("bench", path, "--size", 32, "--batch", 2, "--runs", 2)
    assert "[2, 3, 32, 32]" in report and "median" in report and " 1 x " in report
    for arguments, pattern in [
        (["bench", path], "give --shape image="),
        (["bench", path, "--shape", "x=1,2"], "one of the inputs"),
        (["convert", path, tmp_path / "model.txt"], "must end in"),
        (["inspect", tmp_path / "absent"], "no model file"),
    ]:
        with pytest.raises(SystemExit, match=pattern):
            command(*arguments)


def test_onnx_files_that_cannot_be_read_are_refused(command, tmp_path):
    model, specs, _ = case("recurrent")
    path = save(model, tmp_path / "model.onnx", specs)
    with pytest.raises(SystemExit, match="not supported: GRU, LSTM, Loop"):
        command("inspect", path)
    onnx.save(onnx.load(save(classifier(), path, ROWS)), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(SystemExit, match="in another file"):
        command("inspect", path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(SystemExit, match=r"model\.onnx: it is truncated"):
        command("inspect", path)


def test_onnx_names_its_extra_when_absent(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"yuloh\[onnx\]"):
        paddle.onnx.export(classifier(), tmp_path / "model", ROWS)


def test_unknown_sizes_may_each_have_to_match_another_known_one(tmp_path):
    arrays = [np.random.default_rng(0).random(shape, "float32") for shape in ([3, 4], [4, 5], [5])]
    specs = [InputSpec([None, *x.shape[1:]]) for x in arrays]
    run = runner(save(lambda x, weight, bias: F.linear(x, weight, bias), tmp_path / "model.json", specs))
    assert_same(run(*arrays), [arrays[0] @ arrays[1] + arrays[2]])


def test_tiling_stays_within_the_rank_that_runtimes_allow(tmp_path):
    path = save(lambda x: x.tile([1, 1, 1, 2, 1]), tmp_path / "model.onnx", [InputSpec([None, None, 2, 1, 4])])
    values = onnx.shape_inference.infer_shapes(onnx.load(path)).graph.value_info
    assert max(len(value.type.tensor_type.shape.dim) for value in values) <= 6


def test_a_branch_on_data_must_leave_one_kind_of_value(tmp_path):
    def masked(x):
        mask = x if x.sum() > 0 else None
        return x if mask is None else x * mask

    with pytest.raises(Exception, match="one variable cannot hold both"):
        save(masked, tmp_path / "model.json", ROWS)


def test_a_branch_yields_only_values_of_its_own(tmp_path):
    """Paddle's Predictor writes over the result of an `if`, and so over whatever that shares memory with."""
    model, specs, _ = case("branches")
    file = pir.parse(save(model, tmp_path / "model.json", specs).read_bytes())
    arms = [block for op in file.block.ops for block in op.blocks]
    assert arms
    for arm in arms:
        assert set(arm.ops[-1].operands) <= {value.id for op in arm.ops for value in op.results}


@pytest.mark.parametrize("format", FORMATS)
def test_sampling_tokens_follows_their_probabilities(format, tmp_path):
    def sample(x):
        nucleus = paddle.tensor.top_p_sampling(x, paddle.full([1], 0.7))[1]
        return paddle.multinomial(x, 2), paddle.multinomial(x, 3, replacement=True), nucleus

    distinct, repeated, nucleus = runner(save(sample, tmp_path / f"model{format}", ROWS))(
        np.float32([[0.2, 0, 0.8]] * 4000)
    )
    assert (np.sort(distinct) == [0, 2]).all()
    assert (nucleus == 2).all()
    for draws in (distinct[:, 0], *repeated.T):
        np.testing.assert_allclose(np.bincount(draws) / 4000, [0.2, 0, 0.8], atol=0.04)


def test_padding_of_an_unknown_width_is_no_expansion_for_paddle_2(tmp_path):
    layer = nn.Conv2D(1, 1, 3, 2, "same")
    path = save(layer, tmp_path / "model.pdmodel", [InputSpec([1, 1, None, None])])
    assert b"expand_v2" not in path.read_bytes()
    for side in (4, 5):
        x = paddle.randn([1, 1, side, side])
        assert_same(runner(path)(x.numpy()), [layer(x).numpy()])
