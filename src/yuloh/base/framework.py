"""Programs, and questions about the mode."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from yuloh.base.ir_graph import IrGraph, IrNode, IrOpNode, IrVarNode
from yuloh.core.dtype import as_dtype
from yuloh.core.mode import change_mode, current_mode, using_mode
from yuloh.core.parameter import Parameter as EagerParamBase
from yuloh.device import is_compiled_with_cinn, is_compiled_with_cuda, is_compiled_with_rocm, is_compiled_with_xpu
from yuloh.framework.execution import _current_expected_place, in_dynamic_mode, in_pir_mode, use_pir_api
from yuloh.framework.flags import get_flags, set_flags
from yuloh.nn.initializer.initializer import in_static_mode
from yuloh.program.defaults import default_main_program, default_startup_program, program_guard
from yuloh.program.ir import Block, Program
from yuloh.program.ir import OpDesc as Operator
from yuloh.program.variable import StaticParameter as Parameter
from yuloh.program.variable import Variable
from yuloh.program.vocabulary.protos import OpProtoHolder, get_all_op_protos
from yuloh.static.settings import cpu_places, cuda_places, device_guard, name_scope, xpu_places
from yuloh.utils import require_version

__all__ = [
    "Program", "Block", "Operator", "Variable", "Parameter", "EagerParamBase", "OpProtoHolder", "get_all_op_protos",
    "IrGraph", "IrNode", "IrOpNode", "IrVarNode",
    "default_main_program", "default_startup_program", "program_guard", "name_scope", "device_guard",
    "cpu_places", "cuda_places", "xpu_places", "_current_expected_place", "get_flags", "set_flags", "require_version",
    "in_dygraph_mode", "in_pir_mode", "in_dynamic_or_pir_mode", "use_pir_api",
    "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_rocm", "is_compiled_with_xpu",
]  # fmt: skip

in_dygraph_mode = in_dynamic_or_pir_mode = _non_static_mode = in_dynamic_mode
convert_np_dtype_to_dtype_ = as_dtype


def grad_var_name(var_name: str) -> str:
    return f"{var_name}@GRAD"


def _get_var(name: str, program: Program | None = None) -> Variable:
    return (program or default_main_program()).global_block().var(name)


def _dygraph_guard(tracer: None) -> Any:
    """Static mode for a while, which is what having no tracer means in Paddle."""
    if tracer is not None:
        raise TypeError("there are no tracers; use paddle.base.dygraph.guard() for eager mode")
    return using_mode(recorder=default_main_program().recorder)


class _Tracer:
    """What libraries ask of Paddle's tracer: whether gradients are being recorded."""

    _has_grad = property(lambda self: current_mode().grad, lambda self, grad: change_mode(grad=bool(grad)))  # type: ignore[arg-type]


def _dygraph_tracer() -> _Tracer | None:
    return _Tracer() if in_dynamic_mode() else None


def _only_where(is_allowed: Callable[[], bool], mode: str) -> Callable[..., Any]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if not is_allowed():
                raise AssertionError(f"{function.__name__} can be called only in {mode} mode")
            return function(*args, **kwargs)

        return checked

    return decorate


dygraph_only = _only_where(in_dynamic_mode, "eager")
non_static_only = _only_where(lambda: not in_static_mode(), "eager")
static_only = dygraph_not_support = _only_where(lambda: not in_dynamic_mode(), "static")
