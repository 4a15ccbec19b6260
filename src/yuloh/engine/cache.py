"""Compiled kernels, kept on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

CACHE_LIMIT = 256 << 20  # bytes; a kernel takes a few thousand


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("YULOH_CACHE_DIR") or Path(home, "yuloh")) / "kernels"


@functools.cache
def _trim(folder: Path) -> None:
    """Once in a process that adds to the cache, drop the oldest entries beyond its limit."""
    entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda pair: -pair[0].st_mtime)
    for total, (_, entry) in zip(itertools.accumulate(status.st_size for status, _ in entries), entries):
        if total > CACHE_LIMIT:
            entry.unlink(missing_ok=True)


def cached_code(name: str, compile: Callable[[], bytes]) -> bytes:
    """A cache entry ends in the digest of what precedes it, since loading damaged code would crash."""
    path = cache_folder() / name
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[:-32]).digest() == entry[-32:]:
            return entry[:-32]
    code = compile()
    with contextlib.suppress(OSError):  # without a cache, later runs are only slower to start
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(code + hashlib.sha256(code).digest())
        os.replace(file.name, path)
        _trim(path.parent)
    return code
