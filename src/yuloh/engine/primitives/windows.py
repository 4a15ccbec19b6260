"""How the output positions along one axis read the input: the geometry that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from yuloh.engine.graph import Shape

__all__ = ["Sliding", "Adaptive", "Window"]


class Sliding(NamedTuple):
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, extent: int) -> int:
        if min(self.size, self.stride, self.dilation) < 1:
            raise ValueError(f"kernel size {self.size}, stride {self.stride} and dilation {self.dilation} must be > 0")
        if self.reach > (padded := extent + self.before + self.after):
            raise ValueError(f"a kernel that spans {self.reach} does not fit in an axis of {extent} ({padded} padded)")
        return (padded - self.reach) // self.stride + 1

    def taps(self, extent: int) -> np.ndarray:
        """For each output position, the input position under each tap; -1 in the padding."""
        starts = np.arange(self.positions(extent)) * self.stride - self.before
        taps = starts[:, None] + np.arange(self.size) * self.dilation
        return np.where((taps >= 0) & (taps < extent), taps, -1)


class Adaptive(NamedTuple):
    """A given number of nearly equal windows that cover the axis."""

    bins: int

    def positions(self, extent: int) -> int:
        if self.bins < 1 or extent < 1:
            raise ValueError(f"an axis of {extent} cannot be pooled to {self.bins}")
        return self.bins

    def taps(self, extent: int) -> np.ndarray:
        edges = np.arange(self.bins + 1) * extent
        starts, stops = edges[:-1] // self.bins, -(-edges[1:] // self.bins)
        taps = starts[:, None] + np.arange((stops - starts).max())
        return np.where(taps < stops[:, None], taps, -1)


Window: TypeAlias = Sliding | Adaptive


def positions(windows: Sequence[Window], extents: Shape) -> Shape:
    return tuple(window.positions(extent) for window, extent in zip(windows, extents, strict=True))


def patch_indices(windows: Sequence[Window], extents: Shape) -> np.ndarray:
    """[output positions, taps] of flat input positions; -1 in the padding."""
    flat = np.zeros((1, 1), np.int64)
    for window, extent in zip(windows, extents):
        outer, inner = flat[:, None, :, None], window.taps(extent)[None, :, None, :]
        grid = np.where((outer < 0) | (inner < 0), -1, outer * extent + inner)
        flat = grid.reshape(grid.shape[0] * grid.shape[1], -1)
    return flat


def unfold(x: np.ndarray, windows: Sequence[Window], padding: float = 0) -> np.ndarray:
    """[batch, channels, *space] as [batch, channels, output positions, taps]."""
    flat = np.full((*x.shape[:2], np.prod(x.shape[2:]) + 1), padding, x.dtype)
    flat[..., :-1] = x.reshape(flat[..., :-1].shape)
    return flat[..., patch_indices(windows, x.shape[2:])]


def fold(patches: np.ndarray, windows: Sequence[Window], extents: Shape) -> np.ndarray:
    """The transpose of `unfold`: each tap is added where it would have been read."""
    flat = np.zeros((*patches.shape[:2], np.prod(extents) + 1), patches.dtype)
    np.add.at(flat.T, patch_indices(windows, extents).T, patches.T)
    return flat[..., :-1].reshape(*flat.shape[:2], *extents).copy()
