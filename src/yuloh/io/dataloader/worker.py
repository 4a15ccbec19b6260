"""What runs inside a worker process."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import queue
import random
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from yuloh.core.rng import default_generator
from yuloh.io.dataloader.fetcher import Fetcher, Signal
from yuloh.io.dataloader.transport import Failure, Parcel


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, how many there are, its copy of the dataset, and its seed for NumPy and `random`."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which DataLoader worker this process is, or None if it is not one."""
    return _worker_info


def _listen(connection: Connection, requests: queue.SimpleQueue[Any]) -> None:
    """Take in requests, so that the loader never waits to send one. End the process if the loader's has ended."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    try:
        with contextlib.suppress(EOFError, OSError):
            while parent.sentinel not in wait([connection, parent.sentinel]):
                requests.put(connection.recv())
    finally:
        os._exit(1)


def _answer(connection: Connection, replies: queue.SimpleQueue[Parcel]) -> None:
    """Send replies, so that the next batch is made while the last one waits to be read."""
    try:
        while True:
            replies.get().send(connection)
    finally:
        os._exit(1)


def serve(
    connection: Connection,
    fetch: Fetcher,
    info: WorkerInfo,
    tensor_seed: int,
    worker_init_fn: Callable[[int], None] | None,
    use_shared_memory: bool,
) -> None:
    """Answer each request, in order, with a batch or a Failure."""
    global _worker_info
    _worker_info = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the loader too, which then stops its workers
    os.environ["OMP_NUM_THREADS"] = "1"  # the cores belong to the training loop and the other workers
    random.seed(info.seed)
    np.random.seed(info.seed)
    default_generator.manual_seed(tensor_seed)

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    replies: queue.SimpleQueue[Parcel] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, requests), daemon=True).start()
    threading.Thread(target=_answer, args=(connection, replies), daemon=True).start()
    while (request := requests.get()) is not Signal.QUIT:
        try:
            if worker_init_fn is not None:
                worker_init_fn(info.id)
                worker_init_fn = None
            replies.put(Parcel(fetch(request), use_shared_memory))
        except Exception as error:
            replies.put(Parcel(Failure(error, info.id), use_shared_memory=False))
