"""Models that a repository offers in its `hubconf.py`. Reading one runs that repository's code."""

from __future__ import annotations

import builtins
import hashlib
import importlib.util
import os
import re
import runpy
import shutil
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import Any

from yuloh.core.place import as_place
from yuloh.framework import io
from yuloh.utils import download

__all__ = ["list", "help", "load", "load_state_dict_from_url"]

HUB_DIR = os.path.expanduser("~/.cache/paddle/hub")
_HOSTS = {  # the address of a branch's archive, and the default branch
    "github": ("https://github.com/{owner}/{name}/archive/{branch}.zip", "main"),
    "gitee": ("https://gitee.com/{owner}/{name}/repository/archive/{branch}.zip", "master"),
}


def _fetched(repo: str, source: str, force_reload: bool) -> Path:
    if source not in _HOSTS:
        raise ValueError(f"(InvalidArgument) source must be 'github', 'gitee' or 'local', got {source!r}")
    if not (match := re.fullmatch(r"(\w[\w.-]*)/(\w[\w.-]*)(?::(\w[\w./+-]*))?", repo)) or ".." in repo:
        raise ValueError(f"(InvalidArgument) expected 'owner/name' or 'owner/name:branch', got {repo!r}")
    (address, usual), (owner, name, branch) = _HOSTS[source], match.groups()
    home = Path(HUB_DIR, source, owner, name, urllib.parse.quote(branch or usual, safe=""))
    if force_reload or not home.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:  # a failed download leaves the old copy
            unpacked = download.get_path_from_url(
                address.format(owner=owner, name=name, branch=branch or usual), scratch
            )
            shutil.rmtree(home, ignore_errors=True)
            os.rename(unpacked, home)
    return home


def _entries(repo: str, source: str, force_reload: bool) -> dict[str, Any]:
    folder = os.fspath(repo if source == "local" else _fetched(repo, source, force_reload))
    if not os.path.isfile(path := os.path.join(folder, "hubconf.py")):
        raise RuntimeError(f"(NotFound) there is no hubconf.py in {folder}")
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(path, run_name="hubconf")
    finally:
        sys.path.remove(folder)
    if missing := [name for name in names.get("dependencies", ()) if importlib.util.find_spec(name) is None]:
        raise RuntimeError(f"(NotFound) {repo} needs {', '.join(missing)}")
    return {name: item for name, item in names.items() if callable(item) and not name.startswith("_")}


def _entry(repo: str, model: str, source: str, force_reload: bool) -> Any:
    if not isinstance(model, str):
        raise ValueError(f"(InvalidArgument) a model is given by its name, got {type(model).__name__}")
    if model not in (entries := _entries(repo, source, force_reload)):
        raise RuntimeError(f"(NotFound) {repo} has no model {model!r}; it has {sorted(entries)}")
    return entries[model]


def list(repo_dir: str, source: str = "github", force_reload: bool = False) -> builtins.list[str]:
    """The names of the models in "owner/name[:branch]", or with `source="local"` in a folder."""
    return sorted(_entries(repo_dir, source, force_reload))


def help(repo_dir: str, model: str, source: str = "github", force_reload: bool = False) -> str | None:
    """A model's docstring."""
    return _entry(repo_dir, model, source, force_reload).__doc__


def load(repo_dir: str, model: str, source: str = "github", force_reload: bool = False, **kwargs: Any) -> Any:
    """Build a model, with these keyword arguments."""
    return _entry(repo_dir, model, source, force_reload)(**kwargs)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    check_hash: bool = False,
    file_name: str | None = None,
    map_location: Any = None,
) -> Any:
    """`paddle.load` of a file that is fetched once. `map_location` may be "numpy", for arrays.

    With `check_hash`, the file's name must end in `-<the start of its SHA-256>.<extension>`.
    """
    as_numpy = map_location in ("numpy", "np")
    as_place(None if as_numpy else map_location)
    name = file_name or os.path.basename(urllib.parse.urlsplit(url).path)
    promised = re.search(r"-([0-9a-f]{8,})\.", name) if check_hash else None
    if check_hash and not promised:
        raise ValueError(f"(InvalidArgument) check_hash needs a name like 'model-0123abcd.pdparams', got {name!r}")
    path = download.fetched(url, Path(model_dir or Path(HUB_DIR, "checkpoints")), None, name)
    if promised:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if not digest.startswith(promised[1]):
            path.unlink()
            raise RuntimeError(f"(InvalidArgument) {name} has the SHA-256 sum {digest}, and has been removed")
    return io.load(download._decompress(str(path)) if path.suffix == ".zip" else path, return_numpy=as_numpy)
