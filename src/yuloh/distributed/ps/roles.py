"""What `fleet` offers in parameter-server mode. Without servers, the same calls train and save in this process."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yuloh import static
from yuloh.distributed.ps import checkpoint, cluster
from yuloh.distributed.ps.cluster import Cluster, Role
from yuloh.distributed.ps.operators import pulled
from yuloh.distributed.ps.server import Server
from yuloh.distributed.ps.splitting import Split
from yuloh.framework.execution import in_dynamic_mode
from yuloh.io.checks import require
from yuloh.program.state import persistables, restore, value_of

__all__ = [
    "is_server", "is_worker", "server_num", "server_index", "init_server", "run_server", "init_worker", "stop_worker",
    "save_persistables", "save_inference_model", "load_model", "save_one_table", "load_one_table", "shrink",
    "print_table_stat",
]  # fmt: skip

PathLike = str | os.PathLike[str]

_COLLECTIVE_SWITCHES = "dgc", "gradient_merge", "recompute", "sharding", "pipeline", "tensor_parallel"
_ALONE = "model"  # the prefix of the files that a job without servers writes
_MOST_EXPORTED = 2**31  # elements of a table, for it to go into a model file whole

_split: Split | None = None
_server: Server | None = None


class ParameterServerOptimizer:
    """`minimize` leaves the gradients to the workers, and the optimizer's updates to the servers."""

    def __init__(self, optimizer: Any, strategy: Any) -> None:
        require(not in_dynamic_mode(), "parameter servers train static programs; call paddle.enable_static() first")
        if switches := [name for name in _COLLECTIVE_SWITCHES if getattr(strategy, name)]:
            raise NotImplementedError(f"(Unimplemented) fleet: parameter servers do not support {', '.join(switches)}")
        self._optimizer, self._strategy = optimizer, strategy

    def __getattr__(self, name: str) -> Any:
        if name in ("_optimizer", "apply_gradients", "apply_optimize", "step"):
            raise AttributeError(f"with parameter servers there is no {name}; use minimize")
        return getattr(self._optimizer, name)

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> tuple[list[Any], list[Any]]:
        global _split
        require(_split is None, "parameter servers train one program, and minimize has already been called")
        pairs = self._optimizer.backward(loss, startup_program, parameter_list, no_grad_set)
        require(pairs, "the loss depends on no trainable parameter")
        assert cluster.current is not None
        startup = startup_program or static.default_startup_program()
        _split = Split(cluster.current, self._optimizer, pairs, startup, self._strategy)
        return [_split.push], pairs


def server_num() -> int:
    """How many parameter servers the job has."""
    return 0 if cluster.current is None else len(cluster.current.servers)


def is_server() -> bool:
    """Whether this process is a parameter server."""
    return cluster.current is not None and cluster.current.role is Role.SERVER


def is_worker() -> bool:
    """Whether this process trains, as all do in a job without servers."""
    return not is_server()


def server_index() -> int:
    """This server's index among the servers."""
    return _as(Role.SERVER, "server_index")[0].index


def _as(role: Role, call: str) -> tuple[Cluster, Split]:
    if cluster.current is None or cluster.current.role is not role:
        raise RuntimeError(f"(PreconditionNotMet) fleet.{call} is for a {role.name.lower()} of a job that has servers")
    if _split is None and call != "server_index":
        raise RuntimeError(f"(PreconditionNotMet) fleet.{call} must follow fleet.distributed_optimizer(...).minimize")
    return cluster.current, _split  # type: ignore[return-value]


def _names(split: Split) -> list[str]:
    return [var.name for var in (*split.tables, *split.dense)]


def init_server(dirname: PathLike | None = None, var_names: Iterable[str] | None = None) -> None:
    """Make this server's tables, and load them, or those in `var_names`, from what `save_persistables` wrote."""
    global _server
    job, split = _as(Role.SERVER, "init_server")
    names = _names(split) if var_names is None else list(var_names)
    require(set(names) <= set(_names(split)), f"var_names must be among {_names(split)}, got {names}")
    _server = Server(job, split)
    if dirname is not None:
        _server.load(Path(dirname).absolute(), names)


def run_server() -> None:
    """Serve until every worker has called `stop_worker`."""
    if _server is None:
        init_server()
    assert _server is not None
    _server.run()


def _take_parameters(job: Cluster, split: Split, folder: Path | None = None) -> None:
    """The dense parameters from the servers and, from a checkpoint, what they do not train."""
    values = {name: array for reply in job.ask_all("parameters") for name, array in reply.items()}
    if folder is not None:
        values |= checkpoint.read_table(checkpoint.listed_shards(folder)[-1], checkpoint.LOCAL)
    restore([var for var in persistables(split.program) if var.name in values], values)
    if split.geo:
        split.geo.agreed = {var.name: values[var.name] for var in split.dense}


def init_worker(scopes: Any = None) -> None:
    """After the startup program: wait for the other workers, and all start from the first one's dense parameters."""
    if not server_num():
        return
    require(scopes is None, "init_worker uses the current scope; choose it with scope_guard")
    job, split = _as(Role.WORKER, "init_worker")
    first = [{var.name: value_of(var).numpy() for var in share if job.index == 0} for share in split.shares]
    job.is_serving = True
    folder = job.ask([("adopt", values) for values in first])[0]
    job.ask_all("meet")
    _take_parameters(job, split, folder)
    job.ask_all("meet")


def stop_worker() -> None:
    """Leave the servers. They go on with the other workers, and stop after the last."""
    if server_num():
        job, split = _as(Role.WORKER, "stop_worker")
        split.flush()
        job.ask_all("stop")
        job.is_serving = False
        job.sign_off()


def _check_mode(mode: int) -> None:
    require(mode == 0, f"mode must be 0, which is whole tables with their optimizer state; got {mode}")


def _save(dirname: PathLike, names: Sequence[str], local: Sequence[Any], call: str) -> None:
    job, split = _as(Role.WORKER, call)
    split.flush()
    *shards, own = checkpoint.new_shards(folder := Path(dirname).absolute(), len(job.servers) + 1)
    job.ask([("save", shard, names) for shard in shards])
    checkpoint.write_shard(own, {checkpoint.LOCAL: {var.name: value_of(var).numpy() for var in local}})
    checkpoint.commit(folder, [*shards, own])


def save_persistables(executor: Any, dirname: PathLike, main_program: Any = None, mode: int = 0) -> None:
    """Write every table and parameter, with the optimizer's state, into a folder. Only the first worker does."""
    _check_mode(mode)
    if not server_num():
        if cluster.workers().rank == 0:
            static.save(main_program or static.default_main_program(), Path(dirname, _ALONE))
        return
    job, split = _as(Role.WORKER, "save_persistables")
    if job.index == 0:
        names = _names(split)
        local = [var for var in persistables(main_program or split.program) if var.name not in names]
        _save(dirname, names, local, "save_persistables")


def load_model(path: PathLike, mode: int = 0) -> None:
    """Go back to what `save_persistables` wrote, with any number of servers. Every worker calls this."""
    _check_mode(mode)
    if not server_num():
        return static.load(static.default_main_program(), Path(path, _ALONE))
    job, split = _as(Role.WORKER, "load_model")
    job.ask_all("meet")
    try:
        if job.index == 0:
            job.ask_all("load", Path(path).absolute(), _names(split))
    finally:
        job.ask_all("meet")
    _take_parameters(job, split, Path(path))
    job.ask_all("meet")


def _table(table_id: int, mode: int, call: str) -> list[str]:
    _check_mode(mode)
    _, split = _as(Role.WORKER, call)
    tables = [*([var.name] for var in split.tables), [var.name for var in split.dense]]
    require(0 <= table_id < len(tables), f"there is no table {table_id}; by their ids, they hold {tables}")
    return tables[table_id]


def save_one_table(table_id: int, path: PathLike, mode: int = 0) -> None:
    """The sparse tables are numbered in the order of their making, and the next id means all dense parameters."""
    names = _table(table_id, mode, "save_one_table")
    if _as(Role.WORKER, "save_one_table")[0].index == 0:
        _save(path, names, [], "save_one_table")


def load_one_table(table_id: int, path: PathLike, mode: int = 0) -> None:
    """Have the servers load one table from `path`, and refresh this worker's parameters from them."""
    names, (job, split) = _table(table_id, mode, "load_one_table"), _as(Role.WORKER, "load_one_table")
    job.ask_all("load", Path(path).absolute(), names)
    _take_parameters(job, split)


def shrink(threshold: int | None = None) -> None:
    """Drop the sparse rows that no update has touched since `threshold` calls ago, by default 30. Call it once a day.

    Only the first worker's call counts.
    """
    job, _ = _as(Role.WORKER, "shrink")
    if job.index == 0:
        job.ask_all("shrink", 30 if threshold is None else threshold)


def print_table_stat(table_id: int, pass_id: int = 0, threshold: float = 0.0) -> None:
    """Print how many rows each server has of one sparse table."""
    job, split = _as(Role.WORKER, "print_table_stat")
    require(0 <= table_id < len(split.tables), f"there is no sparse table {table_id} among {len(split.tables)}")
    name = split.tables[table_id].name
    print(f"pass {pass_id}: the servers have {job.ask_all('height', name)} rows of {name}")


def save_inference_model(
    executor: Any,
    dirname: PathLike,
    feeded_var_names: Sequence[str],
    target_vars: Sequence[Any],
    main_program: Any = None,
    export_for_deployment: bool = True,
    mode: int = 0,
) -> None:
    """The first worker writes a model that needs no servers, with the prefix `dirname`/model. It has whole tables."""
    _check_mode(mode)
    if not server_num():
        program, scope = main_program or static.default_main_program(), static.global_scope()
        if cluster.workers().rank:
            return
    else:
        job, split = _as(Role.WORKER, "save_inference_model")
        if job.index:
            return
        split.flush()
        _take_parameters(job, split)
        program, scope = split.undivided, static.global_scope().new_scope()
        for var in split.tables:
            scope.var(var.name).get_tensor().set(_whole(job, split, var))
    block = program.global_block()
    feeds, fetches = list(map(block.var, feeded_var_names)), [block.var(var.name) for var in target_vars]
    with static.scope_guard(scope):
        static.save_inference_model(os.path.join(dirname, _ALONE), feeds, fetches, executor, program=program)


def _whole(job: Cluster, split: Split, var: Any) -> np.ndarray:
    ids, height = np.concatenate(job.ask_all("ids", var.name)), var.sizes[0]
    fits = math.prod(var.sizes) <= _MOST_EXPORTED and ((ids >= 0) & (ids < height)).all()
    require(fits, f"table {var.name} is too large for a model file, or has ids beyond its size; use save_persistables")
    table = np.zeros(var.sizes, var._spec.dtype)
    table[ids] = pulled(job, {var.name: ids}, grow=False)[var.name]
    return table
