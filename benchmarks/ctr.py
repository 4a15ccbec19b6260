"""Loading and training speed of the wide-and-deep example. Run it with Yuloh's Python, and with Paddle 2.6's.

python benchmarks/ctr.py [--optimizer adam] [--threads 2]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import paddle

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
import train_ctr


def median_seconds(action, repeats):
    """After one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=200_000)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2, help="the dataset's thread_num")
    parser.add_argument("--optimizer", choices=["sgd", "adam"], default="sgd")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    os.chdir(tempfile.gettempdir())  # Paddle leaves a description of each run in the working folder
    paddle.enable_static()
    inputs, prediction, loss = train_ctr.network()
    metrics = [paddle.static.accuracy(prediction, inputs[-1]), paddle.static.auc(prediction, inputs[-1])[0]]
    adam = options.optimizer == "adam"
    (paddle.optimizer.Adam(0.001, lazy_mode=True) if adam else paddle.optimizer.SGD(0.1)).minimize(loss)
    executor, program = paddle.static.Executor(paddle.CPUPlace()), paddle.static.default_main_program()
    executor.run(paddle.static.default_startup_program())

    with tempfile.TemporaryDirectory() as folder:
        train_ctr.write_clicks(Path(folder), options.samples)

        def load():
            dataset = paddle.distributed.InMemoryDataset()
            dataset.init(batch_size=options.batch_size, thread_num=options.threads, use_var=inputs)
            dataset.set_filelist(sorted(map(str, Path(folder, "train").iterdir())))
            dataset.load_into_memory()
            return dataset

        loading, dataset = median_seconds(load, options.repeats), load()

    def train():
        executor.train_from_dataset(
            program, dataset, fetch_list=metrics, fetch_info=["accuracy", "AUC"], print_period=10**9
        )

    count, training = dataset.get_memory_data_size(), median_seconds(train, options.repeats)
    name = "Yuloh" if "yuloh" in sys.modules else f"Paddle {paddle.__version__}"
    print(f"{name}: loads {count:,} samples in {loading:.3f} s, and trains on {count / training:,.0f} samples a second")


if __name__ == "__main__":
    main()
