"""The pool of native threads that share the tasks of a launch.

Each thread starts on its own share of the tasks, so that successive kernels find their data in the same core's
cache, and then takes from the others. The launching thread never waits for a worker that has not begun, so a
sleeping worker or a busy core costs only its help. Workers spin for a moment after a launch, then sleep.

A seat's state orders everything else, which matters where memory is weakly ordered: posting publishes the launch's
fields and all earlier results to the worker, and its return to idle publishes its own results.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import routine
from yuloh.engine.cpu.language import Expr, Function, Number, Pointer
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import BOOL, INT64
from yuloh.engine.forking import register_at_fork

# The pool is an array of records, each on cache lines of its own: a header, then a seat per thread.
_RECORD = 16
_TAKEN, _THREADS, _ACQUIRE, _RELEASE, _KERNEL, _INTEGERS, _POINTERS, _CLOCK, _LAST_STALL, _ALONE_UNTIL = range(10)
_STATE, _LOCK, _INDEX, _YIELD, _NEXT, _END = 0, 1, 2, 3, 8, 9
_IDLE, _POSTED, _RUNNING, _ASLEEP = range(4)
_SPINS = 30_000  # about half a millisecond, which outlasts the Python between two operators
_UNYIELDING = 1024  # spins, after which a worker offers its core, in case the launching thread is waiting for it
_NAP, _ALONE = 50, 100_000  # microseconds
MANY_LAUNCHES = 16
MOST_THREADS = os.cpu_count() or 1  # also in a forked child, which inherits plans
_TRIAL, _REST, _LONG_RUN = 6, 50, 0.003  # runs each way; how much longer a verdict holds than they took; seconds
_CLOCK_WRITES = sys.version_info >= (3, 13)  # its reading, through a pointer. The older function returns it


def _cores_of(process: int) -> int:
    return len(os.sched_getaffinity(process)) if hasattr(os, "sched_getaffinity") else MOST_THREADS


def _ranks_here() -> int:
    """How many processes of an MPI job share this machine. Slurm writes `4(x2),3` for three machines."""
    names = "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"
    counts = next(filter(None, map(os.environ.get, names)), "1").split(",")
    return max(int(count.partition("(")[0]) for count in counts)


@functools.cache
def thread_count() -> int:
    """The cores that the affinity mask and the cgroup's quota allow, and at most `OMP_NUM_THREADS`.

    Without that variable, the ranks of a job share their launcher's cores equally.
    """
    limits, ranks = [MOST_THREADS, _cores_of(0)], 1 if os.environ.get("OMP_NUM_THREADS") else _ranks_here()
    if ranks > 1:
        limits.append(max(_cores_of(os.getppid()) // ranks, 1))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", file).read_text() for file in files).split()
            limits.append(math.ceil(int(quota) / int(period) / ranks))
    with contextlib.suppress(ValueError):
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]))
    return min(limit for limit in limits if limit > 0)


def _seat(pool: Pointer, index: Number) -> Pointer:
    return pool + (index + 1) * _RECORD


def _pause(f: Function) -> None:
    name, *arguments = current_target().pause
    f.intrinsic(name, arguments)


def _run_tasks(f: Function, pool: Pointer, own: Number) -> None:
    threads, kernel, integers, pointers = (pool[field] for field in (_THREADS, _KERNEL, _INTEGERS, _POINTERS))
    for turn in f.loop(0, threads):
        seat = _seat(pool, (turn + own) % threads)
        task = f.variable((seat + _NEXT).atomic("add", 1))
        with f.as_long_as(lambda: task.value < seat[_END]):  # noqa: B023 - called at once
            f.call(kernel, integers, pointers, task.value, own)
            task.value = (seat + _NEXT).atomic("add", 1)


@routine(1)
def _worker(f: Function) -> None:
    seat = f.arguments[0].as_pointer(INT64)
    pool, state, spins = seat + (-1 - seat[_INDEX]) * _RECORD, seat + _STATE, f.variable(0)
    with f.as_long_as(lambda: f.constant(0) == 0):
        with f.when(state.atomic_load() == _POSTED):
            spins.value = 0
            with f.when(state.replace_if(_POSTED, _RUNNING)):
                _run_tasks(f, pool, seat[_INDEX])
                state.atomic("xchg", _IDLE)
        _pause(f)
        spins.value += 1
        with f.when(spins.value % _UNYIELDING == 0):
            f.call(seat[_YIELD])
        with f.when(spins.value > _SPINS), f.when(state.replace_if(_IDLE, _ASLEEP)):
            f.call(pool[_ACQUIRE], seat[_LOCK], -1, 0)
            spins.value = 0


def now(f: Function, pool: Pointer) -> Expr:
    """In microseconds."""
    reading = f.scratch(INT64, 1)
    returned = f.call(pool[_CLOCK], reading)
    return (reading[0] if _CLOCK_WRITES else returned) // 1000


def _await_worker(f: Function, pool: Pointer, state: Pointer, started: Expr, share: Expr) -> None:
    """A worker that takes far longer than a task has lost its core. If that keeps happening, do without workers."""
    spins, since = f.variable(0), f.variable(0)
    with f.as_long_as(lambda: state.atomic_load() == _RUNNING):
        _pause(f)
        spins.value += 1
        with f.when(spins.value == _SPINS // 2):
            since.value = now(f, pool)
        with f.when(spins.value > _SPINS // 2):
            f.call(pool[_ACQUIRE], _seat(pool, 0)[_LOCK], _NAP, 0)  # which offers it this core
    with f.when(since.value > 0):
        ended = now(f, pool)
        with f.when((ended - since.value) * share > (since.value - started) * 2):
            with f.when(ended < pool[_LAST_STALL].at_least(pool[_ALONE_UNTIL]) + _ALONE // 4):
                (pool + _ALONE_UNTIL).atomic("xchg", ended + _ALONE)
            pool[_LAST_STALL] = ended


def launch(f: Function, pool: Pointer, kernel: Expr, integers: Pointer, pointers: Pointer, tasks: Expr) -> None:
    """Emit the code that runs all tasks of a kernel. If another Python thread has the pool, this one works alone."""
    started, granted = now(f, pool), f.variable(f.constant(0, BOOL))
    with f.when(started > (pool + _ALONE_UNTIL).atomic_load()):
        granted.value = (pool + _TAKEN).replace_if(0, 1)
    with f.when(~granted.value):
        for task in f.loop(0, tasks):
            f.call(kernel, integers, pointers, task, 0)
    with f.when(granted.value):
        pool[_KERNEL], pool[_INTEGERS], pool[_POINTERS] = kernel, integers.address(), pointers.address()
        threads = pool[_THREADS]
        helpers = threads.at_most(tasks)
        for index in f.loop(0, threads):
            seat = _seat(pool, index)
            seat[_NEXT], seat[_END] = tasks * index // helpers, (tasks * (index + 1) // helpers).at_most(tasks)
        for index in f.loop(1, helpers):
            seat = _seat(pool, index)
            with f.when((seat + _STATE).atomic("xchg", _POSTED) == _ASLEEP):
                f.call(pool[_RELEASE], seat[_LOCK])
        _run_tasks(f, pool, 0)
        for index in f.loop(1, helpers):
            state = _seat(pool, index) + _STATE
            state.replace_if(_POSTED, _IDLE)
            _await_worker(f, pool, state, started, tasks // helpers)
        (pool + _TAKEN).atomic("xchg", 0)


class AloneIfQuicker:
    """Runs a table of many small launches with the workers or without, and now and then times both ways.

    Such launches pass their data from core to core. What that costs depends on whether the cores share a cache, and
    a virtual machine's move. The results are the same either way.
    """

    def __init__(self, run: Callable[..., int]) -> None:
        self._run, self._alone, self._settled_until, self._seconds = run, False, 0.0, list[float]()

    def __call__(self, table: Any, arrays: Any, pool: int, bookmark: int) -> int:
        if (start := time.perf_counter()) < self._settled_until:
            return self._run(table, arrays, 0 if self._alone else pool, bookmark)
        seconds = self._seconds
        status = self._run(table, arrays, 0 if self._alone != (len(seconds) >= _TRIAL) else pool, bookmark)
        seconds.append(time.perf_counter() - start)
        if len(seconds) >= _TRIAL:
            usual, others = statistics.median(seconds[:_TRIAL]), seconds[_TRIAL:]
            is_hopeless = (usual > _LONG_RUN and not self._alone) or (len(others) > 1 and min(others) > 1.5 * usual)
            if is_hopeless or len(others) >= _TRIAL:
                self._alone ^= not is_hopeless and statistics.median(others) < usual
                self._settled_until, self._seconds = start + _REST * sum(others or seconds), []
        return status


def _python_api(name: str, *arguments: type) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))


@functools.cache
def pool_address() -> int:
    """Start the workers. CPython's own threads, locks and clock are portable, and these never touch the interpreter."""
    word, count = ctypes.c_void_p, thread_count()
    size = (count + 1) * _RECORD
    address = (_python_api("PyMem_RawCalloc", word, word)(size + _RECORD, 8) + 127) & -128  # never freed
    pool = np.ctypeslib.as_array((ctypes.c_int64 * size).from_address(address)).reshape(-1, _RECORD)
    acquire, release = (
        _python_api("PyThread_acquire_lock_timed", word, word, word),
        _python_api("PyThread_release_lock", word),
    )
    clock = _python_api("PyTime_MonotonicRaw" if _CLOCK_WRITES else "_PyTime_GetMonotonicClock")
    functions = [ctypes.cast(function, word).value for function in (acquire, release, clock)]
    pool[0, [_THREADS, _ACQUIRE, _RELEASE, _CLOCK]] = count, *functions
    offer = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    pool[1:, _YIELD] = ctypes.cast(offer, word).value
    for index, seat in enumerate(pool[1:]):
        seat[_INDEX], seat[_LOCK] = index, (lock := _python_api("PyThread_allocate_lock")())
        acquire(lock, 0, 0)  # held, so that acquiring it again is sleeping
        if index:
            _python_api("PyThread_start_new_thread", word, word)(_worker(), seat.ctypes.data)
    return address


def _forget_pool() -> None:
    """A child has none of its parent's threads, and may be given other limits."""
    pool_address.cache_clear()
    thread_count.cache_clear()


register_at_fork(after_in_child=_forget_pool)
