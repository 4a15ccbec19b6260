"""Where data sets are kept, and fetching them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

from yuloh.io.checks import require
from yuloh.utils.download import fetched, md5file

__all__ = ["DATA_HOME", "download", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")

FilePath: TypeAlias = str | os.PathLike[str]


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of the file at `url` in a folder of `DATA_HOME`. It is fetched unless it is there with this digest."""
    return str(fetched(url, Path(DATA_HOME, module_name), md5sum, save_name))


class Published(NamedTuple):
    """One file of a data set, and the folder of `DATA_HOME` in which Paddle keeps it."""

    folder: str
    url: str
    md5sum: str

    @property
    def cached(self) -> Path:
        return Path(DATA_HOME, self.folder, self.url.rpartition("/")[2])

    def path(self, given: FilePath | None, may_download: bool) -> FilePath:
        """The user's own copy if one is given, or else the one in the cache."""
        if given:
            return given
        if may_download:
            try:
                return download(self.url, self.folder, self.md5sum)
            except OSError as error:
                raise OSError(
                    f"cannot fetch {self.url}: {error}. Pass the path of a copy, or put one at {self.cached}"
                ) from error
        if not self.cached.is_file():
            raise FileNotFoundError(f"there is no {self.cached}; pass the path of a copy, or download=True")
        return self.cached


def chosen_mode(mode: str, *choices: str) -> str:
    require(mode.lower() in choices, f"the mode must be {' or '.join(map(repr, choices))}, got {mode!r}")
    return mode.lower()
