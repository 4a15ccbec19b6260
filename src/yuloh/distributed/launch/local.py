"""A job on this machine. mpiexec starts a keeper for each rank, and a private folder links them to this process."""

from __future__ import annotations

import codecs
import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from yuloh.distributed.group import is_available
from yuloh.distributed.job import INSTALL
from yuloh.engine.cpu.threads import thread_count

if sys.platform != "win32":
    import fcntl

# Ranks on one machine need no network interface. These settings keep MPICH to shared memory.
SHARED_MEMORY_ONLY = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}


class Failure(NamedTuple):
    rank: int | None  # None if something outside the ranks ended the job
    status: int  # negative for a signal
    details: str

    def __str__(self) -> str:
        who = "The job" if self.rank is None else f"Rank {self.rank}"
        how = f"exited with status {self.status}"
        if self.status < 0:
            how = f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"{who} {how}" + (f":\n{self.details.rstrip()}" if self.details else "")


def mpi_program(*names: str) -> str:
    """The first of these that the MPI wheel has, or else the system."""
    for folder in (sysconfig.get_path("scripts"), None):
        for name in names:
            if is_available() and (found := shutil.which(name, path=folder)):
                return found
    raise ImportError(f"starting several processes needs MPI's {names[-1]}: {INSTALL}")


def mpiexec() -> str:
    """MPICH's gforker, unlike its usual launcher, listens on no port."""
    return mpi_program("mpiexec.gforker", "mpiexec")


class LocalJob:
    """Starts at once. Without a `log_dir`, all the ranks write to this process's output."""

    def __init__(
        self,
        command: Sequence[str],
        workers: int,
        servers: int = 0,
        log_dir: Path | None = None,
        variables: Mapping[str, str] | None = None,
        machine: int = 0,
        machines: int = 1,
    ) -> None:
        if os.name != "posix":
            raise NotImplementedError("(Unimplemented) on Windows, start the ranks of a job with mpiexec")
        self.size, self._log_dir = workers + servers, log_dir
        self._ranks = range(machine * self.size, (machine + 1) * self.size)
        self._temporary = tempfile.TemporaryDirectory(prefix="yuloh-job-")
        self.folder = Path(self._temporary.name)
        self._log, self._decoder = None, codecs.getincrementaldecoder("utf-8")("replace")
        if log_dir:
            log_dir.mkdir(parents=True, exist_ok=True)
            self._log = (log_dir / f"workerlog.{self._ranks[0]}").open("a+b")
        plan = {"command": list(command), "workers": workers, "servers": servers, "log_dir": log_dir and str(log_dir)}
        plan |= {"machine": machine, "machines": machines}
        (self.folder / "plan").write_text(json.dumps(plan))
        self._lock = (self.folder / "plan").open()  # the keepers end their ranks once this process lets go, or dies
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        threads = {"OMP_NUM_THREADS": str(max(thread_count() // self.size, 1))}
        keeper = [sys.executable, "-P", "-u", str(Path(__file__).with_name("keeper.py")), str(self.folder)]
        self._process = self._start(keeper, {**threads, **os.environ, **(variables or {})})

    def _start(self, keeper: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        starter = [mpiexec(), "-n", str(self.size)] if self.size > 1 else []
        return subprocess.Popen(
            [*starter, *keeper],
            env=SHARED_MEMORY_ONLY | environment,
            stdin=subprocess.DEVNULL if starter else None,
            start_new_session=True,
        )

    def _is_running(self) -> bool:
        return self._process.poll() is None

    def _unfinished(self) -> list[int]:
        return [rank for rank in self._ranks if not (self.folder / f"success.{rank}").exists()]

    def _show_log(self) -> None:
        if self._log and (text := self._decoder.decode(self._log.read())):
            print(text, end="", flush=True)

    def _first_failure(self) -> Failure | None:
        if not (lines := (path.read_text() if (path := self.folder / "failures").exists() else "").split()):
            return None
        rank, status = map(int, lines[:2])
        if (error := self.folder / f"error.{rank}").exists():
            return Failure(rank, status, error.read_text())
        log = (self._log_dir / f"workerlog.{rank}").read_text(errors="replace") if self._log_dir else ""
        return Failure(rank, status, "\n".join(log.splitlines()[-60:]))

    def wait(self, timeout: float = math.inf) -> Failure | None:
        """Wait until all ranks have succeeded or one has failed, and leave none running. TimeoutError leaves all."""
        deadline, stops = time.monotonic() + timeout, True
        try:
            while self._is_running() and not self._first_failure():
                if time.monotonic() > deadline:
                    stops = False
                    raise TimeoutError
                self._show_log()
                time.sleep(0.05)
        finally:
            if stops:
                self.stop()
        # The status of mpiexec does not tell: gforker gives 0 for processes that a signal ended.
        if unfinished := self._unfinished():
            details = f"ranks {unfinished} were ended before they had finished"
            return self._first_failure() or Failure(None, self._process.returncode or 1, details)
        return None

    def stop(self) -> None:
        if not self._lock.closed:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._lock.close()
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for left in self.folder.glob("group.*"):  # by a keeper that was killed
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(int(left.suffix[1:]), signal.SIGKILL)
            left.unlink(missing_ok=True)
        self._show_log()
        if self._log:
            self._log = self._log.close()  # type: ignore[func-returns-value]
