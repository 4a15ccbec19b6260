"""Training without what only Linux, or only POSIX, has. It finds needless calls, and is no test of another system."""

import subprocess
import sys

from processes import environment
from training import Run

import paddle

SCRIPT = """
import mmap, multiprocessing, os, signal, sys, time
import concurrent.futures.thread, logging, random, llvmlite.binding, numpy.random  # which know the real system

MISSING = {
    os: "fork register_at_fork sched_getaffinity sched_yield memfd_create killpg setsid sysconf",
    signal: "SIGPIPE SIGHUP SIGQUIT",
    time: "CLOCK_MONOTONIC clock_gettime",
    mmap: "MADV_HUGEPAGE MAP_PRIVATE MAP_ANONYMOUS",
}
for module, names in MISSING.items():
    for name in names.split():
        vars(module).pop(name, None)

import paddle
from training import Run

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    paddle.seed(0)
    Run(compiled=True).train(2).save(sys.argv[1])
    rows = paddle.io.TensorDataset([paddle.ones([4, 50_000])])
    assert [batch.sum().item() for (batch,) in paddle.io.DataLoader(rows, batch_size=2, num_workers=1)] == [1e5] * 2
    assert paddle.distributed.QueueDataset and paddle.distributed.fleet.worker_num() == 1
    print(Run().load(sys.argv[1]).digest())
"""


def test_training_saving_and_spawned_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script, tmp_path / "state"], env=environment(), capture_output=True)
    paddle.seed(0)
    assert done.stdout.decode().strip() == Run(compiled=True).train(2).digest(), done.stderr.decode()
