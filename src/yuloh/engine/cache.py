"""Compiled kernels, kept on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import Callable
from pathlib import Path

CACHE_LIMIT = 256 << 20  # bytes; a kernel takes a few thousand


def cache_folder() -> Path | None:
    """None if there is no folder that only this user can write to. Whoever could write there could run code here."""
    try:
        home = os.environ.get("YULOH_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "yuloh")
        (folder := Path(home, "kernels").expanduser()).mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # the second is for a user without a home
        return None
    is_shared = os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022)
    return None if is_shared else folder


@functools.cache
def _trim(folder: Path) -> None:
    """Once in a process that adds to the cache, drop the oldest entries beyond its limit."""
    entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda pair: -pair[0].st_mtime)
    for total, (_, entry) in zip(itertools.accumulate(status.st_size for status, _ in entries), entries):
        if total > CACHE_LIMIT:
            entry.unlink(missing_ok=True)


def cached_code(name: str, compile: Callable[[], bytes]) -> bytes:
    """A cache entry ends in a digest of its name and its code, since loading damaged code would crash."""

    def sealed(code: bytes) -> bytes:
        return code + hashlib.sha256(name.encode() + code).digest()

    if (folder := cache_folder()) is None:  # then later runs are only slower to start
        return compile()
    with contextlib.suppress(OSError):
        if (entry := (folder / name).read_bytes()) == sealed(entry[:-32]):
            return entry[:-32]
    code, draft = compile(), folder / f"{os.urandom(8).hex()}.tmp"
    with contextlib.suppress(OSError):
        try:
            draft.write_bytes(sealed(code))
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
        _trim(folder)
    return code
