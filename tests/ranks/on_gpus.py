"""Runs checks.py with a GPU for each rank: simulated ones, unless `YULOH_TEST_GPU=1`."""

import runpy
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import paddle
import simulated_gpu

with simulated_gpu.unless_real():
    paddle.distributed.init_parallel_env()
    assert (paddle.get_device(), paddle.distributed.get_backend()) == (
        f"gpu:{1 - paddle.distributed.get_rank()}",
        "NCCL",
    )
    runpy.run_path(str(Path(__file__).with_name("checks.py")), run_name="__main__")
