"""The initializers as functions that overwrite a tensor and return it, under PyTorch's names."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.nn import initializer as init
from yuloh.nn.initializer import calculate_gain
from yuloh.ops.array import eye

__all__ = [
    "calculate_gain", "constant_", "zeros_", "ones_", "eye_", "dirac_", "uniform_", "normal_", "trunc_normal_",
    "xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_", "orthogonal_",
]  # fmt: skip


def _filled(tensor: Tensor, initializer: init.Initializer) -> Tensor:
    initializer(tensor)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return _filled(tensor, init.Constant(val))


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Give a matrix ones on its diagonal, and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"(InvalidArgument) eye_: expected a matrix, got shape {list(tensor.shape)}")
    return _filled(tensor, init.Assign(eye(tensor.shape[0], tensor.shape[1])))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill as `initializer.Dirac` does."""
    return _filled(tensor, init.Dirac(groups))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fill with numbers that are uniform in [a, b)."""
    return _filled(tensor, init.Uniform(a, b))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill with Gaussian numbers."""
    return _filled(tensor, init.Normal(mean, std))


def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> Tensor:
    """Fill with Gaussian numbers that lie in [a, b]."""
    return _filled(tensor, init.TruncatedNormal(mean, std, a, b))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Fill as `initializer.XavierUniform` does."""
    return _filled(tensor, init.XavierUniform(fan_in, fan_out, gain))


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Fill as `initializer.XavierNormal` does."""
    return _filled(tensor, init.XavierNormal(fan_in, fan_out, gain))


def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    """Fill as `initializer.KaimingUniform` does. `a` is the slope of a leaky ReLU."""
    return _filled(tensor, init.KaimingUniform(None, a, nonlinearity, mode))


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    """Fill as `initializer.KaimingNormal` does. `a` is the slope of a leaky ReLU."""
    return _filled(tensor, init.KaimingNormal(None, a, nonlinearity, mode))


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Fill as `initializer.Orthogonal` does."""
    return _filled(tensor, init.Orthogonal(gain))
