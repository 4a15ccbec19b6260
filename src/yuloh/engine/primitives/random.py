"""Random numbers as pure functions of a seed, so that a backward pass can draw them again instead of storing them."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from yuloh.engine.dtypes import FLOAT32, INT32, UINT32, DType
from yuloh.engine.graph import Primitive, Shape, Type, Value
from yuloh.engine.primitives.elementwise import cast
from yuloh.engine.primitives.movement import broadcast_to, iota

__all__ = ["noise", "sample", "Standard"]

_BLOCK = 1 << 14  # numbers drawn at a time, which stay in the cache


def _mix(bits: Value) -> Value:
    """Chris Wellons's "lowbias32" integer hash (public domain)."""
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


def noise(seed: Value, shape: Shape) -> Value:
    """Uniform float32 in [0, 1): a hash of the 64-bit seed and each position, which fuses like any arithmetic."""
    counter = cast(seed & 0xFFFFFFFF, UINT32)
    for axis in range(len(shape)):
        counter = counter + iota(shape, axis, UINT32) * (math.prod(shape[axis + 1 :]) % 2**32)
    bits = _mix(_mix(counter) ^ cast(seed >> 32, UINT32))
    return cast(cast(bits >> 8, INT32), FLOAT32) * 2.0**-24


@functools.cache
def _generators() -> Callable[[int], Any]:
    """What makes a NumPy generator from a seed, in a fifth of the time that `default_rng` takes to stir one."""
    from numpy.random import PCG64, Generator, bit_generator  # slow to import

    class Digest(bit_generator.ISeedSequence):
        def __init__(self, seed: int) -> None:
            self._bytes = hashlib.sha256(b"%d" % seed).digest()

        def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
            return np.frombuffer(self._bytes, dtype, n_words)

    return lambda seed: Generator(PCG64(Digest(seed)))  # type: ignore[arg-type]


def _sample(seed: np.ndarray, *arguments: np.ndarray, draw: Callable[..., Any], shape: Shape, dtype: DType) -> Any:
    return np.asarray(draw(_generators()(seed.item()), shape, *arguments)).astype(dtype, copy=False)


SAMPLE = Primitive("sample", lambda *_, draw, shape, dtype: Type(shape, dtype), _sample)


@dataclass(frozen=True)
class Standard:
    """A `draw` from "random", "standard_normal" or "standard_exponential", which a back end may do in its own way."""

    distribution: str
    dtype: DType

    def __call__(self, generator: np.random.Generator, shape: Shape) -> np.ndarray:
        if self.distribution == "standard_normal" and self.dtype == FLOAT32 and math.prod(shape) >= 2048:
            return _box_muller(generator, math.prod(shape)).reshape(shape)
        return getattr(generator, self.distribution)(shape, self.dtype)


def _box_muller(generator: np.random.Generator, count: int) -> np.ndarray:
    """Normal float32, three times as fast as NumPy's own, as all of this is vectorised. None lies beyond 6.7."""
    result = np.empty(count + count % 2, FLOAT32)
    for start in range(0, count, _BLOCK):
        pairs = result[start : start + _BLOCK].reshape(2, -1)
        bits = generator.bit_generator.random_raw(pairs.shape[1]).view(INT32).reshape(2, -1)
        spread, angle = bits.astype(FLOAT32)
        radius = np.sqrt(-2 * np.log(np.abs(spread + 0.5) * 2.0**-31))
        angle *= math.pi * 2.0**-31
        np.multiply(radius, np.cos(angle), pairs[0])
        np.multiply(radius, np.sin(angle), pairs[1])
    return result[:count]


def sample(draw: Callable[..., Any], seed: Value, shape: Shape, dtype: DType, *arguments: Value) -> Value:
    """What `draw(NumPy generator, shape, *arrays)` returns, for distributions that NumPy has."""
    return SAMPLE(seed, *arguments, draw=draw, shape=broadcast_to(seed, shape).shape, dtype=dtype)
