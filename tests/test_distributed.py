import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
import paddle.distributed as dist
from paddle.distributed import fleet
from paddle.distributed.fleet.utils import recompute


def test_collectives_in_one_process():
    dist.init_parallel_env()
    assert (dist.get_rank(), dist.get_world_size(), dist.ParallelEnv().nranks) == (0, 1, 1)
    x, tensors, objects = paddle.to_tensor([1.0, 2.0]), [], []
    dist.all_reduce(x, dist.ReduceOp.MAX, sync_op=False).wait()
    dist.broadcast(x, 0, dist.new_group([0]))
    dist.all_gather(tensors, x)
    dist.all_gather_object(objects, {"a": 1})
    x.add_(x)
    assert [tensor.tolist() for tensor in tensors] == [[1, 2]] and objects == [{"a": 1}]
    with pytest.raises(ValueError, match="no rank 1"):
        dist.broadcast(x, 1)


@pytest.mark.parametrize("call", [dist.init_parallel_env, dist.barrier])
def test_ranks_that_no_mpi_launcher_started_are_refused(monkeypatch, call):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(RuntimeError, match="PADDLE_TRAINERS_NUM is 2"):
        call()


def test_data_parallel_keeps_the_keys_of_its_layer():
    layer = paddle.nn.Linear(2, 1)
    model = paddle.DataParallel(layer)
    assert list(model.state_dict()) == ["weight", "bias"]
    model.set_state_dict({"weight": paddle.ones([2, 1]), "bias": paddle.ones([1])})
    with model.no_sync():
        assert model(paddle.ones([1, 2])).item() == 3
    assert [name for name, _ in model.named_parameters()] == ["_layers.weight", "_layers.bias"]


def test_fleet_refuses_strategies_that_it_cannot_follow():
    strategy, layer = fleet.DistributedStrategy(), paddle.nn.Linear(1, 1)
    strategy.hybrid_configs = {"dp_degree": 1}
    fleet.init(is_collective=True, strategy=strategy)
    assert fleet.distributed_model(layer) is layer and strategy.hybrid_configs["mp_degree"] == 1
    strategy.localsgd = True
    with pytest.raises(NotImplementedError, match="localsgd"):
        fleet.distributed_optimizer(None, strategy)
    strategy.hybrid_configs = {"mp_degree": 2}
    with pytest.raises(ValueError, match="mp_degree"):
        fleet.init(strategy=strategy)


def call(function, *args, **kwargs):
    return function(*args, **kwargs)


@pytest.mark.parametrize("input_is_frozen", [False, True])
def test_recompute_changes_neither_gradients_nor_random_numbers(input_is_frozen):
    def train(run):
        paddle.seed(1)
        layer, x, hooked = paddle.nn.Linear(4, 4), paddle.rand([8, 4]), []
        x.stop_gradient = input_is_frozen
        layer.weight.register_hook(hooked.append)
        captured = layer.bias * layer.bias + 1

        def inner(x):
            return paddle.nn.functional.dropout(layer(x).tanh() * captured)

        def block(x, scale):
            return {"y": run(inner, inner(x)) * scale, "unused": x * 2, "label": None}

        y = run(block, run(block, x, scale=2)["y"], scale=3)["y"]
        (y * paddle.rand([4]) + captured).sum().backward()
        gradients = [tensor.grad.numpy().ravel() for tensor in (x, *layer.parameters()) if not tensor.stop_gradient]
        return np.concatenate([*gradients, paddle.rand([2]).numpy(), [len(hooked)]])

    assert_allclose(train(recompute), train(call), rtol=1e-5)


def test_recompute_keeps_no_activations_and_works_with_grad():
    x, memories = paddle.to_tensor([1.0, 2.0], stop_gradient=False), []

    def block(x):
        hidden = x * 3
        memories.append(weakref.ref(hidden._data))
        return hidden * hidden

    y = recompute(block, x, use_reentrant=False)
    assert [memory() for memory in memories] == [None]
    assert paddle.grad(y, x)[0].tolist() == [18, 36] and x.grad is None and len(memories) == 2


def test_recompute_refuses_an_overwritten_argument():
    x = paddle.to_tensor([1.0], stop_gradient=False) * 1
    y = recompute(paddle.exp, x)
    x.add_(x)
    with pytest.raises(RuntimeError, match="modified in place"):
        y.backward()


def test_recompute_replays_mixed_precision(monkeypatch):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")
    x, dtypes = paddle.to_tensor([[1.0]], stop_gradient=False), []

    def block(x):
        product = x @ x
        dtypes.append(product.dtype)
        return product

    with paddle.amp.auto_cast(dtype="bfloat16"):
        y = recompute(block, x)
    y.backward()
    assert dtypes == [paddle.bfloat16] * 2 and x.grad.item() == 2


@pytest.mark.parametrize(("segments", "calls"), [(1, 5), (2, 7), (5, 9)])
def test_recompute_sequential_runs_all_but_the_last_segment_twice(segments, calls):
    x, log = paddle.ones([2]).requires_grad_(True), []
    doublings = [lambda x: log.append(1) or x * 2] * 5
    fleet.recompute.recompute_sequential({"segments": segments}, doublings, x).sum().backward()
    assert (x.grad.tolist(), len(log)) == ([32, 32], calls)


def test_the_local_file_system_overwrites_only_when_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (files := fleet.utils.LocalFS()).mkdirs("a/b")
    files.touch("c")
    assert (files.ls_dir("."), files.ls_dir("missing")) == ((["a"], ["c"]), ([], []))
    for arguments in (("c", "a"), ("a/b", "a", True)):
        with pytest.raises(fleet.utils.fs.FSFileExistsError):
            files.mv(*arguments)
    files.mv("c", "a", overwrite=True)
    assert files.is_file("a") and not files.is_exist("c")
