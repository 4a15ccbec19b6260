"""This process's place in the job. Only jobs of one process are supported."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

__all__ = ["ParallelEnv", "get_rank", "get_world_size", "init_parallel_env", "is_initialized", "get_group", "new_group"]


def require_one_process() -> None:
    """Refuse to be one of several ranks, which would each train alone while seeming to train together."""
    if (count := int(os.environ.get("PADDLE_TRAINERS_NUM") or 1)) > 1:
        raise NotImplementedError(
            f"(Unimplemented) PADDLE_TRAINERS_NUM is {count}, but training in several processes is not supported; "
            "run the script directly, without a launcher"
        )


class Group:
    """Processes that communicate with one another."""

    id = rank = 0
    nranks = world_size = 1

    def __init__(self) -> None:
        require_one_process()
        self.ranks = [0]

    def is_member(self) -> bool:
        return True

    def get_group_rank(self, rank: int) -> int:
        """The position of a global rank in this group, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1


def get_group(id: int = 0) -> Group:
    """The group with this id. All processes are in group 0."""
    if id != Group.id:
        raise ValueError(f"(InvalidArgument) get_group: there is no group {id}")
    return Group()


def new_group(ranks: Sequence[int] | None = None, backend: str | None = None, timeout: Any = None) -> Group:
    """A group of these ranks, or of all."""
    group = Group()
    if ranks is not None and list(ranks) != group.ranks:
        raise ValueError(f"(InvalidArgument) new_group: got ranks {list(ranks)}, but the job has only {group.ranks}")
    return group


def get_rank(group: Group | None = None) -> int:
    """This process's index in the group, or in the job."""
    return (group or Group()).rank


def get_world_size(group: Group | None = None) -> int:
    """The number of processes in the group, or in the job."""
    return (group or Group()).nranks


def init_parallel_env() -> None:
    """Connect to the other processes of the job. A lone process has nothing to do."""
    require_one_process()


def is_initialized() -> bool:
    """Whether this process is connected to others. As in Paddle, a lone one never is."""
    return False


class ParallelEnv:
    """The job, as the launcher's environment variables describe it."""

    def __init__(self) -> None:
        self.rank = self.local_rank = get_rank()
        self.world_size = self.nranks = get_world_size()
        self.device_id = self.dev_id = 0
        self.device_type = ""
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
