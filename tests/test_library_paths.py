"""The inner paths and second names that libraries use."""

import hashlib
import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import _legacy_C_ops, nn, static
from paddle.dataset.common import md5file
from paddle.utils import cpp_extension
from paddle.utils.download import _get_unique_endpoints
from yuloh.ops.detection import multiclass_nms

X = np.arange(6, dtype="float32").reshape(2, 3)


def test_legacy_operators_take_slots_and_then_attributes():
    x = paddle.to_tensor(X, stop_gradient=False)
    product = _legacy_C_ops.matmul_v2(x, x, "trans_y", True)
    assert_array_equal(product.numpy(), X @ X.T)
    product.sum().backward()
    assert_array_equal(x.grad.numpy(), [2 * X.sum(0)] * 2)
    parts = _legacy_C_ops.split(x, 3, "num", 3, "axis", 1)
    assert_array_equal(np.hstack([part.numpy() for part in parts]), X)
    with pytest.raises(ValueError, match="sideways"):
        _legacy_C_ops.matmul_v2(x, x, "sideways", True)
    assert not any(hasattr(_legacy_C_ops, name) for name in ("no_such_operator", "sgd", "uniform_random"))


def test_what_downloads_use(tmp_path):
    (tmp_path / "file").write_bytes(b"abc")
    assert md5file(tmp_path / "file") == hashlib.md5(b"abc").hexdigest()
    assert _get_unique_endpoints(["b:2", "a:7", "b:1"]) == {"a:7", "b:1"}


def test_building_operators_in_cpp_is_refused():
    with pytest.raises(NotImplementedError, match="in Python"):
        cpp_extension.load("mine", ["mine.cc"])


@pytest.mark.filterwarnings("ignore:Setuptools is replacing")
def test_setuptools_can_follow_pip():
    for name in ("setuptools", "pip"):
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    subprocess.run([sys.executable, "-Wignore", "-c", "import paddle, pip, setuptools"], check=True)


def test_only_a_capture_is_declarative():
    asked = paddle.jit.to_static(lambda x: x + nn.layer.layers.in_declarative_mode(), full_graph=True)
    assert asked(paddle.zeros([])).item() == 1 and not nn.layer.layers.in_declarative_mode()


def test_initializers_as_functions():
    weight = nn.Linear(400, 100).weight
    assert_allclose(nn.init.kaiming_normal_(weight).numpy().std(), (2 / 400) ** 0.5, rtol=0.05)
    assert_allclose(nn.init.xavier_uniform_(weight, 2.0).numpy().max(), 2 * (6 / 500) ** 0.5, rtol=0.01)
    assert_array_equal(nn.init.eye_(weight).numpy(), np.eye(400, 100))
    assert weight.is_leaf and not weight.stop_gradient


def test_typed_constructors_take_data_or_sizes():
    assert (paddle.LongTensor([1.5]).tolist(), paddle.LongTensor([1.5]).dtype) == ([1], paddle.int64)
    assert (paddle.FloatTensor(2, 3).shape, paddle.FloatTensor().shape) == ([2, 3], [0])


@pytest.mark.parametrize("shape", [[], [1]])
def test_a_scalar_may_have_either_shape(shape):
    two = paddle.full(shape, 2.0)
    assert paddle.ones([]).fill_(two).tolist() == paddle.uniform([], min=two, max=two).tolist() == 2
    assert len(paddle.ones([4]).chunk(two.astype("int64"))) == 2
    assert paddle.add_n([two, paddle.ones([1])]).tolist() == [3]
    with paddle.pir_utils.OldIrGuard(), static.program_guard(main := static.Program(), startup := static.Program()):
        rate = paddle.optimizer.lr.noam_decay(4, 2, paddle.full(shape, 2.0))
        static.Executor().run(startup)
        rates = [static.Executor().run(main, fetch_list=[rate])[0].item() for _ in range(3)]
    assert_allclose(rates, [2**-1.5, 2**-0.5, 3**-0.5], rtol=1e-6)
    assert paddle.optimizer.lr.noam_decay(4, 2, two).base_lr == 2


def test_a_saved_model_has_the_entries_of_dicts_in_sorted_order(tmp_path):
    def model(batch):
        first, second = batch.values()
        return {"z": first - second, "y": first}

    spec = {name: static.InputSpec([1], name=name) for name in ("image", "im_shape")}
    paddle.jit.save(model, tmp_path / "model", [spec])
    results = paddle.jit.load(tmp_path / "model")(paddle.full([1], 2.0), paddle.full([1], 7.0))
    assert [result.item() for result in results] == [7, 5]


def test_a_fused_linear_layer_may_keep_its_weight_transposed():
    layer = paddle.incubate.nn.FusedLinear(3, 4, bias_attr=nn.initializer.Constant(1), transpose_weight=True)
    assert_allclose(layer(paddle.to_tensor(X)).numpy(), X @ layer.weight.numpy().T + 1, atol=1e-5)


def test_a_slice_of_a_short_table_keeps_its_length_unknown(tmp_path):
    table = paddle.arange(8.0)

    def model(x):
        y = x + table[: x.shape[0]]
        return y.reshape([y.shape[0], 1])

    paddle.jit.save(model, tmp_path / "model", [static.InputSpec([None])])
    assert paddle.jit.load(tmp_path / "model")(paddle.ones([3])).tolist() == [[1], [2], [3]]


def test_what_loading_in_shards_relies_on():
    layer, loaded = nn.Linear(2, 3), paddle.to_tensor(X)._copy_to(paddle.CPUPlace(), False)
    with pytest.warns(UserWarning, match="bias is not found in the provided dict"):
        layer.set_state_dict({"weight": X * 0})
    layer.weight.get_tensor()._share_data_with(loaded.value().get_tensor())
    loaded.value().get_tensor()._clear()
    assert_array_equal(layer.weight.numpy(), X)
    assert layer.weight.data_ptr() == loaded.data_ptr() and not layer.weight.stop_gradient


def test_private_methods_of_tensors():
    x = paddle.to_tensor(X, stop_gradient=False)
    x.sum().backward()
    rows = x._slice(1, 2)
    assert (rows.tolist(), rows._numel(), rows.stop_gradient) == ([[3, 4, 5]], 3, True)
    assert x._grad_ivar() is x.grad and not (x.is_dist() or x.place.is_cuda_pinned_place())


@pytest.mark.parametrize("file", ["model", "model.pdmodel"])
def test_suppression_is_saved_as_itself(tmp_path, file):
    def model(boxes, scores):
        limits = "score_threshold", 0.1, "nms_top_k", 9, "keep_top_k", 9, "background_label", -1
        return _legacy_C_ops.multiclass_nms3(boxes, scores, None, *limits)[0]

    def recorded(boxes, scores):
        return multiclass_nms(boxes, scores, None, 0.1, 9, 9, background_label=-1)[0]

    inputs = paddle.to_tensor([[[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]]]), paddle.to_tensor([[[0.5, 0.75, 0.25]]])
    paddle.jit.save(recorded, tmp_path / file, [static.InputSpec([1, None, 4]), static.InputSpec([1, 1, None])])
    for run in (model, paddle.jit.load(tmp_path / "model")):
        assert run(*inputs).tolist() == [[0, 0.75, 0, 0, 4, 3], [0, 0.25, 5, 5, 6, 6]]


@pytest.mark.parametrize(
    "path",
    [
        "quantization.qat.QAT",
        "quantization.quanters.abs_max.FakeQuanterWithAbsMaxObserver",
        "quantization.observers.abs_max.AbsmaxObserver",
        "incubate.optimizer.recompute.RecomputeOptimizer",
        "incubate.optimizer.functional.lbfgs.minimize_lbfgs",
        "distributed.fleet.meta_optimizers.dgc_optimizer.DGCMomentumOptimizer",
        "sparse.multiary.addmm",
        "nn.utils.weight_norm_hook.weight_norm",
        "utils.layers_utils.map_structure",
        "reader.decorator.shuffle",
        "static.io.save_vars",
    ],
)
def test_a_name_is_also_in_the_module_where_paddle_defines_it(path):
    module, _, name = f"paddle.{path}".rpartition(".")
    package = importlib.import_module(module.rpartition(".")[0])
    assert getattr(importlib.import_module(module), name) is getattr(package, name)
