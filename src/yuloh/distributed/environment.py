"""This process's place in the job, as its launcher's environment variables describe it. Nothing here loads MPI."""

from __future__ import annotations

import os
from typing import NamedTuple

from yuloh.core.place import OWN_GPU

__all__ = ["ParallelEnv"]

# The variables for the rank, the number of ranks and the rank on this machine.
_LAUNCHERS = (
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),  # MPICH, Intel MPI and `srun --mpi=pmi2`
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),  # only `srun` sets the second, and `sbatch` does not
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_RANK_IN_NODE"),
)
JOB_GPUS = "YULOH_GPUS"  # the list that the launcher was given, with one for each rank


class Position(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    source: str = ""  # the variable that gave the size


def position() -> Position:
    for rank, size, local_rank in _LAUNCHERS:
        if count := os.environ.get(size):
            local = os.environ.get(local_rank) or os.environ.get("SLURM_LOCALID") or 0
            return Position(int(os.environ.get(rank) or 0), int(count), int(local), size)
    return Position()


def default_timeout() -> float:
    """How many seconds a rank waits for the others. The variable counts milliseconds, as in Paddle."""
    return int(os.environ.get("PADDLE_PG_TIMEOUT") or 1_800_000) / 1000


class ParallelEnv:
    """The job. As in Paddle, `local_rank` is another name for `rank`; `device_id` is this rank's GPU."""

    def __init__(self) -> None:
        here = position()
        self.rank = self.local_rank = here.rank
        self.world_size = self.nranks = here.size
        self.device_id = self.dev_id = int(os.environ.get(OWN_GPU, "").partition(",")[0] or here.local_rank)
        self.device_type, self.nrings, self.pg_timeout = "", 1, round(default_timeout() * 1000)
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
