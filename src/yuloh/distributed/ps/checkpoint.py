"""A folder of tables: a shard for each server, and a list of the shards that is replaced only once all are written."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from yuloh.distributed.ps.tables import State
from yuloh.formats.files import replacing

_LIST = "tables.json"
LOCAL = "<worker>"  # stands for a table's name, for what the servers do not train, such as running means


def new_shards(folder: Path, count: int) -> list[Path]:
    token = os.urandom(4).hex()
    return [folder / f"shard-{token}-{index}.npz" for index in range(count)]


def write_shard(path: Path, tables: Mapping[str, State]) -> None:
    arrays = {f"{name}:{column}": array for name, state in tables.items() for column, array in state.items()}
    with replacing(path) as stream:
        np.savez(stream, **arrays)  # type: ignore[arg-type]


def commit(folder: Path, shards: list[Path]) -> None:
    """Make these shards the folder's checkpoint, in place of those before."""
    earlier = listed_shards(folder) if (folder / _LIST).exists() else []
    with replacing(folder / _LIST) as stream:
        stream.write(json.dumps([shard.name for shard in shards]).encode())
    for shard in earlier:
        shard.unlink(missing_ok=True)


def listed_shards(folder: Path) -> list[Path]:
    return [folder / Path(name).name for name in json.loads((folder / _LIST).read_bytes())]


def read_table(shard: Path, name: str) -> State:
    """A shard's part of one table, which is empty if it has none."""
    try:
        with np.load(shard) as arrays:
            return {key.removeprefix(f"{name}:"): arrays[key] for key in arrays if key.startswith(f"{name}:")}
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise ValueError(f"(InvalidArgument) {shard} is damaged: {error}") from None
