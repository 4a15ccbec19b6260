"""The ranks as a grid, with an axis for each kind of parallelism, and the groups along those axes."""

from __future__ import annotations

import collections
import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.distributed.group import Group, get_group, get_rank, get_world_size, new_group

__all__ = ["CommunicateTopology", "HybridCommunicateGroup", "ParallelMode", "get_hybrid_communicate_group"]

AXES = {"dp": "data", "pp": "pipe", "sharding": "sharding", "sep": "sep", "mp": "model"}


class ParallelMode(enum.IntEnum):
    """The ways to divide training among ranks."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


class CommunicateTopology:
    """Ranks fill the grid in row-major order."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "context", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1, 1),
    ) -> None:
        if len(hybrid_group_names) != len(dims):
            raise ValueError(f"(InvalidArgument) the axes {list(hybrid_group_names)} cannot have sizes {list(dims)}")
        self._names, self._grid = list(hybrid_group_names), np.arange(math.prod(dims)).reshape(dims)
        self.coordinate: Any = collections.namedtuple("Coordinate", self._names)  # type: ignore[misc]

    def get_hybrid_group_names(self) -> list[str]:
        return self._names

    def get_dim(self, axis_name: str) -> int:
        return self._grid.shape[self._names.index(axis_name)]

    get_dim_size = get_dim

    def world_size(self) -> int:
        return self._grid.size

    def get_rank(self, **args: int) -> int:
        return int(self._grid[self.coordinate(**args)])

    def get_coord(self, rank: int) -> Any:
        return self.coordinate(*map(int, np.unravel_index(rank, self._grid.shape)))

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        """The rank that differs from a given one only in these coordinates."""
        return self.get_rank(**self.get_coord(global_rank)._asdict() | kwargs)

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """The ranks that have this coordinate."""
        return self._grid.take(index, self._names.index(axis_name)).ravel().tolist()

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """The sets of ranks that differ only along these axes."""
        axes = [axis for axis, name in enumerate(self._names) if name in fused_axis]
        moved = np.moveaxis(self._grid, axes, range(-len(axes), 0))
        return moved.reshape(-1, math.prod(self._grid.shape[axis] for axis in axes)).tolist()

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        return self.get_fused_ranks([axis_name])


def own_group(rank_sets: Sequence[Sequence[int]]) -> Group | None:
    """Make a group of each set, as every rank must, and give the one that has this rank."""
    groups = [get_group() if len(ranks) == get_world_size() else new_group(ranks) for ranks in rank_sets]
    return next((group for group in groups if group.is_member()), None)


def _accessors(axis: str) -> tuple[Callable[..., Any], ...]:
    """Methods that give this rank's group along an axis, its place in it, its size and its first rank."""
    return (
        lambda self: self._groups[axis],
        lambda self: self._groups[axis].rank,
        lambda self: self._groups[axis].nranks,
        lambda self: self._groups[axis].ranks[0],
    )


class HybridCommunicateGroup:
    """This rank's groups. `replicas` hold the same part of the model, and `parts` together hold all of it."""

    def __init__(self, topology: CommunicateTopology, hybrid_configs: Any = None) -> None:
        global _HYBRID_PARALLEL_GROUP
        if topology.world_size() != get_world_size():
            raise ValueError(
                f"(InvalidArgument) the topology has {topology.world_size()} ranks, not {get_world_size()}"
            )
        self._topo, self.global_rank, self.nranks = topology, get_rank(), get_world_size()
        self._groups = {axis: self._along(axis) for axis in AXES.values()}
        self.replicas, self.parts = self._along("data", "sharding"), self._along("pipe", "model")
        self.stage_id = self.get_stage_id()
        self.is_first_stage = self.stage_id == 0
        self.is_last_stage = self.stage_id == self.get_pipe_parallel_world_size() - 1
        _HYBRID_PARALLEL_GROUP = self

    def _along(self, *axes: str) -> Group:
        group = own_group(self._topo.get_fused_ranks(axes))
        assert group is not None
        return group

    (
        get_data_parallel_group, get_data_parallel_rank,
        get_data_parallel_world_size, get_data_parallel_group_src_rank,
    ) = _accessors("data")  # fmt: skip
    (
        get_model_parallel_group, get_model_parallel_rank,
        get_model_parallel_world_size, get_model_parallel_group_src_rank,
    ) = _accessors("model")  # fmt: skip
    (
        get_sharding_parallel_group, get_sharding_parallel_rank,
        get_sharding_parallel_world_size, get_sharding_parallel_group_src_rank,
    ) = _accessors("sharding")  # fmt: skip
    get_sep_parallel_group, get_sep_parallel_rank, get_sep_parallel_world_size = _accessors("sep")[:3]
    get_pipe_parallel_group, get_stage_id, get_pipe_parallel_world_size = _accessors("pipe")[:3]

    def get_pp_mp_parallel_group(self) -> Group:
        return self.parts

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        return self.parts

    def topology(self) -> CommunicateTopology:
        return self._topo

    def get_global_rank(self) -> int:
        return self.global_rank

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        return self._topo.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    def get_parallel_mode(self) -> ParallelMode:
        modes = {
            "pipe": ParallelMode.PIPELINE_PARALLEL,
            "model": ParallelMode.TENSOR_PARALLEL,
            "sharding": ParallelMode.SHARDING_PARALLEL,
        }
        return next((mode for axis, mode in modes.items() if self._groups[axis].nranks > 1), ParallelMode.DATA_PARALLEL)


_HYBRID_PARALLEL_GROUP: HybridCommunicateGroup | None = None


def get_hybrid_communicate_group() -> HybridCommunicateGroup:
    """The groups that `fleet.init` made. Before that, this raises the error that libraries expect."""
    if _HYBRID_PARALLEL_GROUP is None:
        raise AttributeError("(PreconditionNotMet) there are no groups yet; call fleet.init(is_collective=True) first")
    return _HYBRID_PARALLEL_GROUP


def topology_for(configs: dict[str, Any]) -> CommunicateTopology:
    """The grid that a strategy's `hybrid_configs` ask for. Data parallelism takes the ranks that are left over."""
    asked = {key: size for key, size in configs.items() if key.endswith("_degree") and size > 1}
    if others := asked.keys() - {"dp_degree", "mp_degree", "pp_degree", "sharding_degree"}:
        raise NotImplementedError(f"(Unimplemented) fleet: {', '.join(sorted(others))} must be 1")
    degrees = {kind: max(configs[f"{kind}_degree"], 1) for kind in configs["order"] if kind in AXES}
    if degrees.get("dp") == 1:
        degrees["dp"] = max(get_world_size() // math.prod(degrees.values()), 1)
    if math.prod(degrees.values()) != get_world_size():
        raise ValueError(
            f"(InvalidArgument) fleet: the strategy asks for {asked}, but the job has {get_world_size()} ranks"
        )
    return CommunicateTopology([AXES[kind] for kind in degrees], list(degrees.values()))
