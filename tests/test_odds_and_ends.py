"""Small parts of Paddle's API that belong to no family."""

import importlib
import sys

import numpy as np
import pytest

import paddle
from paddle import nn, static


@pytest.mark.parametrize("wrap", [lambda layer: layer, paddle.jit.to_static], ids=["eager", "to_static"])
def test_a_backward_pass_after_a_step_reads_the_new_weights(wrap):
    critic = wrap(nn.Linear(1, 1, nn.initializer.Constant(3.0), False))
    x = paddle.full([1, 1], 2.0).requires_grad_()
    later = critic(x)
    critic(x.detach()).backward()
    paddle.optimizer.SGD(1.0, critic.parameters()).step()
    later.backward(retain_graph=True)
    assert x.grad.item() == 1  # as on Paddle
    critic.weight.set_value(np.ones((1, 1), "float32"))
    with pytest.raises(RuntimeError, match="modified in place"):
        later.backward()


def test_mapped_files(tmp_path):
    np.arange(8, dtype="float32").tofile(path := tmp_path / "numbers")
    storage = paddle.MmapStorage(str(path), 32)
    assert storage.get_slice("float32", 4, 6).tolist() == [1, 2]
    storage.get_slice("uint8", 0, 8).zero_()
    assert storage.get_slice(paddle.float32).tolist() == [0, 0, 2, 3, 4, 5, 6, 7]
    assert np.fromfile(path, "float32")[1] == 1
    for bad in (lambda: storage.get_slice("float32", 4, 12), lambda: paddle.MmapStorage(path, 33)):
        with pytest.raises(ValueError, match="32"):
            bad()


def test_saving_in_the_background(tmp_path):
    paddle.async_save({"x": (x := paddle.ones([2]))}, tmp_path / "state")
    x.zero_()
    paddle.async_save(x, tmp_path / "state" / "inside a file")
    with pytest.raises(OSError):
        paddle.clear_async_save_task_queue()
    assert paddle.load(tmp_path / "state")["x"].tolist() == [1, 1]


def test_torch_can_be_served(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    (tmp_path / "torch.py").write_text("sin = 'real'")
    for name in ("scoped", "blocked"):
        (tmp_path / f"{name}.py").write_text("from torch import sin")
    try:
        paddle.enable_compat(scope="scoped", blocked_modules="blocked")
        assert (importlib.import_module("scoped").sin, importlib.import_module("torch").sin) == (paddle.sin, "real")
        with paddle.use_compat_guard():
            import torch
            import torch.nn.functional as F

            assert (torch.sort, torch.nn.Linear) == (paddle.compat.sort, paddle.compat.nn.Linear)
            assert (torch.nn.Module, F.relu) == (nn.Layer, nn.functional.relu)
            assert importlib.import_module("blocked").sin == "real"
        assert importlib.import_module("torch").sin == "real"
    finally:
        paddle.disable_compat()
        for name in ("torch", "scoped", "blocked"):
            sys.modules.pop(name, None)


def test_the_inference_decorator():
    class Net(nn.Linear):
        @paddle.incubate.inference(cache_static_model=True)
        def twice(self, x):
            return self(x) * 2

    net, x = Net(3, 2), paddle.rand([4, 3])
    expected = net(x)
    np.testing.assert_allclose(net.twice(x), expected * 2, 1e-5)
    assert not paddle.incubate.jit.is_inference_mode(net)
    assert paddle.incubate.inference(net)(x).stop_gradient and paddle.incubate.jit.is_inference_mode(net)


def test_a_deformable_convolution_with_no_offsets_is_a_plain_one():
    x = np.random.default_rng(0).random((2, 4, 5, 5), "float32")
    with paddle.pir_utils.OldIrGuard(), static.program_guard(main := static.Program(), startup := static.Program()):
        y = static.nn.deform_conv2d(
            image := static.data("x", x.shape), paddle.zeros([2, 18, 3, 3]), None, 6, 3, groups=2
        )
        held = paddle.assign(
            nn.functional.conv2d(image, *main.all_parameters(), groups=2), paddle.tensor.create_tensor("float32")
        )
        with pytest.raises(TypeError, match="each size"):
            paddle.check_shape([2, 1.5], "mine")
        static.Executor().run(startup)
        np.testing.assert_allclose(*static.Executor().run(main, {"x": x}, [y, held]), atol=1e-5)


def test_paddles_inner_modules_hold_the_public_objects():
    from paddle.nn.functional.loss import cross_entropy
    from paddle.nn.initializer.xavier import XavierNormal
    from paddle.nn.layer import Conv2D
    from paddle.optimizer.momentum import Momentum
    from paddle.tensor.linalg import svd

    assert (cross_entropy, XavierNormal) == (nn.functional.cross_entropy, nn.initializer.XavierNormal)
    assert (Conv2D, Momentum, svd) == (nn.Conv2D, paddle.optimizer.Momentum, paddle.linalg.svd)
    importlib.import_module("paddle.text.viterbi_decode")
    assert callable(paddle.text.viterbi_decode)


def test_what_a_dense_tensor_says_of_itself():
    x = paddle.ones([2, 3])
    assert (x.layout, x.dense_dim(), x.sparse_dim(), x.to_sparse_csr().layout) == ("NCHW", 2, 0, "SPARSE_CSR")
    assert x.type == paddle.base.core.VarDesc.VarType.DENSE_TENSOR
    assert paddle.Tensor.nnz(x.to_sparse_coo(1)) == 2 and x.repeat(repeats=[2, 1]).shape == x.repeat(2, 1).shape == [
        4,
        3,
    ]
    with pytest.raises(TypeError, match="values is only for a COO or CSR tensor"):
        x.values()
    paddle.seed(12)
    assert paddle.random.initial_seed() == 12


def test_the_rows_of_a_sparse_gradient():
    (table := nn.Embedding(5, 2, sparse=True))(paddle.to_tensor([3, 1, 3])).sum().backward()
    held = (merged := nn.clip.merge_selected_rows(table.weight.grad)).get_selected_rows()
    assert (held.rows(), held.height(), table.weight.get_selected_rows()) == ([1, 3], 5, None)
    assert nn.clip.get_tensor_from_selected_rows(merged).tolist() == [[1, 1], [2, 2]]


def test_grad_in_static_mode():
    with paddle.pir_utils.OldIrGuard(), static.program_guard(static.Program(), static.Program()):
        (x := static.data("x", [None])).stop_gradient = False
        (unused := static.data("unused", [1])).stop_gradient = False
        slope, missing = paddle.grad(x**3, [x, unused], x, allow_unused=True)
        (bend,) = paddle.grad(slope, x)
        with pytest.raises(ValueError, match="not used"):
            paddle.grad(slope, unused)
        feed = {"x": np.array([1, 2], "float32"), "unused": np.ones(1, "float32")}
        found = static.Executor().run(feed=feed, fetch_list=[slope, bend])
    assert (missing, [part.tolist() for part in found]) == (None, [[3, 24], [9, 36]])


def test_the_backward_graph_can_be_drawn(tmp_path):
    x = paddle.ones([2]).requires_grad_()
    (x.exp() * x).backward(dump_backward_graph_path=str(tmp_path / "graphs"))
    (text,) = [path.read_text() for path in (tmp_path / "graphs").iterdir()]
    assert text.count("->") == 3 and all(f'"{name}' in text for name in ("multiply", "exp", "leaf"))


def test_what_libraries_reach_inside_for():
    from paddle.framework.io import _parse_every_object, _to_LodTensor, _transformed_from_lodtensor

    state = _parse_every_object({"a": [np.ones(2), "b"]}, _transformed_from_lodtensor, _to_LodTensor)
    assert (state["a"][0].shape(), state["a"][1]) == ([2], "b")
    with paddle.no_grad():
        tracer = paddle.framework._dygraph_tracer()
        assert not tracer._has_grad
        tracer._has_grad = True
        assert paddle.is_grad_enabled()
    with pytest.warns(UserWarning, match="num_workers"):
        paddle.incubate.autotune.set_config({"kernel": {"enable": True}, "dataloader": {"enable": True}})


def test_a_layers_settings_answer_to_their_aliases():
    pool, gate = nn.AdaptiveMaxPool2D(1), nn.GLU()
    pool.output_size, pool.return_indices, gate.dim = 2, True, 0
    assert [y.shape for y in pool(paddle.ones([1, 1, 4, 4]))] == [[1, 1, 2, 2]] * 2
    assert (gate.axis, gate(paddle.ones([2, 2])).shape) == (0, [1, 2])
    assert paddle.base.core.size_of_dtype(paddle.base.core.DataType.BFLOAT16) == 2


def test_the_messages_for_a_loss_that_is_not_finite():
    found = [paddle.framework.recall_error.check_naninf(paddle.to_tensor([0, x])) for x in (1.0, np.inf, np.nan)]
    assert found == [None, "PaddleRecall error(104): LossInf", "PaddleRecall error(102): LossNan"]


def test_sync_batch_norm_keeps_a_frozen_weight_in_place_of_none():
    converted = paddle.nn.SyncBatchNorm.convert_sync_batchnorm(paddle.nn.BatchNorm2D(2, weight_attr=False))
    for layer in paddle.nn.SyncBatchNorm(2, weight_attr=False), converted:
        weight = layer.state_dict()["weight"]
        assert (weight.tolist(), weight.stop_gradient, layer.bias.stop_gradient) == ([1, 1], True, False)


def test_collating_keeps_history_but_a_loader_does_not():
    x = paddle.ones([2, 3]).requires_grad_(True)
    paddle.io.dataloader.collate.default_collate_fn([x[0] * 2, x[1]]).sum().backward()
    assert x.grad.tolist() == [[2] * 3, [1] * 3]
    assert next(iter(paddle.io.DataLoader(paddle.io.TensorDataset([x]), batch_size=2)))[0].stop_gradient


def test_inputs_to_keep_must_be_inputs(tmp_path):
    spec = [paddle.static.InputSpec([None, 2], name="x")]
    with pytest.raises(ValueError, match=r"has \['y'\], but the inputs are \['x'\]"):
        paddle.jit.save(paddle.nn.Linear(2, 2), tmp_path / "model", spec, input_names_after_prune=["x", "y"])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: paddle.incubate.LookAhead(None), AssertionError),
        (lambda: paddle.incubate.LookAhead(paddle.optimizer.SGD(0.1, []), alpha=2), AssertionError),
        (lambda: paddle.sparse.nn.Conv3D(2, 2, 1, groups=2), AssertionError),
        (lambda: paddle.profiler.make_scheduler(closed=-1, ready=1, record=1), AssertionError),
        (lambda: paddle.optimizer.RMSProp(None, parameters=[]), ValueError),
        (lambda: len(paddle.ones([])), AssertionError),
        (lambda: bool(paddle.ones([2])), AssertionError),
        (lambda: paddle.nn.Layer().add_sublayer("part", 3), AssertionError),
        (lambda: paddle.nn.Conv2D(1, 1, 1, weight_attr=False), AssertionError),
        (lambda: paddle.nn.ClipGradByValue(-1.0), AssertionError),
        (lambda: paddle.nn.initializer.Uniform(2, 1), AssertionError),
        (lambda: paddle.hub.load(".", 3, source="local"), ValueError),
        (lambda: paddle.set_flags(["FLAGS_benchmark"]), TypeError),
    ],
)
def test_bad_arguments_raise_what_paddle_raises(call, error):
    with pytest.raises(error):
        call()


def test_an_unknown_mode_of_monitoring_is_auto():
    with pytest.warns(UserWarning, match="taken as 'auto'"):
        assert paddle.callbacks.EarlyStopping("acc", mode="best").best_value == -float("inf")
