"""Which occupied sites each window of a convolution or a pooling covers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.sparse.positions import SOME, grouped


def _links(sites: np.ndarray, windows: Sequence[E.Sliding], extents: E.Shape, submanifold: bool) -> list[np.ndarray]:
    reached, fits = [], np.ones(sites.shape[1], bool)  # fits has an axis for the sites, then one for each window's taps
    for along, window, extent in zip(sites[1:], windows, extents):
        at, rest = divmod(along[:, None] + (window.before - np.arange(window.size) * window.dilation), window.stride)
        inside = (rest == 0) & (at >= 0) & (at < extent)
        fits = fits[..., None] & np.expand_dims(inside, tuple(range(1, fits.ndim)))
        reached.append(at)
    sources, *taps = np.nonzero(fits)
    ends = np.stack([sites[0, sources], *(at[sources, tap] for at, tap in zip(reached, taps))])
    slots = np.flatnonzero(fits)
    if not submanifold:
        firsts, targets = grouped(ends, True)
        return [ends[:, firsts].astype(sites.dtype), slots, targets]
    targets = grouped(np.concatenate([sites, ends], 1), False)[1][sites.shape[1] :]
    occupied = targets < sites.shape[1]
    return [sites.copy(), slots[occupied], targets[occupied]]


def _infer(sites: Value, **_: Any) -> list[E.Type]:
    return [E.Type((sites.shape[0], E.DATA_DEPENDENT), sites.dtype), SOME, SOME]


_LINKS = E.Primitive("window_links", _infer, _links, multiple=True)


@operator("window_links", outputs=["OutSites", "Slots", "Targets"])
def window_links(
    sites: Value, windows: Sequence[Sequence[int]], extents: Sequence[int], submanifold: bool
) -> list[Value]:
    """The result's sites, and for each link its slot (input site * taps + tap) and the result's site that it reaches.

    `sites` are distinct columns of a batch index and coordinates. Each window has the fields of `E.Sliding`, and
    `extents` is the size of the result. A submanifold result has the sites of the input and no others.
    """
    if sites.shape[:-1] != (len(windows) + 1,) or math.prod(window[0] for window in windows) < 1:
        raise ValueError(f"sites of shape {list(sites.shape)} do not suit the windows {windows}")
    sliding = tuple(E.Sliding(*window) for window in windows)
    return _LINKS.results(sites, windows=sliding, extents=tuple(extents), submanifold=submanifold)
