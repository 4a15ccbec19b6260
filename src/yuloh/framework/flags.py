"""Paddle's global flags."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from yuloh.framework.numerics import DebugMode, checker

__all__ = ["get_flags", "set_flags"]

# These tune Paddle's allocator, compiler and libraries. They change no result, so any value is accepted and remembered.
_tuning: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_einsum_opt": False,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_fast_eager_deletion_mode": True,
    "FLAGS_fraction_of_cpu_memory_to_use": 1.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_gemm_use_half_precision_compute_type": False,
    "FLAGS_initial_cpu_memory_in_mb": 500,
    "FLAGS_initial_gpu_memory_in_mb": 0,
    "FLAGS_inner_op_parallelism": 0,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_sort_sum_gradient": False,
    "FLAGS_use_autotune": False,
    "FLAGS_use_cinn": False,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
    "FLAGS_use_pinned_memory": True,
    "FLAGS_use_shm_cache": False,
    "FLAGS_use_system_allocator": False,
}
# These would change behaviour, and have only this value.
_FIXED = {"FLAGS_set_to_1d": False, "FLAGS_use_stride_kernel": True}
_CHECK, _LEVEL = "FLAGS_check_nan_inf", "FLAGS_check_nan_inf_level"


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of some flags, by name."""
    names = [flags] if isinstance(flags, str) else flags
    values = _tuning | _FIXED | {_CHECK: checker.is_on, _LEVEL: checker.mode.value}
    if unknown := [name for name in names if name not in values]:
        raise ValueError(f"(InvalidArgument) the flags {unknown} are not supported")
    return {name: values[name] for name in names}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Change some flags, by name."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags takes a dict, got {type(flags).__name__}")
    for name, value in get_flags(list(flags)).items():
        if name in _FIXED and flags[name] != value:
            raise NotImplementedError(f"(Unimplemented) set_flags: {name} can only be {value}")
    _tuning.update({name: value for name, value in flags.items() if name in _tuning})
    if _LEVEL in flags:
        checker.mode = DebugMode(int(flags[_LEVEL]))
    if _CHECK in flags:
        checker.turn(str(flags[_CHECK]).lower() in ("1", "true"))


set_flags({name: os.environ[name] for name in (_CHECK, _LEVEL) if os.environ.get(name)})
