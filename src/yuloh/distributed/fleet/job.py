"""Setting up a job, and adapting models and optimizers to its strategy."""

from __future__ import annotations

from typing import Any, TypeVar

from yuloh.distributed.collective import barrier
from yuloh.distributed.group import get_rank, get_world_size

__all__ = [
    "DistributedStrategy",
    "init",
    "distributed_model",
    "distributed_optimizer",
    "distributed_scaler",
    "worker_index",
    "worker_num",
    "is_first_worker",
    "barrier_worker",
]

Wrapped = TypeVar("Wrapped")

# Switches that change what is computed even in one process.
_UNSUPPORTED = ("amp", "asp", "dgc", "gradient_merge", "lamb", "lars", "pipeline", "qat")


class DistributedStrategy:
    """How to spread training over processes. Settings that only concern communication may be added freely."""

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys((*_UNSUPPORTED, "recompute", "sharding", "find_unused_parameters"), False))
        self._hybrid = {"dp_degree": -1, "mp_degree": 1, "pp_degree": 1, "sharding_degree": 1, "sep_degree": 1}

    @property
    def hybrid_configs(self) -> dict[str, Any]:
        """The number of ranks along each kind of parallelism. Assigning changes only the keys that are given."""
        return self._hybrid

    @hybrid_configs.setter
    def hybrid_configs(self, configs: dict[str, Any]) -> None:
        self._hybrid.update(configs)


def _check(strategy: DistributedStrategy | None) -> None:
    if strategy is None:
        return
    if degrees := {key: n for key, n in strategy.hybrid_configs.items() if key.endswith("_degree") and n > 1}:
        raise ValueError(f"(InvalidArgument) fleet: the strategy asks for {degrees}, but the job has one process")
    if switches := [name for name in _UNSUPPORTED if getattr(strategy, name)]:
        raise NotImplementedError(f"(Unimplemented) fleet: the strategy turns on {switches}, which is not supported")


def init(
    role_maker: Any = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: int | str = "INFO",
) -> None:
    """Join the job, and check that it can follow the strategy."""
    if role_maker is not None:
        raise NotImplementedError("(Unimplemented) fleet.init: role makers are not supported")
    _check(strategy)


def distributed_model(model: Wrapped) -> Wrapped:
    """The model as this rank should call it. For a lone process, that is the model itself."""
    return model


def distributed_optimizer(optimizer: Wrapped, strategy: DistributedStrategy | None = None) -> Wrapped:
    """The optimizer as this rank should step it. For a lone process, that is the optimizer itself."""
    _check(strategy)
    return optimizer


def distributed_scaler(scaler: Wrapped) -> Wrapped:
    """A loss scaler that skips a step if any rank overflowed. For a lone process, that is the scaler itself."""
    return scaler


def worker_index() -> int:
    return get_rank()


def worker_num() -> int:
    return get_world_size()


def is_first_worker() -> bool:
    return worker_index() == 0


def barrier_worker() -> None:
    barrier()
