"""The connection to the other ranks: making it, waiting on it, and ending the job when a rank fails or leaves early.

MPI's own waits spin, ignore Ctrl-C and never notice a peer that has exited. So every operation is started without
blocking and is then polled here.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import ctypes
import faulthandler
import functools
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from yuloh.distributed.environment import default_timeout, position

INSTALL = "pip install 'yuloh[distributed]'"

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

# A short wait only offers the core to others. A longer one naps, though briefly, since MPI moves data only when polled.
_BUSY_SECONDS, _PATIENT_SECONDS, _SHORT_NAP, _LONG_NAP = 0.01, 1.0, 5e-5, 5e-4
_offer_core = getattr(os, "sched_yield", lambda: time.sleep(0))  # Windows has only the second


def wait_until(is_done: Callable[[], Any], check: Callable[[float], None] = lambda waited: None) -> None:
    """Poll `is_done`. Once that has taken a while, also call `check` with the seconds so far, which may raise."""
    start = time.monotonic()
    while not is_done():
        if (waited := time.monotonic() - start) < _BUSY_SECONDS:
            _offer_core()
        elif waited < _PATIENT_SECONDS:
            time.sleep(_SHORT_NAP)
        else:
            check(waited)
            time.sleep(_LONG_NAP)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    time.sleep(0.2)  # a launcher that ends the job drops what it has not yet passed on


def _fail(process: int, report: Callable[..., Any], *error: Any) -> None:
    if os.getpid() != process:  # a fork
        return report(*error)
    here = position()
    print(f"Rank {here.rank} of {here.size} failed:", file=sys.stderr)
    report(*error)
    if is_connected():
        connect().abort(1)
    _flush_output()
    # mpiexec overlooks a plain exit before MPI has started, and the others wait.
    signal.raise_signal(getattr(signal, "SIGKILL", signal.SIGTERM))


def _end_job_on_error() -> None:
    if getattr(sys.excepthook, "func", None) is not _fail:
        sys.excepthook = functools.partial(_fail, os.getpid(), sys.excepthook)


def _keep_freed_memory() -> None:
    """MPI allocates scratch space for each reduction. Having it mapped anew each time doubles the reduction's cost."""
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        if not tune(_M_MMAP_THRESHOLD, 128 << 20):  # which is more than an older glibc allows
            tune(_M_MMAP_THRESHOLD, 32 << 20)
        tune(_M_TRIM_THRESHOLD, 256 << 20)


def _unname_shared_memory() -> None:
    """Once all ranks have mapped MPICH's segments. A job that dies would leave them and fail a later namesake."""
    if sys.platform == "linux":
        for segment in set(re.findall(rb"/dev/shm/mpich_\w+$", Path("/proc/self/maps").read_bytes(), re.MULTILINE)):
            Path(segment.decode()).unlink(missing_ok=True)


class Job:
    """Get it from `connect`.

    Both ends of a channel count the operations that they start on it, and a rank that exits sends everyone its counts.
    That tells a rank which waits in vain from one which waits for a slow third.
    """

    def __init__(self) -> None:
        here = position()
        if here.source == "PADDLE_TRAINERS_NUM":
            raise RuntimeError(
                f"(PreconditionNotMet) PADDLE_TRAINERS_NUM is {here.size}, but no MPI launcher started this process; "
                "use `python -m paddle.distributed.launch`, `paddle.distributed.spawn`, mpiexec or srun"
            )
        # MPI starts by waiting for all the ranks, and only this timer can interrupt that.
        faulthandler.dump_traceback_later(default_timeout(), exit=True, file=2)
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(f"a job of {here.size} processes needs MPI: {INSTALL}") from error
        finally:
            faulthandler.cancel_dump_traceback_later()
        _keep_freed_memory()
        self.MPI: Any = MPI
        self.world: Any = MPI.COMM_WORLD
        if self.world.size != here.size:
            raise RuntimeError(
                f"(PreconditionNotMet) {here.source} is {here.size}, but MPI sees {self.world.size} processes. "
                "Use the mpiexec of the library that mpi4py loads, or under Slurm `srun --mpi=pmi2`"
            )
        self.control = self.world.Dup()  # tag 0 carries farewells, and any other the founding of that group
        neighbours = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        self.machines: int = self.world.allreduce(int(neighbours.rank == 0))
        neighbours.Free()
        _unname_shared_memory()
        self.started: collections.Counter[Hashable] = collections.Counter()
        self._departed: dict[int, collections.Counter[Hashable]] = {}
        self._process = os.getpid()
        _end_job_on_error()  # again, in case a library has put its own hook there since
        atexit.register(self._leave)

    def _read_farewells(self) -> int:
        while message := self.control.improbe(tag=0):
            rank, started = message.recv()
            self._departed[rank] = started
        return len(self._departed)

    def require(
        self, peers: Sequence[int], channel: Hashable, count: int, purpose: str, timeout: float, waited: float
    ) -> None:
        """Raise if one of the peers has exited before starting `count` operations on the channel, or time is up."""
        self._read_farewells()
        for peer in self._departed.keys() & peers:
            if self._departed[peer][channel] < count:
                raise RuntimeError(f"(Unavailable) rank {peer} has exited without joining this {purpose}")
        if waited > timeout:
            raise TimeoutError(
                f"(ExecutionTimeout) this {purpose} with ranks {list(peers)} has not ended in {timeout:g} s. If a rank "
                "may be that slow, raise PADDLE_PG_TIMEOUT, in milliseconds, or the timeout of new_group"
            )

    def _leave(self) -> None:
        if os.getpid() != self._process or self.MPI.Is_finalized():
            return
        rank, size = self.world.rank, self.world.size
        sent = [self.control.isend((rank, self.started), peer, tag=0) for peer in range(size) if peer != rank]
        wait_until(lambda: self._read_farewells() == size - 1 and self.MPI.Request.Testall(sent))

    def abort(self, status: int) -> NoReturn:
        """End every rank."""
        _flush_output()
        self.world.Abort(status)
        os._exit(status)


@functools.cache
def connect() -> Job:
    """Join the other processes, all of which must do the same."""
    return Job()


def is_connected() -> bool:
    return connect.cache_info().currsize > 0


if position().size > 1 and position().source != "PADDLE_TRAINERS_NUM":
    _end_job_on_error()
