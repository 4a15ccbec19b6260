"""Run by every rank of a job. Each check compares the ranks' joint work with the same work done by this rank alone.

Prints one line for each check that passed on this rank. The first failure ends the job.
"""

import datetime
import sys
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel
from paddle.distributed.fleet.utils import sequence_parallel_utils as sequence
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients
from paddle.distributed.sharding import group_sharded_parallel, save_group_sharded_model
from paddle.nn import functional as F
from yuloh.core.history import owner

RANK, SIZE, FOLDER = dist.get_rank(), dist.get_world_size(), Path(sys.argv[1])
RANKS = range(SIZE)


def tensor(values, dtype=None):
    return paddle.to_tensor(np.asarray(values), dtype)


def data(step, *shape):
    return tensor(np.random.default_rng(step).normal(size=shape), "float32")


def mine(batch, group=None):
    return batch.chunk(dist.get_world_size(group))[dist.get_rank(group)]


def close(actual, expected):
    assert_allclose(actual.numpy(), expected.numpy(), rtol=2e-4, atol=2e-5)


def same_state(model, reference):
    for actual, expected in zip(model.state_dict().values(), reference.state_dict().values(), strict=True):
        close(actual, expected)


def twins(make):
    """A model that each rank starts differently, and the one that rank 0 starts with."""
    paddle.seed(0)
    reference = make()
    paddle.seed(RANK)
    return make(), reference


def mlp():
    return nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 10), nn.Tanh(), nn.Linear(10, 3))


def momentum(model):
    clip = nn.ClipGradByGlobalNorm(0.05)
    return paddle.optimizer.Momentum(0.5, parameters=model.parameters(), grad_clip=clip, weight_decay=0.01)


def train(model, optimizer, batches):
    for batch in batches:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()


def start_fleet(settings=(), **degrees):
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = degrees
    for name, value in dict(settings).items():
        setattr(strategy, name, value)
    fleet.init(is_collective=True, strategy=strategy)
    return fleet.get_hybrid_communicate_group()


def check_reductions():
    parts = np.arange(6).reshape(2, 3) % 3 + np.arange(1, SIZE + 1).reshape(-1, 1, 1) % 3
    for dtype in ("float64", "float16", "bfloat16", "int32", "uint8"):
        for op, expected in zip(dist.ReduceOp, (np.sum, np.max, np.min, np.prod, np.mean)):
            x = tensor(parts[RANK].T).astype(dtype).t()
            dist.all_reduce(x, op)
            assert x.tolist() == tensor(expected(parts, 0)).astype(dtype).tolist(), (dtype, op)
    flag, whole = tensor(RANK == 1), paddle.zeros([2, 2])
    whole[:, 1] = RANK + 1
    tasks = [dist.all_reduce(flag, sync_op=False), dist.stream.reduce(whole[:, 1], 1, sync_op=False)]
    assert all(task.wait() for task in tasks) and flag.item() is True
    assert whole.tolist() == [[0, sum(RANKS) + SIZE if RANK == 1 else RANK + 1]] * 2
    out = paddle.zeros([2], "int64")
    for pieces in ([tensor([r, RANK]) for r in RANKS], tensor([[r, RANK] for r in RANKS]).flatten()):
        dist.stream.reduce_scatter(out, pieces)
        assert out.tolist() == [RANK * SIZE, sum(RANKS)]


def check_that_collectives_count_as_writes():
    x = paddle.ones([2]).requires_grad_(True) * 2
    y = x * x
    dist.all_reduce(x)
    with pytest.raises(RuntimeError, match="modified in place"):
        y.backward()


def check_movements():
    own = tensor([[RANK, 1], [2, 3]]).t()
    everyone = [[[r, 2], [1, 3]] for r in RANKS]
    listed, joined, gathered, empty = [], paddle.zeros([2 * SIZE, 2], "int64"), [], []
    dist.all_gather(listed, own)
    dist.stream.all_gather(joined, own)
    dist.gather(own, gathered, dst=1)
    dist.all_gather(empty, paddle.zeros([0, 2]))
    assert [x.tolist() for x in listed] == everyone == joined.reshape([SIZE, 2, 2]).tolist() and len(empty) == SIZE
    assert [x.tolist() for x in gathered] == (everyone if RANK == 1 else [])
    dist.broadcast(own, SIZE - 1)
    assert own.tolist() == everyone[-1]
    dist.scatter(own, [tensor(x).t().t() for x in everyone] if RANK == 1 else None, src=1)
    assert own.tolist() == everyone[RANK]
    dist.alltoall(swapped := [], [tensor(10 * RANK + r) for r in RANKS])
    assert [x.item() for x in swapped] == [10 * r + RANK for r in RANKS]
    rows = paddle.zeros([RANK * SIZE, 2], "int64")
    dist.alltoall_single(rows, paddle.full([sum(RANKS), 2], RANK, "int64"), list(RANKS), [RANK] * SIZE)
    assert_array_equal(rows[:, 0], np.repeat(RANKS, RANK))
    with pytest.raises(ValueError, match="one for each rank"):
        dist.alltoall([], [own])


def check_messages_and_objects():
    before, after, room = (RANK - 1) % SIZE, (RANK + 1) % SIZE, paddle.zeros([300, 400]).t()
    operations = [dist.P2POp(dist.isend, data(RANK, 400, 300), after), dist.P2POp(dist.irecv, room, before)]
    for task in dist.batch_isend_irecv(operations):
        task.wait()
    assert_array_equal(room, data(before, 400, 300))
    objects, shared, own, letter = [], [RANK, "x" * RANK], [], [None]
    dist.all_gather_object(objects, {"rank": "r" * RANK})
    dist.broadcast_object_list(shared, 1)
    dist.scatter_object_list(own, [[r] * r for r in RANKS] if RANK == 0 else None)
    assert (objects, shared, own) == ([{"rank": "r" * r} for r in RANKS], [1, "x"], [[RANK] * RANK])
    if RANK == 0:
        dist.send_object_list(["hello"], 1)
    elif RANK == 1:
        dist.recv_object_list(letter, 0)
        assert letter == ["hello"]
    with pytest.raises(ValueError, match="itself"):
        dist.recv(room, RANK)


def check_groups():
    odd, x = dist.new_group(RANKS[1::2]), tensor([RANK])
    assert odd.rank == (RANK // 2 if RANK % 2 else -1) and dist.get_group(odd.id) is odd
    if odd.is_member():
        dist.broadcast(x, SIZE - 1, odd)
        assert x.item() == SIZE - 1
    else:
        with pytest.warns(UserWarning, match="not in the group"):
            dist.all_reduce(x, group=odd)
    dist.destroy_process_group(odd)


def check_the_timeout_of_a_group():
    dist.gloo_init_parallel_env(RANK, SIZE, "unused")
    hasty = dist.new_group(timeout=datetime.timedelta(seconds=1))
    if RANK == 0:
        with pytest.raises(TimeoutError, match="not ended in 1 s"):
            dist.barrier(hasty)
    dist.gloo_barrier()
    if RANK:
        dist.barrier(hasty)


def check_data_parallel_with_sync_batch_norm():
    model, reference = twins(
        lambda: nn.Sequential(
            nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.Conv2D(8, 4, 3), nn.BatchNorm2D(4), nn.Tanh()
        )
    )
    if RANK == 1:  # the ranks need not agree on layouts
        model[0].weight._take_layout((3, 1, 0, 2))
    model = paddle.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model), comm_buffer_size=1e-4)
    batches = [data(step, 8, 3, 6, 6) + step for step in range(3)]
    train(model, momentum(model), map(mine, batches))
    train(reference, momentum(reference), batches)
    same_state(model, reference)


def check_sync_batch_norm_on_unequal_batches():
    batch, (start, stop) = (
        data(0, 7, 3) + 100,
        [0, 0, 2, 3, 7][4 - SIZE + RANK :][:2] if SIZE == 4 else [0, 2, 7][RANK:][:2],
    )
    assert_allclose(nn.SyncBatchNorm(3)(batch[start:stop]), nn.BatchNorm1D(3)(batch)[start:stop], atol=1e-4)


def check_that_buckets_start_during_backward():
    model, under_way = paddle.DataParallel(mlp(), comm_buffer_size=1e-5), []
    x = data(RANK, 2, 6).requires_grad_(True) * 1
    hidden = model._layers[:2](x)
    hidden.register_hook(lambda grad: under_way.append(len(model._reducer._tasks)))
    model._layers[2:](hidden).sum().backward()
    assert under_way[0] >= 3


class Branching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.common, self.rare, self.never = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6)
        self.table = nn.Embedding(20, 6, sparse=True)

    def forward(self, x, rank):
        x = self.common(x + self.table(tensor([rank, 7])))
        return (self.rare(x) if rank == 1 else x).square().mean()


def check_no_sync_with_unused_and_sparse_parameters():
    layer, reference = twins(Branching)
    model = paddle.DataParallel(layer, comm_buffer_size=1e-5, find_unused_parameters=True)
    with model.no_sync():
        model(data(RANK, 2, 6), RANK).backward()
    assert (layer.rare.weight.grad is None) == (RANK != 1)
    model(data(9 + RANK, 2, 6), RANK).backward()
    (sum(reference(data(step + r, 2, 6), r) for r in RANKS for step in (0, 9)) / SIZE).backward()
    assert layer.never.weight.grad is None and layer.table.weight.grad.is_selected_rows()
    for name in ("common", "rare", "table"):
        close(getattr(layer, name).weight.grad, getattr(reference, name).weight.grad)


class Reentrant(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, layer, x):
        ctx.layer, ctx.x = layer, x.detach()
        return layer(x)

    @staticmethod
    def backward(ctx, grad):
        with paddle.enable_grad():
            ctx.layer(ctx.x.requires_grad_(True)).backward(grad)
        return ctx.x.grad


def check_nested_backward_passes():
    layer, reference = twins(lambda: nn.Linear(4, 4))
    paddle.DataParallel(layer)
    x = data(0, 8, 4).requires_grad_(True)
    Reentrant.apply(layer, Reentrant.apply(layer, mine(x))).square().mean().backward()
    reference(reference(x)).square().mean().backward()
    close(layer.weight.grad, reference.weight.grad)


def check_compiled_data_parallel():
    batches = [data(step, 8, 6) for step in range(3)]
    for whole_step in (False, True):
        model, reference = twins(lambda: nn.Sequential(mlp(), nn.BatchNorm1D(3), nn.Tanh()))
        model = paddle.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model))
        model, run = (model, paddle.jit.to_static(train)) if whole_step else (paddle.jit.to_static(model), train)
        optimizer = momentum(model)
        with warnings.catch_warnings(action="ignore"):
            for batch in batches:
                run(model, optimizer, [mine(batch)])
        train(reference, momentum(reference), batches)
        same_state(model, reference)


def check_model_fit():
    network, reference = twins(mlp)
    x, y = data(0, 24 * SIZE, 6), data(1, 24 * SIZE, 3)
    model, alone = paddle.Model(network), momentum(reference)
    model.prepare(momentum(network), nn.MSELoss())
    model.fit(paddle.io.TensorDataset([x, y]), batch_size=2, shuffle=False, verbose=0)
    for inputs, labels in zip(x.chunk(12), y.chunk(12)):
        F.mse_loss(reference(inputs), labels).backward()
        alone.step()
        alone.clear_grad()
    same_state(network, reference)
    assert len(model.predict(paddle.io.TensorDataset([x]), 24, stack_outputs=True, verbose=0)[0]) == len(x)


def check_different_models_are_refused():
    if RANK == 0:  # it only sends its shapes, and goes on
        dist.get_group().broadcast_object((["nothing alike"], []), 0)
    else:
        with pytest.raises(ValueError, match="parameters differ"):
            paddle.DataParallel(mlp())


def check_sharded_state_and_checkpoints():
    def sharded():
        model, reference = twins(mlp)
        return *group_sharded_parallel(model, momentum(model), "os")[:2], reference

    with paddle.utils.unique_name.guard():
        model, optimizer, reference = sharded()
    batches, alone = [data(step, 8, 6) for step in range(4)], momentum(reference)
    train(model, optimizer, map(mine, batches[:2]))
    dist.all_gather_object(keys := [], list(optimizer.state_dict()))
    assert sum(map(len, keys)) == 6 and all(keys)
    dist.save_state_dict({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, FOLDER / "saved")
    save_group_sharded_model(model, str(FOLDER / "whole"), optimizer)
    assert len(paddle.load(str(FOLDER / "whole/model.pdopt"))) == 6
    with paddle.utils.unique_name.guard():
        model, optimizer, _ = sharded()
    dist.load_state_dict(state := {"model": model.state_dict(), "optimizer": {}}, FOLDER / "saved")
    optimizer.set_state_dict(state["optimizer"])
    train(model, optimizer, map(mine, batches[2:]))
    train(reference, alone, batches)
    same_state(model, reference)


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.rare, self.body = nn.Embedding(6, 6), nn.Embedding(20, 6, sparse=True), mlp()[:4]
        self.filter, self.back, self.never = nn.Conv2D(2, 6, (1, 5)), nn.Linear(6, 6), nn.Linear(6, 6)
        self.back.weight.stop_gradient = True

    def forward(self, x):
        x = x + self.table((x[:, 0] > 0).astype("int64")) + self.rare(x.argmax(1))
        x = self.filter(fleet.utils.recompute(self.body, x).reshape([-1, 2, 1, 5])).flatten(1)
        return Reentrant.apply(self.back, self.back(x)) @ self.table.weight.t()


def check_sharded_gradients_and_parameters():
    batches, hcg = [data(step, 16, 6) for step in range(4)], start_fleet(sharding_degree=2)
    pairs = {"group": hcg.get_sharding_parallel_group(), "dp_group": hcg.get_data_parallel_group()}
    for level, groups in [("os_g", {}), ("p_g_os", {}), ("p_g_os", pairs)]:
        layer, reference = twins(Tied)
        settings = {"segment_size": 11, "buffer_max_size": 64, **groups}
        model, optimizer, _ = group_sharded_parallel(layer, momentum(layer), level, **settings)
        alone = momentum(reference)
        for step, batch in enumerate(batches):
            layer.back.weight.stop_gradient = reference.back.weight.stop_gradient = step < 2
            for half in batch.chunk(2):
                model(mine(half)).square().mean().backward()
                reference(half).square().mean().backward()
            holders = tensor([param.grad is not None for param in layer.parameters()], "int64")
            dist.all_reduce(holders, group=groups.get("group"))
            assert holders.tolist() == [param.grad is not None for param in reference.parameters()]
            for stepper in (optimizer, alone):
                stepper.step()
                stepper.clear_grad()
        same_state(model, reference)
        model.set_state_dict((reference := twins(Tied)[1]).state_dict())
        optimizer.set_state_dict(optimizer.state_dict())
        close(model(batches[0]), reference(batches[0]))


def check_that_borrowed_parameters_are_freed():
    layer = nn.Sequential(*(nn.Linear(512, 512, bias_attr=False) for _ in range(8)))
    model = group_sharded_parallel(layer, momentum(layer), "p_g_os", segment_size=1)[0]
    memory = []
    for part in layer:
        part.forward = model._lender.lending(
            lambda x, part=part: memory.append(weakref.ref(owner(part.weight._data))) or x @ part.weight
        )
    loss = model(data(0, 2, 512)).sum()
    assert sum(block() is not None for block in memory) == 8 // SIZE
    loss.backward()
    with pytest.raises(RuntimeError, match="get_all_parameters"):
        [param.numpy() for param in layer.parameters()]
    with pytest.raises(RuntimeError, match="same order"):
        layer[RANK](data(0, 2, 512))


def check_fleet_sharding_with_gradient_merge():
    start_fleet({"gradient_merge": True, "gradient_merge_configs": {"k_steps": 2}}, sharding_degree=2)
    model, reference = twins(mlp)
    model, optimizer = fleet.distributed_model(model), fleet.distributed_optimizer(momentum(model))
    batches = [data(step, 16, 6) for step in range(2)]
    train(model, optimizer, [mine(half) for batch in batches for half in batch.chunk(2)])
    train(reference, momentum(reference), batches)
    same_state(model, reference)
    assert len(optimizer.state_dict()) < 6


def check_averaging_by_hand_and_skipping_together():
    hcg, layer = start_fleet(), nn.Linear(1, 1)
    layer(tensor([[RANK]], "float32")).backward()
    fused_allreduce_gradients(layer.parameters(), hcg)
    assert layer.weight.grad.item() == np.mean(RANKS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YULOH_CPU_AMP", "1")
        scaler, before = fleet.distributed_scaler(paddle.amp.GradScaler()), layer.weight.item()
    layer.weight.grad = tensor([[np.inf if RANK == 1 else 1]], "float32")
    scaler.step(paddle.optimizer.SGD(1e6, layer.parameters()))
    assert layer.weight.item() == before


def slices(reference, model, group):
    """Each parameter of a split model, with its part of the whole model's."""
    for whole, part in zip(reference.parameters(), model.parameters(), strict=True):
        yield part, whole.chunk(group.nranks, part.split_axis)[group.rank] if part.is_distributed else whole


def check_tensor_parallel():
    hcg = start_fleet(mp_degree=2)
    sharers, replicas = hcg.get_model_parallel_group(), hcg.get_data_parallel_group()
    paddle.seed(0)
    reference = nn.Sequential(
        nn.Embedding(12, 6),
        nn.Linear(6, 8),
        nn.Tanh(),
        nn.Linear(8, 4),
        nn.Linear(4, 4),
        nn.Linear(4, 6),
        nn.Linear(6, 10),
    )
    layer = nn.Sequential(
        meta_parallel.VocabParallelEmbedding(12, 6),
        meta_parallel.ColumnParallelLinear(6, 8, has_bias=True, gather_output=False),
        nn.Tanh(),
        meta_parallel.RowParallelLinear(8, 4, input_is_parallel=True),
        meta_parallel.ColumnParallelLinear(4, 4, has_bias=True),
        meta_parallel.RowParallelLinear(4, 6),
        meta_parallel.ColumnParallelLinear(6, 10, has_bias=True, gather_output=False),
    )
    dist.all_gather(drawn := [], layer[1].weight, sharers)
    assert not np.allclose(*drawn)
    for part, value in slices(reference, layer, sharers):
        part.set_value(value)
    model, optimizer, alone = (
        fleet.distributed_model(layer),
        fleet.distributed_optimizer(momentum(layer)),
        momentum(reference),
    )
    criterion = meta_parallel.ParallelCrossEntropy()
    for step in range(3):
        ids, labels = tensor(np.arange(8) * 5 + step) % 12, tensor([0, 9, -100, 4, 5, 6, 2, step])
        losses = criterion(model(mine(ids, replicas)), mine(labels, replicas))
        expected = F.cross_entropy(reference(ids), labels.unsqueeze(1), reduction="none")
        close(losses, mine(expected, replicas))
        for loss, stepper in ((losses, optimizer), (expected, alone)):
            loss.mean().backward()
            stepper.step()
            stepper.clear_grad()
    for part, value in slices(reference, layer, sharers):
        close(part, value)
    for bad in (lambda: layer[0](tensor([12])), lambda: criterion(paddle.ones([1, 5]), tensor([10]))):
        with pytest.raises((ValueError, IndexError)):
            bad()


def check_sequence_parallel():
    sharers = start_fleet(mp_degree=SIZE).get_model_parallel_group()
    paddle.seed(0)
    reference = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 6))
    model = nn.Sequential(
        nn.LayerNorm(6),
        sequence.ColumnSequenceParallelLinear(6, 8, has_bias=True, gather_output=False),
        nn.Tanh(),
        sequence.RowSequenceParallelLinear(8, 6, input_is_parallel=True),
    )
    for parameter in model[0].parameters():
        sequence.mark_as_sequence_parallel_parameter(parameter)
    sequence.register_sequence_parallel_allreduce_hooks(model, 1, False)
    for part, value in slices(reference, model, sharers):
        part.set_value(value)
    batches = [data(step, 8, 2, 6) for step in range(2)]
    run = lambda x: sequence.GatherOp.apply(model(sequence.ScatterOp.apply(x)))  # noqa: E731
    train(run, fleet.distributed_optimizer(momentum(model)), batches)
    train(reference, momentum(reference), batches)
    for part, value in slices(reference, model, sharers):
        close(part, value)


def check_tensor_init_seed():
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs, strategy.tensor_parallel_configs = {"mp_degree": 2}, {"tensor_init_seed": 7}
    fleet.init(is_collective=True, strategy=strategy)
    drawn = paddle.rand([3])
    paddle.seed(7)
    close(drawn, paddle.rand([3]))
    assert meta_parallel.get_rng_state_tracker().seeds_ == {8 + RANK % 2}
    meta_parallel.get_rng_state_tracker().reset()


def check_recompute_replays_named_streams():
    start_fleet(mp_degree=2)
    meta_parallel.model_parallel_random_seed(3)

    def dropped(x):
        with meta_parallel.get_rng_state_tracker().rng_state():
            return F.dropout(x)

    x = paddle.ones([64]).requires_grad_(True)
    (y := fleet.utils.recompute(dropped, x)).backward()
    dist.all_gather(masks := [], y)
    assert x.grad.tolist() == y.tolist() and masks[0].tolist() != masks[1].tolist()


def run_pipeline(stages, **options):
    settings = {"pipeline_configs": {"accumulate_steps": 4, "micro_batch_size": 2}}
    replicas = start_fleet(settings, pp_degree=stages).get_data_parallel_group()
    paddle.seed(0)
    table, hidden = nn.Embedding(9, 6), [nn.Linear(6, 6) for _ in range(3)]
    reference = nn.Sequential(table, hidden[0], nn.Tanh(), hidden[1], nn.Tanh(), hidden[2])

    def logits(table, x):
        return x @ table.weight.t()

    def tied(forward=None):
        return meta_parallel.SharedLayerDesc("table", nn.Embedding, forward, "weight", 9, 6)

    linear = meta_parallel.LayerDesc(nn.Linear, 6, 6)
    described = [
        tied(),
        linear,
        lambda x: (x.tanh(), x > 9),
        lambda pair: pair[0] + pair[1].astype("float32"),
        linear,
        nn.Tanh(),
        linear,
        tied(logits),
    ]
    layer = meta_parallel.PipelineLayer(described, loss_fn=nn.CrossEntropyLoss(), **options)
    owners = {"shared_layers.table": table, "1": hidden[0], "4": hidden[1], "6": hidden[2]}
    pairs = [
        (part, getattr(owners[name.rpartition(".")[0]], name.rpartition(".")[2]))
        for name, part in layer.named_parameters()
    ]
    assert len(pairs) < 7 or layer.get_num_virtual_stages() > 1
    for part, whole in pairs:
        part.set_value(whole)
    model, optimizer, alone = (
        fleet.distributed_model(layer),
        fleet.distributed_optimizer(momentum(layer)),
        momentum(reference),
    )
    for step in range(3):
        ids, labels = (
            tensor(np.random.default_rng(step + seed).integers(9, size=8 * replicas.nranks)) for seed in (0, 5)
        )
        batch = [mine(ids, replicas), mine(labels, replicas)]
        expected = F.cross_entropy(logits(table, reference(ids)), labels, reduction="none")
        close(model.eval_batch(batch, compute_loss=True), mine(expected, replicas).mean())
        close(model.train_batch(batch, optimizer), mine(expected, replicas).mean())
        expected.mean().backward()
        alone.step()
        alone.clear_grad()
    for part, whole in pairs:
        close(part, whole)


def check_pipeline_parallel():
    run_pipeline(SIZE, seg_method=[0, 2, 3, 6] if SIZE == 4 else [0, 3])


def check_pipeline_with_replicas_and_recompute():
    run_pipeline(2, recompute_interval=2)


def check_virtual_pipeline_stages():
    run_pipeline(SIZE, num_virtual_pipeline_stages=2)
    run_pipeline(2, num_virtual_pipeline_stages=3, recompute_interval=1)


def run_static(wrap, seed, batches):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup), paddle.static.scope_guard(paddle.static.Scope()):
        x = paddle.static.data("x", [None, 3, 4, 4])
        model = nn.Sequential(nn.Conv2D(3, 6, 4), nn.Flatten(), mlp())
        wrap(momentum(model)).minimize(model(x).square().mean())
        paddle.seed(seed)
        executor = paddle.static.Executor()
        executor.run(startup)
        for batch in batches:
            executor.run(main, {"x": batch})
        return [np.array(paddle.static.global_scope().find_var(p.name).get_tensor()) for p in model.parameters()]


def check_static_collective_mode():
    batches = [data(step, 16, 3, 4, 4).numpy() for step in range(3)]
    paddle.enable_static()
    expected = run_static(lambda optimizer: optimizer, 0, batches)
    for merged in (1, 2):
        start_fleet({"gradient_merge": merged > 1, "gradient_merge_configs": {"k_steps": merged}})
        parts = [np.split(half, SIZE)[RANK] for batch in batches for half in np.split(batch, merged)]
        for actual, wanted in zip(run_static(fleet.distributed_optimizer, RANK, parts), expected, strict=True):
            assert_allclose(actual, wanted, rtol=2e-4, atol=2e-5)
    with paddle.static.program_guard(program := paddle.static.Program()):
        total, first = paddle.static.data("x", [2]) * 1, paddle.full([1], RANK + 5)
        dist.all_gather(everyone := [], total)
        dist.all_reduce(total)
        dist.broadcast(first, 0)
    fetched = [total, first, everyone[1]] if RANK else []  # a rank takes part even if it wants no result
    results = paddle.static.Executor().run(program, {"x": np.float32([RANK, 1])}, fetched)
    assert [result.tolist() for result in results] == [[sum(RANKS), SIZE], [5], [1, 1]][: len(fetched)]
    paddle.disable_static()


def place():
    print(f"rank {fleet.rank()} is number {fleet.local_rank()} on one of {fleet.node_num()} machines")


if __name__ == "__main__":
    dist.init_parallel_env()
    for name in sys.argv[2:] or [name for name in globals() if name.startswith("check_")]:
        globals()[name]()
        dist.barrier()
        print(f"passed {name}")
