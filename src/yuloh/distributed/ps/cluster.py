"""Which ranks are workers and which are servers, and the messages between the two."""

from __future__ import annotations

import enum
import functools
import math
import os
from collections.abc import Sequence
from typing import Any

from yuloh.distributed.environment import position
from yuloh.distributed.group import Group, get_group, new_group
from yuloh.distributed.job import connect, wait_until

__all__ = ["Role", "PaddleCloudRoleMaker", "UserDefinedRoleMaker"]

_REQUESTS = "parameter-server requests"  # the channel on which a worker counts its last message


class Role(enum.IntEnum):
    """What a process is in a job with parameter servers."""

    WORKER = 1
    SERVER = 2


class PaddleCloudRoleMaker:
    """A process's role is in `TRAINING_ROLE`. Without that, the last `PADDLE_PSERVER_NUMS` ranks are the servers."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        self._is_collective = is_collective

    def _claim(self) -> tuple[Role, int]:
        """The role, and a number that orders the ranks which have it."""
        here = position()
        if (name := os.environ.get("TRAINING_ROLE")) not in (None, "TRAINER", "PSERVER"):
            raise ValueError(f"(InvalidArgument) TRAINING_ROLE must be TRAINER or PSERVER, got {name!r}")
        serves = name == "PSERVER" if name else here.rank >= here.size - int(os.environ.get("PADDLE_PSERVER_NUMS") or 0)
        return Role.SERVER if serves else Role.WORKER, here.rank

    def _check(self, workers: int, servers: int) -> None:
        """Any numbers will do."""


class UserDefinedRoleMaker(PaddleCloudRoleMaker):
    """The role as the script states it. MPI connects the ranks, so of `server_endpoints` only their number counts."""

    def __init__(
        self,
        is_collective: bool = False,
        init_gloo: bool = False,
        current_id: int = 0,
        role: int = Role.WORKER,
        worker_num: int | None = None,
        server_endpoints: Sequence[str] = (),
        worker_endpoints: Sequence[str] = (),
    ) -> None:
        super().__init__(is_collective)
        self._claimed = Role(role), current_id
        self._counts = worker_num or len(worker_endpoints) or 1, len(server_endpoints)

    def _claim(self) -> tuple[Role, int]:
        return self._claimed

    def _check(self, workers: int, servers: int) -> None:
        if (workers, servers) != self._counts:
            raise ValueError(
                f"(InvalidArgument) fleet.init: the role maker expects {self._counts} workers and servers, but the job "
                f"has {workers, servers}; start them together, with `python -m paddle.distributed.launch` or mpiexec"
            )


class Cluster:
    """Every rank of the job makes one at the same time. The lists have each role's ranks, by their index."""

    def __init__(self, workers: list[int], servers: list[int]) -> None:
        self.workers, self.servers, rank = new_group(workers), servers, position().rank
        self.role = Role.SERVER if rank in servers else Role.WORKER
        self.index = (servers if rank in servers else workers).index(rank)
        self.is_serving = False  # between this worker's `init_worker` and its `stop_worker`
        self._comm: Any = new_group().comm
        self._sending: list[Any] = []

    def send(self, rank: int, message: Any) -> None:
        """This does not wait. The message is pickled at once."""
        self._sending = [request for request in self._sending if not request.Test()]
        self._sending.append(self._comm.isend(message, rank, tag=1))

    def flush(self) -> None:
        wait_until(lambda: connect().MPI.Request.Testall(self._sending))

    def receive(self, ranks: Sequence[int]) -> tuple[int, Any]:
        """The next message of any of these ranks, and who sent it."""
        job, found = connect(), list[Any]()
        source, status = ranks[0] if len(ranks) == 1 else job.MPI.ANY_SOURCE, job.MPI.Status()

        def has_arrived() -> bool:
            found[:] = [self._comm.improbe(source, 1, status)]
            return found[0] is not None

        timeout = self.workers.timeout if self.role is Role.WORKER else math.inf  # workers may long need no server
        wait_until(has_arrived, functools.partial(job.require, ranks, _REQUESTS, 1, "exchange of parameters", timeout))
        return status.source, found[0].recv()

    def sign_off(self) -> None:
        """From now on this rank may exit, without its peers taking that for a failure."""
        self.flush()
        connect().started[_REQUESTS] += 1

    def ask(self, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Have each server carry out its request, all at once. An error there is raised here."""
        if not self.is_serving:
            raise RuntimeError("(PreconditionNotMet) the servers answer only between init_worker and stop_worker")
        for server, request in zip(self.servers, requests, strict=True):
            self.send(server, request)
        replies = [self.receive([server])[1] for server in self.servers]
        if errors := [reply for reply in replies if isinstance(reply, Exception)]:
            raise errors[0]
        return replies

    def ask_all(self, *request: Any) -> list[Any]:
        return self.ask([request] * len(self.servers))


current: Cluster | None = None  # while the job has servers


def join(role_maker: PaddleCloudRoleMaker) -> None:
    """Learn every rank's role."""
    global current
    if role_maker._is_collective:
        return
    claims = get_group().all_gather_objects(role_maker._claim())
    ranks = sorted(range(len(claims)), key=claims.__getitem__)
    workers, servers = ([rank for rank in ranks if claims[rank][0] is role] for role in Role)
    if not workers:
        raise ValueError("(InvalidArgument) fleet.init: the job has no worker; launch it with --worker_num")
    role_maker._check(len(workers), len(servers))
    current = Cluster(workers, servers) if servers else None


def workers() -> Group:
    return get_group() if current is None else current.workers


def worker_index() -> int:
    """On a server, this is its index among the servers, as in Paddle."""
    return get_group().rank if current is None else current.index


def assembled_workers() -> Group:
    """The workers, ready for a collective. Meanwhile the servers let the others' steps go on without this one."""
    if current is not None and current.is_serving:
        current.ask_all("meet")
    return workers()
