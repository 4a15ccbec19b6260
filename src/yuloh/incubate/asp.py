"""Structured sparsity: n zeros among every m weights that feed one output. For eager models."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from yuloh import Tensor, in_dynamic_mode, nn, no_grad, to_tensor

__all__ = [
    "calculate_density", "decorate", "prune_model", "set_excluded_layers", "reset_excluded_layers",
    "add_supported_layer",
]  # fmt: skip

Pruning = Callable[[np.ndarray, int, int, str, str], tuple[np.ndarray, np.ndarray]]


def _keep_largest(weight: np.ndarray, m: int, n: int, algorithm: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    axis = 0 if weight.ndim == 2 else 1  # that of the inputs
    if weight.ndim not in (2, 4) or (size := weight.shape[axis]) < m:
        return weight, np.ones_like(weight)
    rows = np.moveaxis(np.abs(weight), axis, -1)
    padded = np.pad(rows, [(0, 0)] * (weight.ndim - 1) + [(0, -size % m)])
    ranks = padded.reshape(-1, m).argsort(kind="stable").argsort()
    mask = np.moveaxis((ranks >= n).reshape(padded.shape)[..., :size], -1, axis).astype(weight.dtype)
    return weight * mask, mask


_prunings: dict[str, Pruning] = {"linear": _keep_largest, "conv2d": _keep_largest}  # by class name, in lower case
_excluded: set[str] = set()
_masks: dict[int, Tensor] = {}  # by the parameter's id


def calculate_density(x: Any) -> float:
    """The share of the elements that are not zero."""
    return float(np.mean(np.asarray(x) != 0))


def set_excluded_layers(param_names: Iterable[str], main_program: Any = None) -> None:
    """Spare the parameters of these names, and those of layers with these full names."""
    _excluded.update(param_names)


def reset_excluded_layers(main_program: Any = None) -> None:
    """Forget what `set_excluded_layers` spared."""
    _excluded.clear()


def add_supported_layer(layer: str | nn.Layer | type, pruning_func: Pruning | None = None) -> None:
    """Prune another kind of layer. `pruning_func(weight, m, n, algorithm, name)` gives the new weight and its mask."""
    name = layer if isinstance(layer, str) else layer.__name__ if isinstance(layer, type) else type(layer).__name__
    _prunings[name.replace("_", "").lower()] = pruning_func or _keep_largest


def prune_model(
    model: nn.Layer, n: int = 2, m: int = 4, mask_algo: str = "mask_1d", with_mask: bool = True
) -> dict[str, np.ndarray]:
    """Zero the `n` smallest of every `m` weights, and give the masks. With `with_mask`, `decorate` keeps the zeros."""
    if mask_algo != "mask_1d" or not (in_dynamic_mode() and isinstance(model, nn.Layer)):
        raise NotImplementedError("(Unimplemented) prune_model takes an eager layer, and mask_algo='mask_1d'")
    if not 0 <= n <= m > 0:
        raise ValueError(f"(InvalidArgument) prune_model: n must lie between 0 and a positive m, got {n=} and {m=}")
    masks = {}
    for layer in model.sublayers(include_self=True):
        prune = _prunings.get(type(layer).__name__.replace("_", "").lower())
        for param in layer.parameters(include_sublayers=False):
            if prune and param.ndim > 1 and _excluded.isdisjoint([param.name, layer.full_name()]):
                pruned, masks[param.name] = prune(param.astype("float64").numpy(), m, n, mask_algo, param.name)
                param.set_value(pruned)
                if with_mask:
                    _masks[id(param)] = to_tensor(masks[param.name], param.dtype)
                    weakref.finalize(param, _masks.pop, id(param), None)
    return masks


class OptimizerWithSparsityGuarantee:
    """An optimizer that zeroes the pruned weights again after each step."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_optimizer"), name)

    @no_grad()
    def _masked(self, result: Any) -> Any:
        for param in self._optimizer._parameters():
            if id(param) in _masks:
                param.multiply_(_masks[id(param)])
        return result

    def step(self) -> Any:
        return self._masked(self._optimizer.step())

    def minimize(self, *args: Any, **kwargs: Any) -> Any:
        return self._masked(self._optimizer.minimize(*args, **kwargs))


def decorate(optimizer: Any) -> OptimizerWithSparsityGuarantee:
    """The optimizer, made to keep the zeros of `prune_model`."""
    return OptimizerWithSparsityGuarantee(optimizer)
