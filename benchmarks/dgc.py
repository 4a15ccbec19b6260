"""Deep gradient compression against dense momentum on Fashion-MNIST: the bytes that a rank sends, and the loss curves.

python -m paddle.distributed.launch --nproc_per_node 2 benchmarks/dgc.py --data /usr/share/datasets/fashion-mnist

Bytes are counted as they are handed to MPI, for all the parameters, with the small ones that are never compressed.
"""

import argparse
from pathlib import Path

import numpy as np

import paddle
from paddle import static
from paddle.distributed import fleet
from yuloh.distributed.group import Group

WINDOW = 100  # steps in each point of a curve

sizes_sent = []


def counting(collective):
    def counted(group, array, *arguments):
        sizes_sent.append(array.nbytes)
        return collective(group, array, *arguments)

    return counted


def load(folder, mode):
    stem = {"train": "train", "test": "t10k"}[mode]
    paths = (str(next(folder.glob(f"{stem}-{kind}*"))) for kind in ("images", "labels"))
    images, labels = zip(*paddle.vision.datasets.FashionMNIST(*paths, mode, download=False, backend="cv2"))
    return np.reshape(images, (-1, 784)).astype("float32") / 255, np.reshape(labels, (-1, 1))


def train(compress, training, test, options):
    """The loss and the bytes sent at each step, and the test accuracy."""
    paddle.seed(0)
    hidden, label = static.data("image", [-1, 784], "float32"), static.data("label", [-1, 1], "int64")
    for _ in range(2):
        hidden = static.nn.fc(hidden, 1024, activation="relu")
    logits = static.nn.fc(hidden, 10)
    loss, accuracy = paddle.nn.functional.cross_entropy(logits, label), static.accuracy(logits, label)
    testing = static.default_main_program().clone(for_test=True)
    strategy = fleet.DistributedStrategy()
    strategy.dgc = compress
    strategy.dgc_configs = {"rampup_step": options.rampup, "sparsity": [0.75, 0.9375, 0.984375, 0.996, 0.999]}
    fleet.distributed_optimizer(paddle.optimizer.Momentum(0.02, 0.9), strategy).minimize(loss)
    (executor := static.Executor()).run(static.default_startup_program())

    random, losses, sent = np.random.default_rng(fleet.worker_index()), [], []
    for _ in range(options.steps):
        chosen = random.integers(len(training[0]), size=64)
        sizes_sent.clear()
        losses += executor.run(feed={"image": training[0][chosen], "label": training[1][chosen]}, fetch_list=[loss])
        sent.append(sum(sizes_sent))
    return np.array(losses), np.array(sent), executor.run(testing, dict(zip(("image", "label"), test)), [accuracy])[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rampup", type=int, default=250, help="the steps in which sparsity goes from 75%% to 99.9%%")
    options = parser.parse_args()
    fleet.init(is_collective=True)
    if fleet.worker_num() < 2 or options.steps <= options.rampup:
        parser.error("this needs at least two ranks, and more steps than the ramp has")
    Group.all_reduce, Group.all_gather = counting(Group.all_reduce), counting(Group.all_gather)
    data, results = [load(options.data, mode) for mode in ("train", "test")], []
    paddle.enable_static()
    for compress in False, True:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
            results.append(train(compress, *data, options))

    losses, (dense, sparse), accuracies = zip(*results)
    print(f"{'steps':>9} {'dense':>8} {'DGC':>8}")
    for start in range(0, options.steps, WINDOW):
        print(f"{start + WINDOW:9}", *(f"{curve[start : start + WINDOW].mean():8.4f}" for curve in losses))
    print(f"{'accuracy':>9}", *(f"{accuracy.item():8.4f}" for accuracy in accuracies))
    print(f"A step at 99.9% sends {sparse[-1]:,} bytes of {dense[-1]:,}, or {sparse[-1] / dense[-1]:.2%}.")
    print(f"With the ramp, the run sent {sparse.sum() / dense.sum():.2%}.")


if __name__ == "__main__":
    main()
