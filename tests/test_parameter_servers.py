"""Each test launches this file, whose ranks then run the scenario that their first argument names."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle import static
from paddle.distributed import fleet
from yuloh.distributed.ps.tables import Index

needs_mpi = pytest.mark.skipif(not paddle.distributed.is_available(), reason="needs MPI")


def launch(folder, workers, servers, *command):
    counts = ["--worker_num", str(workers), "--server_num", str(servers)]
    launcher = [sys.executable, "-m", "paddle.distributed.launch", *counts]
    return subprocess.run([*launcher, *command], cwd=folder, capture_output=True, text=True, timeout=200)


def passes(folder, workers, servers, scenario):
    result = launch(folder, workers, servers, __file__, scenario.__name__)
    assert result.returncode == 0, result.stderr


def test_the_index_agrees_with_a_dict():
    index, expected, random = Index(), {}, np.random.default_rng(0)
    for size in (0, 1, 5, 300, 2000, 2000):
        ids = np.unique(random.integers(-3000, 3000, size) << random.choice([0, 40], size))
        found = index.find(ids)
        assert found.tolist() == [expected.get(id, -1) for id in ids]
        index.add(ids[found < 0])
        expected |= {id: number for number, id in enumerate(ids[found < 0], len(expected))}
    assert index.ids.tolist() == list(expected)


def network():
    """Two slots share a table whose first values depend on the row. The loss is a mean over the samples."""
    paddle.seed(1)
    table = paddle.ParamAttr("table", paddle.nn.initializer.Assign(np.sin(np.arange(200.0)).reshape(50, 4)))
    slots = [
        static.nn.sparse_embedding(static.data(name, [-1, 1], "int64"), [50, 4], 0, param_attr=table) for name in "ab"
    ]
    output = static.nn.fc(static.nn.fc(paddle.concat(slots, 1), 3, activation="tanh"), 1)
    return output, ((output - 1) ** 2).mean()


def adam():
    rate = paddle.optimizer.lr.ExponentialDecay(0.1, 0.9)
    return paddle.optimizer.Adam(rate, lazy_mode=True), rate


def feed(step, part=slice(None)):
    return dict(zip("ab", np.random.default_rng(step).integers(0, 20, (2, 8, 1))[:, part]))


def alone(steps):
    """The outputs after each of these steps, without servers."""
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        with paddle.utils.unique_name.guard():
            (output, loss), (optimizer, rate) = network(), adam()
        optimizer.minimize(loss)
        (executor := static.Executor()).run(static.default_startup_program())
        for step, part in steps:
            executor.run(feed=feed(step, part))
            rate.step()
        return executor.run(static.default_main_program().clone(for_test=True), feed(0), [output.name])[0]


def start(optimizer, loss, asynchronous=False, saved=None, k_steps=-1):
    """A server serves, and never returns."""
    strategy = fleet.DistributedStrategy()
    strategy.a_sync, strategy.a_sync_configs = asynchronous, {"k_steps": k_steps}
    fleet.distributed_optimizer(optimizer, strategy).minimize(loss)
    if fleet.is_server():
        fleet.init_server(saved)
        fleet.run_server()
        sys.exit()
    (executor := static.Executor()).run(static.default_startup_program())
    fleet.init_worker()
    return executor, static.default_main_program().clone(for_test=True)


STEPS = [(0, slice(None)), (1, slice(None)), (2, slice(None)), (3, slice(4))]  # only one worker has a last batch


def synchronous():
    (output, loss), (optimizer, rate) = network(), adam()
    executor, testing = start(optimizer, loss)
    assert (fleet.worker_num(), fleet.server_num()) == (2, 2) and static.global_scope().find_var("table") is None
    index = fleet.worker_index()
    for step in range(4 - index):
        executor.run(feed=feed(step, slice(4 * index, 4 * index + 4)))
        rate.step()
    fleet.barrier_worker()
    fleet.save_persistables(executor, "saved")
    fleet.save_inference_model(executor, "exported", ["a", "b"], [output])
    fleet.barrier_worker()
    executor.run(feed=feed(9))
    fleet.load_model("saved")
    assert_allclose(executor.run(testing, feed(0), [output.name])[0], alone(STEPS), atol=1e-5)

    slot = static.data("slot", [-1, 1], "int64", lod_level=1)
    Path(f"part{index}").write_text("".join(f"1 key{n} 1 {n * index}\n" for n in range(1, 41)))
    for merge_size, total in (-1, 80), (2, 40):
        dataset = paddle.distributed.InMemoryDataset()
        dataset.init(batch_size=99, use_var=[slot], parse_ins_id=True, merge_size=merge_size)
        dataset.set_filelist(fleet.util.get_file_shard(["part0", "part1"]))
        dataset.load_into_memory()
        dataset.global_shuffle(fleet)
        own = np.array(next(dataset._feeds())["slot"]).sum()
        assert dataset.get_shuffle_data_size(fleet) == total and 0 < own < fleet.util.all_reduce(own) == 820


def resumed():
    (output, loss), (optimizer, rate) = network(), adam()
    executor, testing = start(optimizer, loss, saved="saved")
    rate.step(4)
    executor.run(feed=feed(4))
    assert_allclose(executor.run(testing, feed(0), [output.name])[0], alone([*STEPS, (4, slice(None))]), atol=1e-5)
    with pytest.raises(FileNotFoundError):
        fleet.load_model("missing")
    program, _, fetched = static.load_inference_model("exported/model", executor)
    assert_allclose(executor.run(program, feed(0), fetched)[0], alone(STEPS), atol=1e-5)


@needs_mpi
def test_synchronous_training_matches_one_process_and_resumes_on_other_servers(tmp_path):
    passes(tmp_path, 2, 2, synchronous)
    passes(tmp_path, 1, 1, resumed)


@needs_mpi
def test_tables_that_the_first_release_saved_still_resume(tmp_path):
    """The folder holds what `synchronous` wrote."""
    shutil.copytree(Path(__file__).with_name("fixtures") / "yuloh/servers", tmp_path, dirs_exist_ok=True)
    passes(tmp_path, 1, 1, resumed)


def growing():
    ids = static.data("ids", [-1, 1], "int64")
    first_values = paddle.ParamAttr(initializer=paddle.nn.initializer.Uniform(100, 101))
    rows = static.nn.sparse_embedding(ids, [10**12, 2], param_attr=first_values)
    executor, testing = start(paddle.optimizer.SGD(1, grad_clip=paddle.nn.ClipGradByValue(2)), rows.sum(), True)
    shared, rare, unseen = -(2**63), 2**62, 5

    def run(program, *some):
        return executor.run(program, {"ids": np.array(some)[:, None]}, [rows.name])[0]

    for _ in range(3 if fleet.is_first_worker() else 4):
        run(None, shared, shared, shared, rare)
    fleet.barrier_worker()
    if fleet.is_first_worker():
        found = run(testing, shared, rare, unseen)
        assert (found // 1).tolist() == [[86, 86], [93, 93], [0, 0]] and len(np.unique(found % 1)) == 5
        fleet.save_one_table(0, "table")
        fleet.shrink(1)
        run(None, shared)
        fleet.shrink(1)
        assert (run(testing, shared, rare) // 1).tolist() == [[85, 85], [0, 0]]
        fleet.load_one_table(0, "table")
        assert (run(testing, shared, rare, unseen) == found).all()


@needs_mpi
def test_asynchronous_tables_grow_shrink_and_load(tmp_path):
    passes(tmp_path, 2, 1, growing)


def choosy():
    ids, ones = static.data("ids", [-1, 1], "int64"), paddle.nn.initializer.Constant(1.0)
    entries = paddle.distributed.CountFilterEntry(3), paddle.distributed.ProbabilityEntry(0.25)
    rows = [static.nn.sparse_embedding(ids, [9, 1], entry=e, param_attr=paddle.ParamAttr(None, ones)) for e in entries]
    executor, testing = start(paddle.optimizer.SGD(0.125), sum(rows).sum())

    def run(program, some):
        return [
            found.ravel() for found in executor.run(program, {"ids": np.array(some)[:, None]}, [r.name for r in rows])
        ]

    seen = [run(None, some)[0].tolist() for some in ([5, 6], [5, 7], [5, 6], [5, 6])]
    assert seen == [[0, 0], [0, 0], [1, 0], [0.875, 1]] and run(testing, [7, 7])[0].tolist() == [0, 0]
    assert 900 < run(None, range(100, 4100))[1].sum() < 1100
    fleet.print_table_stat(0)


@needs_mpi
def test_entries_keep_rare_ids_out(tmp_path):
    result = launch(tmp_path, 1, 1, __file__, "choosy")
    assert result.returncode == 0 and "have [2] rows" in result.stdout, result.stderr


def test_an_entry_without_servers_is_refused():
    paddle.enable_static()
    try:
        with static.program_guard(program := static.Program(), startup := static.Program()):
            ids = static.data("ids", [1, 1], "int64")
            rows = static.nn.sparse_embedding(ids, [9, 1], entry=paddle.distributed.CountFilterEntry(2))
        static.Executor().run(startup)
        with pytest.raises(NotImplementedError, match="--server_num"):
            static.Executor().run(program, {"ids": np.ones((1, 1), "int64")}, [rows])
    finally:
        paddle.disable_static()


def geo():
    ids, zeros = static.data("ids", [-1, 1], "int64"), paddle.ParamAttr("table", paddle.nn.initializer.Constant(0.0))
    rows = static.nn.sparse_embedding(ids, [4, 1], param_attr=zeros)
    executor, _ = start(paddle.optimizer.SGD(1), -rows.sum(), asynchronous=True, k_steps=3)
    index, table = fleet.worker_index(), static.global_scope().find_var("table").get_tensor()

    def after(steps):
        for _ in range(steps):
            executor.run(feed={"ids": np.array([[index], [2]])})
        fleet.barrier_worker()
        return np.array(table).ravel().tolist()

    assert after(2) == [[2, 0, 2, 0], [0, 2, 2, 0]][index]
    assert after(1 - index) == [[1.5, 0, 1.5, 0], [0, 2, 2, 0]][index]
    assert after(index) == [[1.5, 0, 1.5, 0], [1.5, 1.5, 3, 0]][index]
    after(1 - index)
    fleet.save_persistables(executor, "saved")
    fleet.load_model("saved")
    assert after(0) == [2, 1.5, 3.5, 0]
    assert fleet.metrics.sum("table").ravel().tolist() == [4, 3, 7, 0] and fleet.node_num() == 1
    assert fleet.metrics.auc([[0, 1, 3 * index]], [[2 * index, 1, 1]]) == pytest.approx((2 * 3 + 3 * 5) / (5 * 6))


@needs_mpi
def test_geo_sgd_averages_the_workers_changes_every_few_steps(tmp_path):
    passes(tmp_path, 2, 1, geo)


def forgetful():
    start(paddle.optimizer.SGD(), network()[1])
    sys.exit()


@needs_mpi
def test_a_worker_that_leaves_without_stopping_ends_the_job(tmp_path):
    result = launch(tmp_path, 1, 1, __file__, "forgetful")
    assert result.returncode and "rank 0 has exited" in result.stderr


@needs_mpi
def test_the_example_learns_as_much_with_servers_as_alone(tmp_path):
    command = [Path(__file__).parents[1] / "examples/train_ctr.py", "--samples", "20000", "--epochs", "1"]
    results = [launch(tmp_path, *counts, *command) for counts in ((1, 0), (2, 2))]
    assert not any(result.returncode for result in results), [result.stderr for result in results]
    without, with_servers = (float(re.search(r"AUC ([\d.]+)", result.stdout)[1]) for result in results)
    assert without > 0.7 and abs(without - with_servers) < 0.01


if __name__ == "__main__":
    paddle.enable_static()
    fleet.init()
    globals()[sys.argv[1]]()
    fleet.stop_worker()
