"""Setting up a job, and adapting models and optimizers to its strategy."""

from __future__ import annotations

import os
import sys
from typing import Any

from yuloh.core.mode import current_mode
from yuloh.distributed.collective import barrier
from yuloh.distributed.dgc import compressing
from yuloh.distributed.environment import position
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup, get_hybrid_communicate_group, topology_for
from yuloh.distributed.fleet.layers.mpu.random import model_parallel_random_seed
from yuloh.distributed.fleet.meta_optimizers import HybridParallelOptimizer
from yuloh.distributed.fleet.meta_parallel import PipelineLayer, PipelineParallel, TensorParallel
from yuloh.distributed.fleet.optimizers import skip_together
from yuloh.distributed.fleet.strategy import UNSUPPORTED, DistributedStrategy
from yuloh.distributed.fleet.utils.log_util import set_log_level
from yuloh.distributed.group import get_group, get_world_size, init_parallel_env
from yuloh.distributed.job import connect
from yuloh.distributed.parallel import DataParallel
from yuloh.distributed.ps import cluster
from yuloh.distributed.ps.roles import ParameterServerOptimizer, is_worker
from yuloh.distributed.ps.util import util
from yuloh.nn import Layer, SyncBatchNorm

__all__ = [
    "Fleet", "fleet", "init", "distributed_model", "distributed_optimizer", "distributed_scaler", "minimize",
    "worker_index", "rank", "worker_num", "nranks", "world_size", "is_first_worker", "barrier_worker", "all_reduce",
    "local_rank", "rank_in_node", "node_num", "worker_endpoints", "server_endpoints",
]  # fmt: skip


class Fleet:
    """Paddle's object for the job. Its methods are the functions of the package."""

    _user_defined_strategy = DistributedStrategy()
    _role_maker: Any = None
    _optimizer: Any = None

    @property
    def _hcg(self) -> HybridCommunicateGroup:
        return get_hybrid_communicate_group()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["yuloh.distributed.fleet"], name)


fleet = Fleet()


def _adopt(strategy: DistributedStrategy | None) -> DistributedStrategy:
    """The given strategy, which holds from now on, or else the one that does."""
    strategy = strategy or Fleet._user_defined_strategy
    if switches := [name for name in UNSUPPORTED if getattr(strategy, name)]:
        raise NotImplementedError(f"(Unimplemented) fleet: the strategy turns on {switches}, which is not supported")
    Fleet._user_defined_strategy = strategy
    return strategy


def init(
    role_maker: Any = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: int | str = "INFO",
) -> Fleet:
    """Join the job, and make the groups that the strategy needs."""
    set_log_level(log_level)
    strategy = strategy or DistributedStrategy()
    configs = strategy.hybrid_configs
    if strategy.tensor_parallel and configs["mp_degree"] <= 1:
        configs = configs | {"mp_degree": strategy.tensor_parallel_configs["tensor_parallel_degree"]}
    topology = topology_for(configs)
    _adopt(strategy)
    Fleet._role_maker = role_maker
    init_parallel_env()
    cluster.join(role_maker or cluster.PaddleCloudRoleMaker(is_collective))
    hcg, seed = HybridCommunicateGroup(topology), strategy.tensor_parallel_configs["tensor_init_seed"]
    if hcg.get_model_parallel_world_size() > 1 and seed != -1:
        model_parallel_random_seed(seed)
    return fleet


def distributed_model(model: Layer) -> Layer:
    """The model as this rank should call it. For a lone process, that is the model itself, unless it is a pipeline."""
    strategy = Fleet._user_defined_strategy
    if get_world_size() == 1 and not isinstance(model, PipelineLayer):
        return model
    hcg = get_hybrid_communicate_group()
    if strategy.sync_batch_norm:
        if hcg.parts.nranks > 1:
            raise NotImplementedError("(Unimplemented) fleet: sync_batch_norm needs the whole model on every rank")
        model = SyncBatchNorm.convert_sync_batchnorm(model)
    if isinstance(model, PipelineLayer) or hcg.get_pipe_parallel_world_size() > 1:
        return PipelineParallel(model, hcg, strategy)  # type: ignore[arg-type]
    if hcg.get_model_parallel_world_size() > 1:
        return TensorParallel(model, hcg, strategy)
    sizes = strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB
    return DataParallel(model, None, *sizes, strategy.find_unused_parameters)


def distributed_optimizer(optimizer: Any, strategy: DistributedStrategy | None = None) -> Any:
    """The optimizer as this rank should use it, in dynamic or in static mode."""
    Fleet._optimizer = _distributed(optimizer, _adopt(strategy))
    return Fleet._optimizer


def minimize(loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None) -> Any:
    """The `minimize` of the optimizer that `distributed_optimizer` last gave."""
    if Fleet._optimizer is None:
        raise RuntimeError("(PreconditionNotMet) fleet.minimize must follow fleet.distributed_optimizer")
    return Fleet._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)


def _distributed(optimizer: Any, strategy: DistributedStrategy) -> Any:
    if cluster.current is not None:
        return ParameterServerOptimizer(optimizer, strategy)
    if strategy.dgc:
        optimizer = compressing(optimizer, **strategy.dgc_configs)
    if get_world_size() == 1 and not (strategy.gradient_merge or strategy.recompute):
        return optimizer
    hcg = get_hybrid_communicate_group()
    if (recorder := current_mode().recorder) and recorder.is_static:
        from yuloh.distributed.fleet.static_collective import static_optimizer

        return static_optimizer(optimizer, hcg, strategy)
    return HybridParallelOptimizer(optimizer, hcg, strategy)


def distributed_scaler(scaler: Any) -> Any:
    """The loss scaler, made to skip a step if any rank overflowed."""
    return skip_together(scaler, get_group())


def worker_index() -> int:
    """This process's index among the workers, or on a server among the servers."""
    return cluster.worker_index()


def worker_num() -> int:
    """How many workers the job has."""
    return len(cluster.workers().ranks)


def is_first_worker() -> bool:
    """Whether this is worker 0, which usually saves and logs."""
    return is_worker() and worker_index() == 0


def barrier_worker() -> None:
    """Wait until every worker has come this far. A server goes straight on."""
    if is_worker():
        barrier(cluster.assembled_workers())


def all_reduce(input: Any, mode: str = "sum") -> Any:
    """The "sum", "max" or "min" of the workers' arrays."""
    return util.all_reduce(input, mode)


def local_rank() -> int:
    """This process's index among those of its machine."""
    return position().local_rank


def node_num() -> int:
    """The number of machines."""
    return connect().machines if position().size > 1 else 1


def _endpoints(variable: str, to_string: bool) -> list[str] | str:
    text = os.environ.get(variable, "")
    return text if to_string else list(filter(None, text.split(",")))


def worker_endpoints(to_string: bool = False) -> list[str] | str:
    """What `PADDLE_TRAINER_ENDPOINTS` lists, if anything. MPI has no use for them."""
    return _endpoints("PADDLE_TRAINER_ENDPOINTS", to_string)


def server_endpoints(to_string: bool = False) -> list[str] | str:
    """What `PADDLE_PSERVERS_IP_PORT_LIST` lists, if anything. MPI has no use for them."""
    return _endpoints("PADDLE_PSERVERS_IP_PORT_LIST", to_string)


rank, nranks, world_size, rank_in_node = worker_index, worker_num, worker_num, local_rank
