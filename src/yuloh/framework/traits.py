"""What eager tensors share with variables in Paddle, and libraries read in either mode."""

from __future__ import annotations

from typing import Any

from yuloh.core.tensor import Tensor


class _MainBlock:
    """Libraries call `initializer(parameter, parameter.block)`. A variable's own block overrides this one."""

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        if tensor is None:
            return self
        from yuloh.program.defaults import default_main_program  # eager code seldom needs programs

        return default_main_program().global_block()


def _kind(tensor: Tensor) -> Any:
    """Whether it is a dense tensor or selected rows, as a variable's `type` tells."""
    from yuloh.program.variable import Kind

    return Kind.SELECTED_ROWS if tensor.is_selected_rows() else Kind.DENSE_TENSOR


Tensor.block, Tensor.type = _MainBlock(), property(_kind)  # type: ignore[attr-defined]
