"""Functions whose PyTorch meaning differs from that of Paddle's functions of the same name."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from yuloh.compat import nn
from yuloh.compat.proxy import disable_compat as disable_torch_proxy
from yuloh.compat.proxy import enable_compat as enable_torch_proxy
from yuloh.compat.proxy import extend_torch_proxy_blocked_modules
from yuloh.compat.proxy import use_compat_guard as use_torch_proxy_guard
from yuloh.core.operator import delivered_to
from yuloh.core.rng import default_generator
from yuloh.core.tensor import Tensor
from yuloh.ops import array, math
from yuloh.ops.matrices.functions import sign_and_logarithm

__all__ = ["equal", "max", "median", "min", "nanmedian", "nn", "seed", "slogdet", "sort", "split", "unique"]


class Selection(NamedTuple):
    values: Tensor
    indices: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    return input.shape == other.shape and bool((input == other).all())


def slogdet(x: Tensor, out: Sequence[Tensor] | None = None) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its modulus."""
    return SlogdetResult(*delivered_to(sign_and_logarithm(x), out))


def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, out: Sequence[Tensor] | None = None
) -> Selection:
    """The sorted elements, and where they were."""
    order = math.argsort(input, dim, descending, stable)
    return Selection(*delivered_to((_taken(input, order, dim), order), out))


def _taken(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    return array.take_along_axis(x, indices, dim, False) if x.ndim else x.clone()


def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Parts of the given sizes, or of one size and then what is left."""
    sizes = split_size_or_sections
    if isinstance(sizes, int):
        if sizes < 1:
            raise ValueError(f"(InvalidArgument) split: the size of the parts must be positive, got {sizes}")
        count, rest = divmod(tensor.shape[dim], sizes)
        sizes = [sizes] * count + [rest] * bool(rest or not count)
    return tuple(array.split(tensor, list(sizes), dim))


def _extreme(name: str, overall: Any, pairwise: Any, position: Any) -> Callable[..., Any]:
    def find(input: Tensor, dim: Any = None, keepdim: bool = False, other: Tensor | None = None) -> Any:
        if isinstance(dim, Tensor) or other is not None:
            return pairwise(input, dim if other is None else other)
        if dim is None:
            return overall(input, keepdim=keepdim)
        indices = position(input, dim, True)
        return Selection(*(part if keepdim else part.squeeze(dim) for part in (_taken(input, indices, dim), indices)))

    def extreme(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The extreme of all elements; given `dim`, those along it with their positions; given `other`, of pairs."""
        found = find(input, *args, **kwargs)
        return Selection(*delivered_to(found, out)) if isinstance(found, Selection) else delivered_to(found, out)

    extreme.__name__ = extreme.__qualname__ = find.__qualname__ = name
    return extreme


min = _extreme("min", math.amin, math.minimum, math.argmin)
max = _extreme("max", math.amax, math.maximum, math.argmax)


def _median(function: Callable[..., Any], x: Tensor, dim: int | None, keepdim: bool, out: Any) -> Any:
    found = delivered_to(function(x, dim, keepdim, "min"), out)
    return found if dim is None else Selection(*found)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The lower of the middle elements, and given `dim` also its position."""
    return _median(math.median, input, dim, keepdim, out)


def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """`median` of the elements that are not NaN."""
    return _median(math.nanmedian, input, dim, keepdim, out)


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """`paddle.unique`, with its parameters in another order. The result is always sorted."""
    return array.unique(input, False, return_inverse, return_counts, dim)


def seed() -> int:
    """Seed the random operators unpredictably, and tell with what."""
    return default_generator.manual_seed(int.from_bytes(os.urandom(7))).initial_seed()
