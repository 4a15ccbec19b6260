"""A job on several machines, each of which runs the launcher itself. MPICH's Hydra links them.

The first machine runs Hydra's master, which in manual mode starts nothing and only listens. Every machine starts its
own proxy, and that starts the keepers with the machine's own Python, folder and environment.
"""

from __future__ import annotations

import functools
import math
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from yuloh.distributed.environment import default_timeout
from yuloh.distributed.launch.local import Failure, LocalJob, mpi_program

_USUAL_PORT = 6070
# What the master of MPICH 5 asks its proxies to be started with. Only the first machine could read that from it.
_PROXY_SETTINGS = (
    "--rmk user --launcher manual --demux poll --pgid 0 --usize -1 --pmi-port 0 --gpus-per-proc -2 "
    "--gpu-subdevs-per-proc -2"
)


class Machines(NamedTuple):
    total: int
    own: int
    host: str  # of the first
    port: int


def _is_here(host: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((socket.gethostbyname(host), 0))
        except OSError:
            return False
    return True


def machines_of(ips: str, nnodes: str, master: str, rank: int) -> Machines | None:
    """What the command line asks for, unless that is one machine. A negative `rank` is found from the addresses."""
    hosts = ips.replace(",", " ").split()
    if not nnodes.isdecimal() or not int(nnodes):
        raise ValueError(f"--nnodes must be one positive number, since a job cannot grow or shrink; got {nnodes}")
    if hosts and int(nnodes) not in (1, len(hosts)):
        raise ValueError(f"--nnodes is {nnodes}, but --ips lists {len(hosts)} machines")
    if (count := len(hosts) or int(nnodes)) == 1:
        return None
    if not (master or hosts):
        raise ValueError("--nnodes needs --master HOST:PORT, the first machine's address and a free port")
    host, _, port = (master or f"{hosts[0]}:{_USUAL_PORT}").removeprefix("http://").partition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"--master must be HOST:PORT, got {master}")
    if rank < 0:
        known = [index for index, address in enumerate(hosts or [host]) if _is_here(address)]
        if len(known := known or [1] * (count == 2 and not hosts)) != 1:
            raise ValueError(f"cannot tell which of the {count} machines this is; give each its --rank, from 0")
        rank = known[0]
    if rank >= count:
        raise ValueError(f"--rank must be below {count}, the number of machines; got {rank}")
    return Machines(count, rank, host, int(port))


class SpreadJob(LocalJob):
    """This machine's share of the ranks. All machines must start equally many."""

    def __init__(
        self, machines: Machines, command: Sequence[str], workers: int, log_dir: Path, variables: Mapping[str, str]
    ) -> None:
        self._machines = machines
        self._master: subprocess.Popen[bytes] | None = None
        self._programs = mpi_program("mpiexec.hydra"), mpi_program("hydra_pmi_proxy")
        self._latest_start = time.monotonic() + default_timeout()
        super().__init__(command, workers, 0, log_dir, variables, machines.own, machines.total)

    def _run(self, command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        with (self.folder / "hydra").open("ab") as log:
            return subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def _start(self, keeper: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        (count, own, host, port), (master, proxy) = self._machines, self._programs
        print(f"Machine {own} of {count} is joining the others at {host}:{port}", file=sys.stderr)
        if own == 0:
            # Hydra only wants a distinct name for each machine, and would look up any that is not an address.
            names = ",".join(f"127.0.{index >> 8}.{index & 255}:{self.size}" for index in range(1, count + 1))
            arguments = f"-launcher manual -hosts {names} -n {count * self.size} -genvnone -wdir /".split()
            self._master = self._run(
                [master, "-localhost", host, *arguments, "sh", "-c", 'eval "$YULOH_KEEPER"'],
                environment | {"MPIEXEC_PORT_RANGE": f"{port}:{port}"},
            )
        self._call_master = functools.partial(
            self._run,
            [proxy, "--control-port", f"{host}:{port}", "--proxy-id", str(own), *_PROXY_SETTINGS.split()],
            environment | {"YULOH_KEEPER": f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(keeper)}"},
        )
        return self._call_master()

    def _is_running(self) -> bool:
        """A proxy gives up at once if the master is not listening yet, so it is started until the ranks are."""
        if (self.folder / "begun").exists():
            return super()._is_running()
        if time.monotonic() > self._latest_start or (self._master and self._master.poll() is not None):
            return False
        if not super()._is_running():
            time.sleep(0.5)
            self._process = self._call_master()
        return True

    def wait(self, timeout: float = math.inf) -> Failure | None:
        if (failure := super().wait(timeout)) is None or failure.rank is not None:
            return failure
        if (self.folder / "begun").exists():
            return Failure(None, 1, f"{failure.details}; the cause may be in another machine's output")
        complaints = (self.folder / "hydra").read_text(errors="replace").splitlines()[-6:]
        return Failure(None, 1, "\n".join(["the machines did not all meet at the master", *complaints]))

    def stop(self) -> None:
        """A proxy that vanishes makes the master end the job, and so tells the other machines."""
        if self._process.poll() is None:
            self._process.kill()
        super().stop()
        deadline = time.monotonic() + (default_timeout() if not self._unfinished() else 1)
        while self._master and self._master.poll() is None:
            time.sleep(0.05)
            if time.monotonic() > deadline:
                self._master.kill()
