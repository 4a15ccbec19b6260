"""Automatic mixed precision. As in Paddle, it is switched off on the CPU, unless `YULOH_CPU_AMP=1`."""

from yuloh.amp import debugging
from yuloh.amp.auto_cast import (
    amp_decorate,
    amp_guard,
    auto_cast,
    autocast,
    decorate,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_enabled,
)
from yuloh.amp.grad_scaler import AmpScaler, GradScaler
from yuloh.amp.policy import black_list, is_bfloat16_supported, is_float16_supported, white_list

__all__ = [
    "auto_cast", "autocast", "decorate", "GradScaler", "is_float16_supported", "is_bfloat16_supported",
    "is_autocast_enabled", "get_autocast_dtype", "get_autocast_cpu_dtype", "get_autocast_gpu_dtype",
]  # fmt: skip
