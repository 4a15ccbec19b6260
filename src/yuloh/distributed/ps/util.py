"""`fleet.util`: small jobs that the workers share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.distributed.group import Group, ReduceOp
from yuloh.distributed.ps.cluster import assembled_workers, worker_index, workers
from yuloh.io.checks import require

__all__ = ["UtilBase", "util"]


def _group(comm_world: str) -> Group:
    require(comm_world == "worker", f"comm_world must be 'worker', since the servers are serving; got {comm_world!r}")
    return assembled_workers()


class UtilBase:
    """Helpers for the processes of a job, such as collectives over plain arrays and objects."""

    def barrier(self, comm_world: str = "worker") -> None:
        _group(comm_world).barrier().wait()

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> np.ndarray:
        require(mode in ("sum", "max", "min"), f"mode must be 'sum', 'max' or 'min', got {mode!r}")
        return _group(comm_world).all_reduce(np.array(input, order="C"), ReduceOp[mode.upper()]).result

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        return _group(comm_world).all_gather_objects(input)

    def get_file_shard(self, files: Sequence[str]) -> list[str]:
        """This worker's run of the files. The first workers get one more if they do not divide evenly."""
        if not isinstance(files, list):
            raise TypeError(f"get_file_shard takes a list of files, got {type(files).__name__}")
        return [files[index] for index in np.array_split(range(len(files)), workers().nranks)[worker_index()]]

    def print_on_rank(self, message: Any, rank_id: int) -> None:
        if worker_index() == rank_id:
            print(message)


util = UtilBase()
