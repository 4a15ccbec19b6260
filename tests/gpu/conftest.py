"""These tests run on a stand-in for CuPy, or with `YULOH_TEST_GPU=1` on a real GPU."""

import shutil

import pytest

import paddle
import simulated_gpu
from simulated_gpu import IS_REAL


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if not IS_REAL and not shutil.which("g++"):
        pytest.skip("the stand-in for a GPU needs g++")
    with simulated_gpu.unless_real():
        try:
            yield paddle.set_device("gpu")
        finally:
            paddle.set_device("cpu")


@pytest.fixture
def counts():
    """How often the stand-in has launched, multiplied, captured, replayed and waited since the test began."""
    if IS_REAL:
        pytest.skip("only the stand-in counts its calls")
    simulated_gpu.runtime.counts.clear()
    return simulated_gpu.runtime.counts
