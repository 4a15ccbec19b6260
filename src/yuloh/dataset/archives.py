"""Reading the files of a data set straight from its archive."""

from __future__ import annotations

import contextlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

from yuloh.dataset.common import FilePath


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Name the file in whatever is wrong with its contents."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"cannot read {path}: it lacks {error}") from error
    except (ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def members(path: FilePath, pattern: str) -> dict[str, bytes]:
    """The files of a tar archive whose paths end with `pattern`, in order, by the part that matched."""
    ending = re.compile(f"(?:^|/)({pattern})$")
    with tarfile.open(path) as archive:
        return {
            match[1]: stream.read()
            for member in archive
            if member.isfile() and (match := ending.search(member.name)) and (stream := archive.extractfile(member))
        }


def lines(content: bytes, encoding: str = "utf-8-sig") -> list[str]:
    # Split as bytes, since a corpus may hold characters that `str.splitlines` takes for line ends.
    return [line.decode(encoding).strip() for line in content.splitlines()]
