"""Derivatives of functions, and of a program's variables in either direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh import Tensor, autograd, concat, in_dynamic_mode, ones_like
from yuloh.autograd.jacobians import derivative_matrix
from yuloh.autograd.products import jvp, nested_like, pulled_back, stand_ins, vjp
from yuloh.decomposition import switches
from yuloh.lists import as_list

__all__ = ["vjp", "jvp", "Jacobian", "Hessian", "enable_prim", "disable_prim", "forward_grad", "grad"]

Tensors = Tensor | Sequence[Tensor]


def _joined(tensors: Tensors, is_batched: bool) -> Tensor:
    return concat([x.reshape([x.shape[0], -1] if is_batched else [-1]) for x in as_list(tensors)], -1)


class Jacobian:
    """The derivatives of `func(*xs)` as one matrix to index, or with `is_batched` one for each sample.

    All results are flattened and joined along the rows, and all inputs along the columns.
    """

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        with autograd.enable_grad():
            inputs = stand_ins(xs)
            rows = self._rows(func(*inputs), inputs, is_batched)
            self._matrix = concat([derivative_matrix(rows, x, 0 if is_batched else None) for x in inputs], -1)
        self.shape = tuple(self._matrix.shape)

    def _rows(self, results: Tensors, inputs: list[Tensor], is_batched: bool) -> Tensor:
        return _joined(results, is_batched)

    def __getitem__(self, indexes: Any) -> Tensor:
        return self._matrix[indexes]


class Hessian(Jacobian):
    """The second derivatives of a function that gives one number, or with `is_batched` one for each sample."""

    def _rows(self, results: Tensors, inputs: list[Tensor], is_batched: bool) -> Tensor:
        if (count := (y := _joined(results, is_batched)).shape[-1]) != 1:
            raise RuntimeError(f"(InvalidArgument) Hessian: the function must give one number per sample, got {count}")
        return _joined(pulled_back([y], inputs, None, True), is_batched)


def grad(outputs: Tensors, inputs: Tensors, grad_outputs: Tensors | None = None) -> Any:
    """The gradient for each input, which can be differentiated again."""
    ys, xs = as_list(outputs), as_list(inputs)
    if in_dynamic_mode():
        return nested_like(inputs, pulled_back(ys, xs, grad_outputs, True))
    from yuloh.static import gradients

    return nested_like(inputs, gradients(ys, xs, grad_outputs))  # type: ignore[arg-type]


def forward_grad(outputs: Tensors, inputs: Tensors, grad_inputs: Tensors | None = None) -> Any:
    """How fast each output changes as the inputs move along `grad_inputs`, by default ones."""
    probes = stand_ins([ones_like(y) for y in as_list(outputs)])
    return nested_like(outputs, list(grad(grad(outputs, inputs, probes), probes, grad_inputs)))


def enable_prim() -> None:
    """Decompose programs into primitive operators. Derivatives of any order work either way."""
    switches._set_prim_all_enabled(True)


def disable_prim() -> None:
    """Undo `enable_prim`."""
    switches._set_prim_all_enabled(False)


prim_enabled = switches._is_all_prim_enabled
