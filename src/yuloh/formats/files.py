"""Writing files atomically, and reading them without trusting the lengths that they state."""

from __future__ import annotations

import contextlib
import os
import shutil
import struct
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

MAX_GROWTH, ALLOWANCE = 256, 256 << 20  # what a file may unfold into: so many times its size, and so many bytes more

_drafts = ContextVar[list[tuple[Path, Path]] | None]("drafts", default=None)


@contextlib.contextmanager
def all_or_none() -> Iterator[list[tuple[Path, Path]]]:
    """Files that belong together. Those written in the block replace the earlier ones only once all are on disk."""
    if (drafts := _drafts.get()) is not None:
        yield drafts
        return
    token = _drafts.set(drafts := [])
    try:
        yield drafts
        for draft, target in drafts:
            os.replace(draft, target)
    finally:
        _drafts.reset(token)
        for draft, _ in drafts:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose contents take the place of `path` once they are complete and on disk, or not at all."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must stay what it is
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    with all_or_none() as drafts:
        try:
            with open(draft, "xb") as stream:
                with contextlib.suppress(OSError):  # no earlier file, or a file system without modes
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            drafts.append((draft, target))
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


class Reader:
    """Reads exactly what is asked for, and checks that the stream holds it before allocating anything."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, start = stream, stream.tell()
        self.remaining = stream.seek(0, os.SEEK_END) - start
        stream.seek(start)
        self._allowance = ALLOWANCE + MAX_GROWTH * self.remaining

    def spend(self, size: int) -> None:
        """Account for bytes that are about to be copied or walked again, since the file refers to them again."""
        self._allowance -= size
        if self._allowance < 0:
            raise ValueError(f"it repeats its parts so often that it would grow more than {MAX_GROWTH} times")

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise ValueError(f"it is truncated: {size} more bytes are needed, but {self.remaining} are left")
        self.remaining -= size
        return self._stream.read(size)

    def readline(self) -> bytes:
        line = self._stream.readline()
        self.remaining -= len(line)
        if not line.endswith(b"\n"):
            raise ValueError("it is truncated in the middle of a line")
        return line

    def peek(self, size: int) -> bytes:
        ahead = self._stream.read(size)
        self._stream.seek(-len(ahead), os.SEEK_CUR)
        return ahead

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(struct.calcsize(layout)))
