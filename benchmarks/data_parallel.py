"""Images a second of ResNet-18 training, for one single-threaded rank and for several. Each rank has a whole batch.

The same ranks also run without exchanging gradients, which shows how far the machine itself scales.
"""

import argparse
import os
import statistics
import time

import paddle
import paddle.distributed as dist


def train(options, exchanges):
    """This rank's median seconds for a step."""
    model = paddle.vision.models.resnet18()
    model = paddle.DataParallel(model) if exchanges else model
    optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
    images, labels = (
        paddle.randn([options.batch, 3, options.size, options.size]),
        paddle.randint(0, 1000, [options.batch]),
    )
    seconds = []
    for _ in range(options.warmup + options.steps):
        dist.barrier()
        start = time.perf_counter()
        paddle.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[options.warmup :])


def throughput(options, ranks, exchanges=True):
    job = dist.spawn(train, (options, exchanges), ranks)
    return ranks * options.batch / max(queue.get() for queue in job.return_queues)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"ranks": 2, "batch": 32, "size": 224, "steps": 7, "warmup": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"1 rank: {(alone := throughput(options, 1)):.1f} images/s")
    for label, exchanges in (("in DataParallel", True), ("exchanging nothing", False)):
        rate = throughput(options, options.ranks, exchanges)
        print(f"{options.ranks} ranks {label}: {rate:.1f} images/s, {rate / alone:.2f}x")
