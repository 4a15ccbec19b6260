"""Fetching files, such as pretrained weights, into a cache."""

from __future__ import annotations

import hashlib
import logging
import os
import tarfile
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from yuloh.formats.files import replacing

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
TIMEOUT_SECONDS = 60

logger = logging.getLogger(__name__)


def is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _fetch(url: str, path: Path, md5sum: str | None) -> None:
    logger.info("Downloading %s", url)
    digest = hashlib.md5(usedforsecurity=False)
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, replacing(path) as stream:
        while chunk := response.read(2**20):
            digest.update(chunk)
            stream.write(chunk)
        if response.length:
            raise OSError(f"the download of {url} ended {response.length} bytes early")
        if md5sum not in (None, digest.hexdigest()):
            raise OSError(f"the download of {url} has the MD5 sum {digest.hexdigest()}, not {md5sum}")


def md5file(fname: str | Path) -> str:
    with open(fname, "rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _is_cached(path: Path, md5sum: str | None) -> bool:
    return path.is_file() and (md5sum is None or md5sum == md5file(path))


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """One `host:port` for each host: that of the rank which downloads for the others there."""
    by_host = {endpoint.rpartition(":")[0]: endpoint for endpoint in sorted(trainer_endpoints, reverse=True)}
    return set(by_host.values())


def _decompress(fname: str) -> str:
    """Unpack an archive beside itself, and give the path of what it held. Loose files get a folder."""
    path, is_tar = Path(fname), tarfile.is_tarfile(fname)
    with tarfile.open(path) if is_tar else zipfile.ZipFile(path) as archive:
        names = archive.getnames() if isinstance(archive, tarfile.TarFile) else archive.namelist()
        roots = {root for name in names for root in PurePosixPath(name).parts[:1]}
        has_root = len(roots) == 1 and not roots & {"/", ".."}
        folder = path.parent if has_root else path.with_name(path.stem if path.suffix else f"{path.name}_files")
        if isinstance(archive, tarfile.TarFile):
            archive.extractall(folder, filter="data")
        else:
            archive.extractall(folder)
    return str(folder / roots.pop() if has_root else folder)


def fetched(url: str, folder: Path, md5sum: str | None, name: str | None = None, reuse: bool = True) -> Path:
    """The file at `url` in `folder`, by default under its own name. A copy there is reused if it has this digest."""
    name = name or PurePosixPath(urllib.parse.urlsplit(url).path).name
    if not is_url(url) or name in ("", ".."):
        raise ValueError(f"(InvalidArgument) {url!r} is not the http or https address of a file")
    if not (reuse and _is_cached(folder / name, md5sum)):
        _fetch(url, folder / name, md5sum)
    return folder / name


def get_path_from_url(
    url: str, root_dir: str, md5sum: str | None = None, check_exist: bool = True, decompress: bool = True
) -> str:
    """The path in `root_dir` of the file at `url`, which is fetched unless it is there, and unpacked if an archive."""
    name = fetched(url, Path(root_dir), md5sum, reuse=check_exist).name
    path = os.path.join(root_dir, name)
    # By the name, since weights can happen to contain the signature of a zip file.
    is_archive = name.endswith((".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"))
    return _decompress(path) if decompress and is_archive else path


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of the file at `url` in the cache of weights, which is the one that Paddle uses."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)
