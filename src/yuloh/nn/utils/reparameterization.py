"""Replacing a layer's weight by a function of other parameters, which is computed again before each call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from yuloh.core.mode import training_only, using_mode
from yuloh.core.mutation import clone, store
from yuloh.core.parameter import Parameter
from yuloh.core.tensor import Tensor
from yuloh.engine import normalize_axis
from yuloh.nn.initializer.initializer import initializing
from yuloh.nn.layer import common, conv
from yuloh.nn.layer.layers import Layer
from yuloh.nn.param_attr import ParamAttr, new_state
from yuloh.ops import array

__all__ = ["weight_norm", "remove_weight_norm", "spectral_norm"]


@dataclass(eq=False)
class _Reparameterization:
    """A hook that sets the layer's attribute `name`."""

    name: str

    def weight(self, layer: Layer) -> Tensor:
        raise NotImplementedError

    def __call__(self, layer: Layer, inputs: Any) -> None:
        setattr(layer, self.name, self.weight(layer))


def _hook_key(layer: Layer, kind: type[_Reparameterization], name: str) -> Any:
    hooks = layer._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, kind) and hook.name == name), None)


def _original(layer: Layer, name: str) -> Parameter:
    if _hook_key(layer, _Reparameterization, name) is not None:
        raise RuntimeError(f"{name!r} of {type(layer).__name__} is normalized already")
    return layer.get_parameter(name)


def _parameter_from(layer: Layer, make: Callable[[], Tensor]) -> Parameter:
    with initializing():
        tensor = make()
    return layer.create_parameter(tensor.shape, ParamAttr(initializer=_copying(tensor)), tensor.dtype)


def _copying(tensor: Tensor) -> Any:
    return lambda parameter, block=None: store(parameter, tensor)


@dataclass(eq=False)
class _WeightNorm(_Reparameterization):
    dim: int | None

    def lengths(self, v: Tensor) -> Tensor:
        """The norm of each slice along `dim`, in a shape that broadcasts against `v`."""
        axes = [axis for axis in range(v.ndim) if axis != self.dim]
        squares = (v * v).sum(axes, keepdim=True) if axes else v * v
        return (squares + 1e-12).sqrt()

    def weight(self, layer: Layer) -> Tensor:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        lengths = self.lengths(v)
        return v * (g.reshape(lengths.shape) / lengths)


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a weight as a direction `name_v` and a length `name_g`, after Salimans and Kingma (2016).

    Each slice along `dim` has its own length. With None or -1 the whole weight has one.
    """
    weight = _original(layer, name)
    hook = _WeightNorm(name, None if dim is None or dim == -1 else normalize_axis(dim, weight.ndim))
    delattr(layer, name)
    v = layer.add_parameter(f"{name}_v", _parameter_from(layer, lambda: weight * 1))
    shape = [] if hook.dim is None else [-1]
    layer.add_parameter(f"{name}_g", _parameter_from(layer, lambda: hook.lengths(v).reshape(shape)))
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Make the weight a parameter again, with its present value."""
    if (key := _hook_key(layer, _WeightNorm, name)) is None:
        raise ValueError(f"{name!r} of {type(layer).__name__} has no weight norm")
    hook: Any = layer._forward_pre_hooks.pop(key)
    setattr(layer, name, _parameter_from(layer, lambda: hook.weight(layer)))
    delattr(layer, f"{name}_v")
    delattr(layer, f"{name}_g")
    return layer


@dataclass(eq=False)
class _SpectralNorm(_Reparameterization):
    dim: int
    iterations: int
    eps: float

    def unit(self, vector: Tensor) -> Tensor:
        return vector / vector.norm().clip(min=self.eps)

    def weight(self, layer: Layer) -> Tensor:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = weight.moveaxis(self.dim, 0).reshape([u.size, v.size])
        with using_mode(grad=False), training_only():
            for _ in range(self.iterations if layer.training else 0):
                store(v, self.unit(u @ matrix))
                store(u, self.unit(matrix @ v))
        # Copies, since the next call may overwrite the two before this one is differentiated.
        return weight / (clone(u) @ (matrix @ clone(v)))


def spectral_norm(
    layer: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide a weight by its largest singular value, after Miyato et al. (2018).

    Each call in training refines the estimate by power iteration. The matrix's rows lie along `dim`, which is by
    default the axis of the layer's outputs.
    """
    if n_power_iterations <= 0:
        raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
    if dim is None:
        dim = int(isinstance(layer, common.Linear | conv.Conv1DTranspose | conv.Conv2DTranspose | conv.Conv3DTranspose))
    weight = _original(layer, name)
    hook = _SpectralNorm(name, normalize_axis(dim, weight.ndim), n_power_iterations, eps)
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, weight * 1)
    for part, size in ("u", weight.shape[dim]), ("v", weight.size // weight.shape[dim]):
        vector = new_state(layer.full_name(), lambda size=size: hook.unit(array.randn([size], weight.dtype)))
        layer.register_buffer(f"{name}_{part}", vector)
    layer.register_forward_pre_hook(hook)
    return layer
