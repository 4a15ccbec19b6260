"""The loader's side of its worker processes."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from yuloh.core.rng import default_generator
from yuloh.io.dataloader.fetcher import Fetcher, Signal
from yuloh.io.dataloader.transport import Failure, Parcel
from yuloh.io.dataloader.worker import WorkerInfo, serve

_GRACE = 2  # seconds that an idle worker gets to flush its output and exit


def _context() -> Any:
    """Programs written for Paddle on Linux count on `fork`, which stopped being Python's default in 3.14."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return multiprocessing.get_context(chosen or ("fork" if sys.platform == "linux" else "spawn"))


class Worker:
    """A process that answers requests in order."""

    def __init__(self, id: int, *arguments: Any) -> None:
        self.id, self.unanswered = id, 0
        self.connection, far_end = multiprocessing.Pipe()
        self.process = _context().Process(target=serve, args=(far_end, *arguments), daemon=True)
        with far_end:  # once only the worker holds this end, its death shows here as the end of the data
            self.process.start()

    def _send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `reply` reports the death
            self.connection.send(message)

    def ask(self, request: Any) -> None:
        self.unanswered += 1
        self._send(request)

    def reply(self, timeout: float) -> Any:
        if not wait([self.connection, self.process.sentinel], timeout or None):
            raise RuntimeError(f"DataLoader timed out: worker {self.id} gave no batch in {timeout} seconds")
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                message = Parcel.receive(self.connection)
                self.unanswered -= 1
                return message
        self.process.join(_GRACE)
        code = self.process.exitcode
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited with code {code}"
        raise RuntimeError(f"DataLoader worker {self.id} (pid {self.process.pid}) {how}")

    def dismiss(self) -> None:
        if self.unanswered:
            self.process.kill()
        else:
            self._send(Signal.QUIT)

    def reap(self) -> None:
        self.process.join(_GRACE)
        self.process.kill()
        self.process.join()
        self.connection.close()


def _stop(workers: list[Worker], owner: int) -> None:
    if os.getpid() == owner:  # a forked process has copies of pools that are not its own
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.reap()


class Pool:
    """Workers that end when the pool is closed or collected, or when this process does."""

    def __init__(
        self, count: int, fetch: Fetcher, worker_init_fn: Callable[[int], None] | None, use_shared_memory: bool
    ) -> None:
        self.workers: list[Worker] = []
        self.close = weakref.finalize(self, _stop, self.workers, os.getpid())
        # Seeding NumPy here makes NumPy repeatable in the workers, and likewise for `paddle.seed`.
        seeds = np.random.SeedSequence(np.random.randint(sys.maxsize)).generate_state(count).tolist()
        for id, seed in enumerate(seeds):
            info = WorkerInfo(id, count, fetch.dataset, seed)
            self.workers.append(
                Worker(id, fetch, info, default_generator.next_seed(), worker_init_fn, use_shared_memory)
            )

    def start(self, requests: Iterator[Any], depth: int, timeout: float) -> Iterator[Any]:
        """Set each worker going on `depth` requests, and give the batches in the order of their requests."""
        for worker in self.workers:
            while worker.unanswered:  # left over from a pass that was abandoned
                worker.reply(timeout)
        turns: collections.deque[Worker] = collections.deque()

        def assign(worker: Worker) -> None:
            for request in itertools.islice(requests, 1):
                worker.ask(request)
                turns.append(worker)

        def batches() -> Iterator[Any]:
            while turns:
                worker = turns.popleft()
                pickled, buffers = worker.reply(timeout)
                batch = pickle.loads(pickled, buffers=buffers)
                if isinstance(batch, Failure):
                    raise batch.exception()
                if batch is not Signal.EXHAUSTED:
                    assign(worker)
                    yield batch

        for worker in self.workers * depth:
            assign(worker)
        return batches()
