"""Carrying batches and exceptions from a worker to its loader.

Large arrays bypass the connection in an anonymous memory file, whose descriptor is sent instead. Unlike named shared
memory, such a file cannot outlive the two processes and is not confined to a container's small /dev/shm.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, BinaryIO

import numpy as np

_LARGE = 1 << 16  # bytes; a socket's buffer holds a few arrays of this size


class Parcel:
    """An object, serialized as it is now and ready to send."""

    def __init__(self, item: Any, use_shared_memory: bool) -> None:
        self._file: BinaryIO | None = None
        self._sizes: list[int] = []
        divert = self._divert if use_shared_memory and hasattr(os, "memfd_create") else None
        self._pickled = pickle.dumps(item, protocol=5, buffer_callback=divert)

    def _divert(self, buffer: pickle.PickleBuffer) -> bool:
        """Write a large buffer to the file. True leaves it to the pickle."""
        if buffer.raw().nbytes < _LARGE:
            return True
        self._file = self._file or os.fdopen(os.memfd_create("batch"), "wb")
        self._sizes.append(self._file.write(buffer.raw()))
        return False

    def send(self, connection: Connection) -> None:
        connection.send(self._sizes)
        connection.send_bytes(self._pickled)
        if self._file is not None:
            with self._file:
                self._file.seek(0)
                reduction.send_handle(connection, self._file.fileno(), os.getppid())

    @staticmethod
    def receive(connection: Connection) -> tuple[bytes, list[Any]]:
        """The pickle and the buffers that go with it."""
        buffers: list[Any] = [np.empty(size, np.uint8) for size in connection.recv()]
        pickled = connection.recv_bytes()
        if buffers:
            # Mapping the file would save this copy, but would hold a descriptor for as long as the batch lives.
            with os.fdopen(reduction.recv_handle(connection), "rb") as file:
                for buffer in buffers:
                    file.readinto(buffer)
        return pickled, buffers


def _rebuild(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


class Failure:
    """An exception on its way to the loader, with its traceback as text."""

    def __init__(self, error: BaseException, worker_id: int) -> None:
        self._note = f"It was raised in DataLoader worker {worker_id}:\n{''.join(traceback.format_exception(error))}"
        # Pickle calls an exception's class with its `args`, which many constructors reject or garble. A class that
        # is local to a function cannot be sent at all, so its nearest base stands in.
        recipes: list[Any] = [error, (type(error), error.args, vars(error))]
        recipes += [(kind, (str(error),), {}) for kind in type(error).__mro__]
        for recipe in recipes:
            self._recipe = recipe
            with contextlib.suppress(Exception):
                if str(pickle.loads(pickle.dumps(self)).exception()) == str(error):
                    break

    def exception(self) -> BaseException:
        error = _rebuild(*self._recipe) if isinstance(self._recipe, tuple) else self._recipe
        error.add_note(self._note)
        return error
