"""Where and how a program is to run. The compiler makes its own choices, so most of this only has to be valid."""

from __future__ import annotations

import contextlib
import enum
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from yuloh.core.place import CPUPlace, Place
from yuloh.device import CUDAPlace, XPUPlace
from yuloh.program.ir import Program, name_scopes
from yuloh.program.passes import apply_passes
from yuloh.program.passes.drawing import to_dot

__all__ = [
    "BuildStrategy", "ExecutionStrategy", "CompiledProgram", "cpu_places", "cuda_places", "xpu_places",
    "name_scope", "device_guard",
]  # fmt: skip


class _Strategy:
    """Settings are class attributes, so that a misspelt one is an error."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}")
        super().__setattr__(name, value)


class BuildStrategy(_Strategy):
    """Paddle's switches for fusion, reuse of memory and the joint work of devices. None of them changes a result."""

    class ReduceStrategy(enum.Enum):
        AllReduce, Reduce, _NoReduce = range(3)

    class GradientScaleStrategy(enum.Enum):
        CoeffNumDevice, One, Customized = range(3)

    reduce_strategy, gradient_scale_strategy = ReduceStrategy.AllReduce, GradientScaleStrategy.CoeffNumDevice
    memory_optimize: bool | None = None
    debug_graphviz_path = ""
    enable_inplace = enable_backward_optimizer_op_deps = remove_unnecessary_lock = True
    fuse_all_reduce_ops = fuse_bn_add_act_ops = fuse_broadcast_ops = True
    fuse_adamw = fuse_all_optimizer_ops = fuse_bn_act_ops = fuse_elewise_add_act_ops = fuse_gemm_epilogue = False
    fuse_dot_product_attention = fuse_relu_depthwise_conv = fuse_resunit = fused_attention = fused_feedforward = False
    allow_cuda_graph_capture = build_cinn_pass = cache_runtime_context = enable_addto = enable_auto_fusion = False
    enable_sequential_execution = fix_op_run_order = sequential_run = False
    async_mode = is_distribution = sync_batch_norm = use_hierarchical_allreduce = False
    num_trainers = nccl_comm_num = bkcl_comm_num = 1
    trainer_id = hierarchical_allreduce_inter_nranks = 0
    trainers_endpoints = mkldnn_enabled_op_types = onednn_enabled_op_types = ()


_PASSES = {
    "build_cinn_pass": ["constant_folding_pass", "common_subexpression_elimination_pass"],
    "enable_auto_fusion": ["fc_fuse_pass", "preln_residual_bias_fuse_pass"],
    "fuse_gemm_epilogue": ["fc_fuse_pass"],
    "memory_optimize": ["dead_code_elimination_pass"],
}


class ExecutionStrategy(_Strategy):
    """Paddle's settings for its executor's threads and scopes."""

    num_threads, num_iteration_per_drop_scope, num_iteration_per_run = 0, 100, 1
    allow_op_delay, use_thread_barrier, use_experimental_executor = False, False, True


class CompiledProgram:
    """A program, or a graph of one, to give to an Executor, which compiles every program anyway."""

    def __init__(self, program_or_graph: Any, build_strategy: BuildStrategy | None = None) -> None:
        program = program_or_graph.to_program() if hasattr(program_or_graph, "to_program") else program_or_graph
        if not isinstance(program, Program):
            raise TypeError(f"CompiledProgram takes a Program or a Graph, got {type(program).__name__}")
        if not isinstance(build_strategy, BuildStrategy | None):
            raise TypeError(f"build_strategy must be a BuildStrategy, got {type(build_strategy).__name__}")
        self._program, self._build_strategy = program, build_strategy

    def _optimized(self, fetched: list[str]) -> Program:
        """The program after the passes that the strategy asks for. A default strategy asks for none."""
        strategy, cache = self._build_strategy or BuildStrategy(), self._program.compiled
        names = dict.fromkeys(name for switch in _PASSES if getattr(strategy, switch) for name in _PASSES[switch])
        if (key := (tuple(names), tuple(fetched), strategy.debug_graphviz_path)) not in cache:
            cache[key] = apply_passes(self._program, names, fetched) if names else self._program
            if strategy.debug_graphviz_path:
                Path(strategy.debug_graphviz_path).write_text(to_dot(cache[key]), encoding="utf-8")
        return cache[key]


def cpu_places(device_count: int | None = None) -> list[Place]:
    """By default as many as the environment variable `CPU_NUM` says, or one."""
    return [CPUPlace()] * (int(os.environ.get("CPU_NUM", 1)) if device_count is None else device_count)


def _numbered(kind: Any, device_ids: int | Iterable[int] | None) -> list[Place]:
    return [kind(index) for index in (device_ids if isinstance(device_ids, Iterable) else [device_ids or 0])]


def cuda_places(device_ids: int | Iterable[int] | None = None) -> list[Place]:
    """A place for each of these GPUs, by default the first."""
    return _numbered(CUDAPlace, device_ids)


def xpu_places(device_ids: int | Iterable[int] | None = None) -> list[Place]:
    """A place for each of these XPUs, by default the first."""
    return _numbered(XPUPlace, device_ids)


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Label the operators that are added within, in their attribute `op_namescope`. Scopes nest."""
    if not prefix:
        raise ValueError("(InvalidArgument) name_scope needs a prefix")
    outer, seen = name_scopes.get()
    seen[prefix] = repeats = seen.get(prefix, -1) + 1
    token = name_scopes.set((f"{outer}{prefix}{f'_{repeats}' if repeats else ''}/", {}))
    try:
        yield
    finally:
        name_scopes.reset(token)


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """Prefer a device for the operators that are added within. As in Paddle, a program on the CPU stays there."""
    if device and not re.fullmatch(r"cpu|(gpu|xpu)(:(\d+|all))?", device):
        raise ValueError(f"(InvalidArgument) device_guard takes 'cpu', 'gpu', 'gpu:0' or the like, got {device!r}")
    yield
