"""Compiling a function or a layer for inference."""

from __future__ import annotations

import functools
from typing import Any

from yuloh import no_grad
from yuloh.jit import to_static
from yuloh.nn import Layer


def inference(
    function: Any = None,
    cache_static_model: bool = False,
    save_model_dir: str | None = None,
    memory_pool_init_size_mb: int = 1000,
    precision_mode: str = "float32",
    switch_ir_optim: bool = True,
    switch_ir_debug: bool = False,
    enable_cinn: bool = False,
    with_trt: bool = False,
    trt_precision_mode: str = "float32",
    trt_use_static: bool = False,
    collect_shape: bool = False,
    enable_new_ir: bool = False,
    exp_enable_use_cutlass: bool = False,
    delete_pass_lists: list[str] | None = None,
    skip_prune_program: bool = False,
) -> Any:
    """`jit.to_static` without gradients. Paddle goes through a saved model, which the other settings are about."""
    if precision_mode != "float32" or with_trt:
        raise NotImplementedError("(Unimplemented) inference keeps the precision of the model, and has no TensorRT")
    if function is None:
        return inference
    if isinstance(function, Layer):
        function.forward = inference(function.forward)  # type: ignore[method-assign]
        return function
    compiled = to_static(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with no_grad():
            return compiled(*args, **kwargs)

    call.is_for_inference = True  # type: ignore[attr-defined]
    return call


def is_inference_mode(function: Any) -> bool:
    """Whether `inference` made this function or changed this layer."""
    return hasattr(function.forward if isinstance(function, Layer) else function, "is_for_inference")
