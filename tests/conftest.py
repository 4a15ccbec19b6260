import contextlib

import pytest

from yuloh.core.operator import forget_plans
from yuloh.engine.cpu import CPU


@contextlib.contextmanager
def _kernel_threshold(work):
    before, CPU.kernel_threshold = CPU.kernel_threshold, work
    forget_plans()
    try:
        yield
    finally:
        CPU.kernel_threshold = before
        forget_plans()


@pytest.fixture
def backend():
    """`with backend("numpy"):` or `with backend("kernels"):` runs every operator that way, whatever its size."""
    return lambda name: _kernel_threshold({"numpy": float("inf"), "kernels": 0}[name])
