"""Random tensors. Each call takes one seed from the global stream, and is a pure function of it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import overwrite
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.engine.dtypes import join
from yuloh.ops.array.arguments import Ints, PlaceLike, ShapeLike, as_ints, delivered, variadic
from yuloh.ops.array.attributes import shape_at_run_time

__all__ = [
    "uniform", "rand", "rand_like", "normal", "normal_", "gaussian", "randn", "standard_normal", "randn_like",
    "log_normal", "log_normal_", "randint", "randint_like", "randperm", "bernoulli", "bernoulli_", "multinomial",
    "poisson", "binomial", "standard_gamma", "cauchy_", "geometric_",
]  # fmt: skip

if TYPE_CHECKING:
    from numpy.random import Generator


def _standard(distribution: str) -> Callable[[Value, Ints, E.DType], Value]:
    """Draws from a parameterless NumPy distribution, in float32 unless the dtype to come is wider."""

    def draw(seed: Value, shape: Ints, dtype: E.DType) -> Value:
        if not E.is_floating(dtype):
            raise TypeError(f"the dtype must be floating, got {dtype}")
        working = join(dtype, E.FLOAT32)
        return E.sample(E.Standard(distribution, working), seed, as_ints(shape), working)

    return draw


_unit_uniform, _unit_normal, _unit_exponential = map(_standard, ("random", "standard_normal", "standard_exponential"))


@operator("uniform_random")
def _uniform(seed: Value, shape: Ints, min: Value, max: Value, dtype: DTypeLike) -> Value:
    dtype, (low, high) = numpy_dtype(dtype), (E.stop_gradient(E.reshape(end, ())) for end in (min, max))
    drawn = E.cast(low + _unit_uniform(seed, shape, dtype) * (high - low), dtype)
    return E.cast(E.where(E.equal(drawn, high), low, drawn), dtype)  # rounding may reach the excluded end


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    min: float | Tensor = 0,
    max: float | Tensor = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform in [min, max). A seed other than 0 gives the same numbers at every call."""
    return delivered(_uniform(seed or next_seed(), shape, min, max, dtype), out, device, requires_grad)


@variadic(0)
@aliased
def rand(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Uniform in [0, 1)."""
    return uniform(shape, dtype, out=out, device=device, requires_grad=requires_grad)


def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`rand` in the shape of `input`, and by default in its dtype."""
    return rand(
        shape_at_run_time(input), input.dtype if dtype is None else dtype, device=device, requires_grad=requires_grad
    )


@operator("gaussian_random")
def _gaussian(seed: Value, shape: Ints, mean: Value, std: Value, dtype: DTypeLike) -> Value:
    if E.is_complex(dtype := numpy_dtype(dtype)):
        parts = _unit_normal(seed, (2, *as_ints(shape)), E.real_dtype(dtype)) * math.sqrt(0.5)
        unit = E.make_complex(*(E.squeeze(part, 0) for part in E.split(parts, [1, 1])))
    else:
        unit = _unit_normal(seed, shape, dtype)
    return E.cast(mean + unit * std, dtype)


def gaussian(
    shape: ShapeLike,
    mean: complex = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal, with a dtype and a seed as in `uniform`."""
    return delivered(_gaussian(seed or next_seed(), shape, mean, std, dtype), out, device, requires_grad)


def _truncated(rng: Generator, shape: E.Shape, low: np.ndarray, high: np.ndarray) -> Any:
    from scipy.special import ndtr, ndtri

    side = -1 if low > 0 else 1  # probabilities near 0 are precise, and those near 1 are not
    first, last = ndtr(side * low), ndtr(side * high)
    return side * ndtri(first + rng.random(shape) * (last - first))


@operator("truncated_gaussian_random")
def _truncated_gaussian(
    seed: Value, shape: Ints, mean: Value, std: Value, a: Value, b: Value, dtype: DTypeLike
) -> Value:
    bounds = (E.cast((bound - mean) / std, E.FLOAT64) for bound in (a, b))
    drawn = mean + E.sample(_truncated, seed, as_ints(shape), E.FLOAT64, *bounds) * std
    return E.cast(E.minimum(E.maximum(drawn, a), b), numpy_dtype(dtype))


def truncated_gaussian(shape: ShapeLike, mean: float, std: float, a: float, b: float, dtype: DTypeLike) -> Tensor:
    """Normal, given that it lies in [a, b]."""
    return _truncated_gaussian(next_seed(), shape, mean, std, a, b, dtype)


def _orthonormal(rng: Generator, shape: E.Shape) -> Any:
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diagonal(r))  # without this, the signs that QR prefers would bias the draw
    return np.ascontiguousarray(q.T if rows < columns else q).reshape(shape)


@operator("orthogonal_random")
def _orthogonal(seed: Value, shape: Ints, gain: Value, dtype: DTypeLike) -> Value:
    if len(shape := as_ints(shape)) < 2:
        raise ValueError(f"expected at least two axes, got shape {list(shape)}")
    return E.cast(gain * E.sample(_orthonormal, seed, shape, E.FLOAT64), numpy_dtype(dtype))


def orthogonal(shape: ShapeLike, gain: float, dtype: DTypeLike) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, times `gain`. Axes after the first count as one."""
    return _orthogonal(next_seed(), shape, gain, dtype)


def standard_normal(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return gaussian(shape, dtype=dtype, out=out, device=device, requires_grad=requires_grad)


@variadic(0)
@aliased
def randn(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return standard_normal(shape, dtype, out=out, device=device, requires_grad=requires_grad)


@aliased
def randn_like(
    x: Tensor,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randn` in the shape of `x`, and by default in its dtype."""
    return randn(shape_at_run_time(x), x.dtype if dtype is None else dtype, device=device, requires_grad=requires_grad)


@operator("normal")
def _normal(seed: Value, mean: Value, std: Value, shape: Ints | None) -> Value:
    dtype = E.common_dtype([E.inexact(mean), std])
    if mean.type.weak and std.type.weak:
        if shape is None:
            raise ValueError("a shape is needed when neither mean nor std is a tensor")
        return _gaussian(seed, shape, mean, std, join(numpy_dtype(None), dtype) if E.is_complex(dtype) else None)
    if std.size == mean.size > 1:
        std = E.reshape(std, mean.shape)
    return _gaussian(seed, E.broadcast_shapes(mean.shape, std.shape), mean, std, dtype)


@aliased
def normal(
    mean: complex | Tensor = 0.0,
    std: float | Tensor = 1.0,
    shape: ShapeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Normal. Where `mean` or `std` is a tensor it decides the shape, and gradients flow to it."""
    return delivered(_normal(next_seed(), mean, std, shape), out, None, False)


def log_normal(
    mean: float | Tensor = 1.0, std: float | Tensor = 2.0, shape: ShapeLike | None = None, name: str | None = None
) -> Tensor:
    """The exponential of `normal(mean, std, shape)`."""
    return normal(mean, std, shape).exp()


def _integers(rng: Generator, shape: E.Shape, low: np.ndarray, high: np.ndarray) -> Any:
    if (start := low.item()) >= (stop := high.item()):
        raise ValueError(f"the range [{start}, {stop}) is empty")
    return rng.integers(start, stop, shape)


@operator("randint")
def _randint(seed: Value, low: Value, high: Value, shape: Ints, dtype: DTypeLike) -> Value:
    return E.sample(_integers, seed, as_ints(shape), numpy_dtype(dtype, E.INT64), low, high)


def randint(
    low: int = 0,
    high: int | None = None,
    shape: ShapeLike = [1],  # noqa: B006
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """Integers in [low, high), or in [0, low) if `high` is None."""
    return _randint(next_seed(), *((0, low) if high is None else (low, high)), shape, dtype)


def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: DTypeLike = None, name: str | None = None
) -> Tensor:
    """`randint` in the shape of `x`, and by default in its dtype."""
    return randint(low, high, shape_at_run_time(x), x.dtype if dtype is None else dtype)


@operator("randperm")
def _randperm(seed: Value, n: int, dtype: DTypeLike) -> Value:
    return E.sample(lambda rng, shape: rng.permutation(shape[0]), seed, (n,), numpy_dtype(dtype, E.INT64))


def randperm(
    n: int,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The integers below `n`, shuffled."""
    return delivered(_randperm(next_seed(), n, dtype), out, device, requires_grad)


def _coins(rng: Generator, shape: E.Shape, p: np.ndarray) -> Any:
    if not E.lies_within(p, 0, 1):
        raise ValueError(f"probability {p[~((p >= 0) & (p <= 1))].flat[0]} is outside [0, 1]")
    return rng.random(shape) < p


@operator("bernoulli")
def _bernoulli(seed: Value, x: Value, p: Value) -> Value:
    return E.cast(E.sample(_coins, seed, E.broadcast_to(p, x.shape).shape, E.BOOL, E.stop_gradient(p)), x.dtype)


@method
def bernoulli(x: Tensor, p: float | Tensor | None = None, name: str | None = None) -> Tensor:
    """Ones and zeros like `x`. The chance of a one is `p`, or else the element of `x`."""
    return _bernoulli(next_seed(), x, x if p is None else p)


def _check_weights(weights: np.ndarray) -> None:
    if not E.lies_within(weights, 0, sys.float_info.max):
        stray = weights[~(np.isfinite(weights) & (weights >= 0))][0]
        raise ValueError(f"weights must be finite and not negative, got {stray}")


def _with_replacement(rng: Generator, shape: E.Shape, weights: np.ndarray, edges: np.ndarray) -> Any:
    """`edges` are the running sums of the weights."""
    _check_weights(weights)
    if not (edges.shape[-1] and np.count_nonzero(totals := edges[..., -1:]) == totals.size):
        raise ValueError(f"{shape[-1]} samples cannot be drawn from a row with 0 positive weights")
    marks = rng.random(shape) * totals
    if shape[-1] == 1:
        return (edges > marks).argmax(-1, keepdims=True)
    found = [row.searchsorted(mine, "right") for row, mine in zip(*np.atleast_2d(edges, marks))]
    return np.reshape(found, shape)


@dataclass(frozen=True)
class _Arrivals:
    """Each category waits an exponential time at the rate of its weight. The first `count` to arrive are taken."""

    count: int

    def __call__(self, rng: Generator, shape: E.Shape, weights: np.ndarray) -> Any:
        _check_weights(weights)
        fewest = shape[-1]
        if not E.lies_within(weights, math.ulp(0), math.inf):
            fewest, weights = (weights > 0).sum(-1).min(), abs(weights)  # a negative zero would arrive first
        if fewest < self.count:
            raise ValueError(f"{self.count} samples cannot be drawn from a row with {fewest} positive weights")
        return np.divide(times := rng.standard_exponential(shape), weights, times)


@operator("multinomial")
def _multinomial(seed: Value, x: Value, num_samples: int, replacement: bool) -> Value:
    if x.ndim not in (1, 2) or num_samples < 1:
        raise ValueError(f"expected a vector or matrix and num_samples > 0, got {list(x.shape)} and {num_samples}")
    if replacement or num_samples == 1:
        edges = E.cumulative_sum(E.cast(x, E.FLOAT64), axis=x.ndim - 1)
        return E.sample(_with_replacement, seed, (*x.shape[:-1], num_samples), E.INT64, x, edges)
    times = E.sample(_Arrivals(num_samples), seed, x.shape, E.FLOAT64, E.stop_gradient(x))
    return E.RANKING(times, count=num_samples, descending=False)


@method
@aliased
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Positions along the last axis, each drawn with a chance proportional to its element of `x`."""
    return delivered(_multinomial(next_seed(), x, num_samples, replacement), out, None, False)


@operator("poisson")
def _poisson(seed: Value, x: Value) -> Value:
    return E.sample(lambda rng, shape, rate: rng.poisson(rate, shape), seed, x.shape, x.dtype, E.stop_gradient(x))


def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Counts at the rates in `x`."""
    return _poisson(next_seed(), x)


@operator("binomial")
def _binomial(seed: Value, count: Value, prob: Value) -> Value:
    shape = E.broadcast_shapes(count.shape, prob.shape)
    return E.sample(
        lambda rng, shape, n, p: rng.binomial(n, p, shape), seed, shape, E.INT64, E.cast(count, E.INT64), prob
    )


def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """The number of successes in `count` trials."""
    return _binomial(next_seed(), count, prob)


@operator("standard_gamma")
def _standard_gamma(seed: Value, x: Value) -> Value:
    return E.sample(lambda rng, shape, k: rng.standard_gamma(k, shape), seed, x.shape, x.dtype, E.stop_gradient(x))


def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Gamma variates of scale 1 and the shape parameters in `x`."""
    return _standard_gamma(next_seed(), x)


@method
def uniform_(x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Fill with numbers that are uniform in [min, max)."""
    return overwrite(x, uniform(shape_at_run_time(x), x.dtype, min, max, seed))


@method
def normal_(x: Tensor, mean: complex = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Fill with normal variates."""
    return overwrite(x, gaussian(shape_at_run_time(x), mean, std, dtype=x.dtype))


@method
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Fill with the exponentials of normal variates."""
    return overwrite(x, gaussian(shape_at_run_time(x), mean, std, dtype=x.dtype).exp())


@method
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Unlike `bernoulli`, this lets a tensor of probabilities stray outside [0, 1]."""
    return overwrite(x, bernoulli(x, p.clip(0, 1) if isinstance(p, Tensor) else p))


@method
def random_(x: Tensor, from_: int = 0, to: int | None = None, *, generator: Any = None) -> Tensor:
    """Whole numbers in [from_, to), or below `from_` alone, or by default any from zero that the dtype holds."""
    low, dtype = (0 if to is None else from_), x._spec.dtype
    if to is None:
        most = 2 ** (ml_dtypes.finfo(dtype).nmant + 1) if E.is_inexact(dtype) else int(E.extremes(dtype)[1])
        to = from_ or min(most + 1, 2**63 - 1)
    seed = next_seed() if generator is None else generator.next_seed()
    return overwrite(x, _randint(seed, low, to, shape_at_run_time(x), x.dtype))


@operator("exponential")
def _exponential(seed: Value, x: Value, lam: Operand) -> Value:
    return _unit_exponential(seed, x.shape, x.dtype) / lam


@method
@aliased
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill with waiting times at the rate `lam`."""
    if lam <= 0:
        raise ValueError(f"(InvalidArgument) exponential_: the rate must be positive, got {lam}")
    return overwrite(x, _exponential(next_seed(), x, lam))


@operator("cauchy")
def _cauchy(seed: Value, x: Value, loc: Operand, scale: Operand) -> Value:
    return loc + scale * E.sample(lambda rng, shape: rng.standard_cauchy(shape), seed, x.shape, E.inexact(x).dtype)


@method
def cauchy_(x: Tensor, loc: float | Tensor = 0, scale: float | Tensor = 1, name: str | None = None) -> Tensor:
    """Fill with Cauchy variates."""
    return overwrite(x, _cauchy(next_seed(), x, loc, scale))


@operator("geometric")
def _geometric(seed: Value, x: Value, probs: Value) -> Value:
    return E.sample(lambda rng, shape, p: rng.geometric(p, shape), seed, x.shape, x.dtype, E.stop_gradient(probs))


@method
def geometric_(x: Tensor, probs: float | Tensor, name: str | None = None) -> Tensor:
    """Fill with the number of trials up to and including the first success."""
    return overwrite(x, _geometric(next_seed(), x, probs))
