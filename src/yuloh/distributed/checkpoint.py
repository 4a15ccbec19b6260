"""Checkpoints to which every rank adds a file, and which count only once all have."""

from __future__ import annotations

import json
import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.collective import deliver
from yuloh.distributed.group import Group, get_group
from yuloh.formats.files import all_or_none, replacing
from yuloh.framework.io import load, save


def _complete(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.metadata") if path.stem.isdecimal())


def save_state_dict(
    state_dict: dict[str, Any],
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> None:
    """Add a checkpoint to a folder that all ranks share. By default it gets the next number, and earlier ones stay."""
    group, folder = process_group or get_group(), Path(path)
    if safetensors:
        raise NotImplementedError("(Unimplemented) save_state_dict cannot write safetensors")
    folder.mkdir(parents=True, exist_ok=True)
    number = group.broadcast_object(max(_complete(folder), default=-1) + 1 if unique_id is None else unique_id, 0)
    marker = folder / f"{number}.metadata"
    with all_or_none():
        save(state_dict, str(folder / f"{group.rank}_{number}.distcp"))
        group.barrier().wait()
        marker.unlink(missing_ok=True)  # a checkpoint is not whole while the new parts take their places
        group.barrier().wait()
    group.barrier().wait()
    if group.rank == max(group.get_group_rank(coordinator_rank), 0):
        with replacing(marker) as stream:
            stream.write(json.dumps({"ranks": group.nranks}).encode())
    group.barrier().wait()


def _fill(state: MutableMapping[str, Any], saved: dict[str, Any]) -> None:
    for key in list(state or saved):
        if key not in saved:
            raise KeyError(f"(NotFound) load_state_dict: the checkpoint has no {key!r}")
        target, value = state.get(key), saved[key]
        if isinstance(target, Tensor):
            if target.shape != value.shape:
                raise ValueError(f"(InvalidArgument) {key} has shape {list(target.shape)}, not {list(value.shape)}")
            deliver(target, value.astype(target.dtype)._data)
        elif isinstance(target, MutableMapping):
            _fill(target, value)
        else:
            state[key] = value


def load_state_dict(
    state_dict: dict[str, Any],
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,
    mw_name_compatibility: bool = True,
    aoa_config: Any = None,
    safetensors: bool = False,
    worker_groups: Any = None,
    comm_method: str = "broadcast",
) -> None:
    """Fill `state_dict` from this rank's part of the latest whole checkpoint.

    Tensors are overwritten in place. An empty dict, at any depth, receives all that was saved there.
    """
    if aoa_config or safetensors:
        raise NotImplementedError("(Unimplemented) load_state_dict supports neither aoa_config nor safetensors")
    group, folder = process_group or get_group(), Path(path)
    number = group.broadcast_object(max(_complete(folder), default=None) if unique_id is None else unique_id, 0)
    if not (marker := folder / f"{number}.metadata").exists():
        raise FileNotFoundError(f"(NotFound) {folder} holds no whole checkpoint" + f" {number}" * (number is not None))
    try:
        ranks = json.loads(marker.read_bytes())["ranks"]
    except ValueError:
        raise ValueError(f"(InvalidArgument) {marker} was not written by Yuloh's save_state_dict") from None
    if ranks != group.nranks:
        raise ValueError(f"(InvalidArgument) {ranks} ranks saved {marker}, so {group.nranks} cannot load it")
    _fill(state_dict, load(str(folder / f"{group.rank}_{number}.distcp")))
