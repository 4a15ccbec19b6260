"""Convolution over any number of axes, and its two gradients. Each of the three differentiates into the others.

Images are [batch, channels, *space] and filters [output channels, channels per group, *taps].
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh.engine.graph import Primitive, Shape, Type, Value
from yuloh.engine.primitives.elementwise import promote
from yuloh.engine.primitives.windows import Sliding, fold, positions, unfold

__all__ = ["convolution", "transposed_convolution"]

Windows = tuple[Sliding, ...]


def _grouped(x: np.ndarray, axis: int, groups: int, rank: int) -> np.ndarray:
    """Split `axis` into groups, and flatten whatever follows the first `rank` axes."""
    shape = (*x.shape[:rank], math.prod(x.shape[rank:]))
    return x.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _convolve(x: np.ndarray, w: np.ndarray, windows: Windows, groups: int) -> np.ndarray:
    y = np.einsum("ngcpt,goct->ngop", _grouped(unfold(x, windows), 1, groups, 3), _grouped(w, 0, groups, 2))
    return y.reshape(len(x), len(w), *positions(windows, x.shape[2:]))


def _input_gradient(g: np.ndarray, w: np.ndarray, windows: Windows, groups: int, extents: Shape) -> np.ndarray:
    patches = np.einsum("ngop,goct->ngcpt", _grouped(g, 1, groups, 2), _grouped(w, 0, groups, 2))
    return fold(patches.reshape(len(g), groups * w.shape[1], *patches.shape[3:]), windows, extents)


def _filter_gradient(x: np.ndarray, g: np.ndarray, windows: Windows, groups: int) -> np.ndarray:
    w = np.einsum("ngcpt,ngop->goct", _grouped(unfold(x, windows), 1, groups, 3), _grouped(g, 1, groups, 2))
    return w.reshape(g.shape[1], x.shape[1] // groups, *(window.size for window in windows))


CONVOLUTION = Primitive(
    "convolution",
    lambda x, w, windows, groups: Type((x.shape[0], w.shape[0], *positions(windows, x.shape[2:])), x.dtype),
    _convolve,
)
INPUT_GRADIENT = Primitive(
    "convolution_input_gradient",
    lambda g, w, windows, groups, extents: Type((g.shape[0], w.shape[1] * groups, *extents), g.dtype),
    _input_gradient,
)
FILTER_GRADIENT = Primitive(
    "convolution_filter_gradient",
    lambda x, g, windows, groups: Type((g.shape[1], x.shape[1] // groups, *(w.size for w in windows)), x.dtype),
    _filter_gradient,
)

CONVOLUTION.derivative(
    lambda g, y, x, w, **how: (INPUT_GRADIENT(g, w, extents=x.shape[2:], **how), FILTER_GRADIENT(x, g, **how))
)
INPUT_GRADIENT.derivative(lambda h, y, g, w, extents, **how: (CONVOLUTION(h, w, **how), FILTER_GRADIENT(h, g, **how)))
FILTER_GRADIENT.derivative(
    lambda h, y, x, g, **how: (INPUT_GRADIENT(g, h, extents=x.shape[2:], **how), CONVOLUTION(x, h, **how))
)


def _check(x: Value, w: Value, windows: Sequence[Sliding], groups: int, channels: int) -> None:
    if x.ndim != len(windows) + 2 or w.shape[2:] != tuple(window.size for window in windows):
        raise ValueError(f"input {list(x.shape)} and filter {list(w.shape)} must both have rank {len(windows) + 2}")
    if groups < 1 or w.shape[0] % groups or x.shape[1] != channels:
        raise ValueError(f"{x.shape[1]} input channels do not suit filter {list(w.shape)} in {groups} groups")


def convolution(x: Value, w: Value, windows: Sequence[Sliding], groups: int = 1) -> Value:
    _check(x, w, windows, groups, math.prod(w.shape[1:2]) * groups)
    return CONVOLUTION(*promote(x, w), windows=tuple(windows), groups=groups)


def transposed_convolution(x: Value, w: Value, windows: Sequence[Sliding], extents: Shape, groups: int = 1) -> Value:
    """The transpose of convolving an image of `extents` with `w`."""
    _check(x, w, windows, groups, math.prod(w.shape[:1]))
    if any(extent < 1 for extent in extents) or positions(windows, extents) != x.shape[2:]:
        raise ValueError(f"an output of size {list(extents)} does not suit an input of size {list(x.shape[2:])}")
    return INPUT_GRADIENT(*promote(x, w), windows=tuple(windows), groups=groups, extents=tuple(extents))
