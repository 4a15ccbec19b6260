"""Saving while training goes on."""

from __future__ import annotations

import io
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from yuloh.formats.files import replacing
from yuloh.framework.io import Location, save

_writer = ThreadPoolExecutor(1)  # so files are written in order. Python waits for it before it exits.
_pending: list[Future[None]] = []


def _write(path: str, content: io.BytesIO) -> None:
    with replacing(path) as stream:
        stream.write(content.getbuffer())


def async_save(obj: Any, path: Location, protocol: int = 4, sync_other_task: bool = False, **configs: Any) -> None:
    """Like `save`, but a thread writes the file. Its contents are those of this moment.

    A failure to write is raised by the next call, or by `clear_async_save_task_queue`.
    """
    while _pending and (sync_other_task or _pending[0].done()):
        _pending.pop(0).result()
    if not isinstance(path, str | os.PathLike):
        return save(obj, path, protocol, **configs)
    save(obj, content := io.BytesIO(), protocol, **configs)
    _pending.append(_writer.submit(_write, os.path.abspath(path), content))
    _pending[-1].add_done_callback(lambda write: write.result())  # which logs a failure that nobody may ask about


def clear_async_save_task_queue() -> None:
    """Wait until all that `async_save` was given is on disk."""
    while _pending:
        _pending.pop(0).result()
