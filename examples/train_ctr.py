"""Train a wide-and-deep model of click-through rates from slot files, and measure its AUC on held-out ones.

python examples/train_ctr.py                alone, on synthetic clicks
python examples/train_ctr.py --data DIR     on the files in DIR/train and DIR/test
python -m paddle.distributed.launch --worker_num 2 --server_num 2 examples/train_ctr.py

A line has the deep side's ids, the wide side's ids and the click, each after its count: `2 8 9 1 35 1 0`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import paddle
from paddle import static
from paddle.distributed import fleet

VOCABULARY = 100_000


def write_clicks(folder, train_samples, test_samples=10_000, files=4):
    """A few ids are common and most are rare. Each has a hidden effect on the odds of a click."""
    random = np.random.default_rng(0)
    effects, popular = random.normal(0, 0.6, (2, VOCABULARY)), 1 + random.permutation(VOCABULARY - 1)
    for part, count in (("train", train_samples // files), ("test", test_samples // files)):
        (folder / part).mkdir(parents=True)
        for index in range(files):
            deep, wide = (popular[(len(popular) ** random.random((count, n))).astype(int) - 1] for n in (16, 8))
            odds = effects[0, deep].sum(1) + effects[1, wide].sum(1)
            clicks = odds - odds.mean() > random.logistic(size=count)
            slots = [np.insert(slot, 0, slot.shape[1], 1) for slot in (deep, wide, clicks[:, None].astype(int))]
            np.savetxt(folder / part / f"part-{index}", np.hstack(slots), "%d")


def network():
    """The input variables, the probabilities of no click and of a click, and the loss."""

    def small():
        return paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(0.01))

    def pooled(ids, width, padding_idx=None):
        rows = static.nn.embedding(ids, [VOCABULARY, width], True, padding_idx=padding_idx, param_attr=small())
        return static.nn.sequence_pool(rows, "sum").reshape([-1, width])

    deep_ids, wide_ids = (static.data(name, [-1, 1], "int64", lod_level=1) for name in ("dnn_data", "lr_data"))
    click = static.data("click", [-1, 1], "int64")
    deep = pooled(deep_ids, 128, padding_idx=0)
    for width in (128, 64, 32, 1):
        deep = static.nn.fc(deep, width, weight_attr=small(), activation="relu")
    # Both sides start out positive. If they pulled one way, early steps would shut the deep side's one ReLU for good.
    opposed = paddle.ParamAttr(initializer=paddle.nn.initializer.Assign(np.array([[1, -1], [-1, 1]], "float32")))
    prediction = static.nn.fc(paddle.concat([deep, pooled(wide_ids, 1)], 1), 2, 1, opposed, activation="softmax")
    loss = paddle.nn.functional.cross_entropy(prediction, click, use_softmax=False)
    return [deep_ids, wide_ids, click], prediction, loss


def loaded(files, inputs, batch_size):
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(batch_size=batch_size, thread_num=2, use_var=inputs)
    dataset.set_filelist(sorted(map(str, files)))
    dataset.load_into_memory()
    return dataset


def evaluate(executor, program, dataset, prediction):
    """The AUC and the accuracy over a whole dataset."""
    program = program.clone(for_test=True)
    with static.program_guard(program, startup := static.Program()):
        scores, click = map(program.global_block().var, (prediction.name, "click"))
        metrics = [static.auc(scores, click)[0], static.accuracy(scores, click)]
    executor.run(startup)
    batches = paddle.base.io.DataLoader.from_dataset(dataset, static.cpu_places(), drop_last=False)
    aucs, accuracies, sizes = zip(*((*executor.run(program, b, metrics), b[0]["click"].shape()[0]) for b in batches))
    return aucs[-1].item(), np.average(np.ravel(accuracies), weights=sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with slot files in train/ and test/")
    parser.add_argument("--samples", type=int, default=100_000, help="how many synthetic samples to train on")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=128, help="for each step, of all the workers together")
    parser.add_argument("--asynchronous", action="store_true", help="servers do not wait for all the workers")
    parser.add_argument("--output", type=Path, help="a folder for a checkpoint and an inference model")
    options = parser.parse_args()

    paddle.enable_static()
    paddle.seed(0)
    fleet.init(fleet.PaddleCloudRoleMaker())
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = options.asynchronous
    inputs, prediction, loss = network()
    fleet.distributed_optimizer(paddle.optimizer.Adam(0.001, lazy_mode=True), strategy).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        return fleet.run_server()

    executor, program = static.Executor(paddle.CPUPlace()), static.default_main_program()
    executor.run(static.default_startup_program())
    fleet.init_worker()
    with tempfile.TemporaryDirectory() as scratch:
        if (folder := options.data) is None:
            write_clicks(folder := Path(scratch), options.samples)
        own_files = fleet.util.get_file_shard(sorted((folder / "train").iterdir()))
        train = loaded(own_files, inputs, max(options.batch_size // fleet.worker_num(), 1))
        test = loaded((folder / "test").iterdir(), inputs, 1024)

    for epoch in range(1, options.epochs + 1):
        train.global_shuffle(fleet)
        start = time.perf_counter()
        executor.train_from_dataset(program, train)
        speed = train.get_memory_data_size(fleet) / (time.perf_counter() - start)
        if fleet.is_first_worker():
            auc, accuracy = evaluate(executor, program, test, prediction)
            print(f"epoch {epoch}: test AUC {auc:.4f}, accuracy {accuracy:.4f}, {speed:,.0f} samples a second")
    if options.output:
        fleet.save_persistables(executor, options.output / "checkpoint")
        fleet.save_inference_model(executor, options.output, ["dnn_data", "lr_data"], [prediction])
    fleet.stop_worker()


if __name__ == "__main__":
    main()
