"""Tables made from the elements of vectors, and choices among tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value

__all__ = ["cartesian_prod", "combinations", "vander", "multiplex"]


def _check_vectors(*given: Value) -> None:
    if not given or any(x.ndim != 1 for x in given):
        raise ValueError(f"expected one axis, got shapes {[list(x.shape) for x in given]}")


@operator("cartesian_prod")
def cartesian_prod(x: Sequence[Value], name: str | None = None) -> Value:
    """A row for each way to take one element from every vector. A single vector stays as it is."""
    _check_vectors(*x)
    grid = tuple(vector.size for vector in x)
    columns = [E.broadcast_to(E.reshape(vector, E.iota(grid, axis).shape), grid) for axis, vector in enumerate(x)]
    return x[0] if len(x) == 1 else E.reshape(E.stack(columns, -1), (math.prod(grid), len(x)))


def _choices(count: int, r: int, repeating: bool) -> np.ndarray:
    choose = itertools.combinations_with_replacement if repeating else itertools.combinations
    return np.fromiter(choose(range(count), r), (np.int64, (r,)))


@method
@operator("combinations")
def combinations(x: Value, r: int = 2, with_replacement: bool = False, name: str | None = None) -> Value:
    """A row for each way to choose `r` elements of a vector, regardless of order."""
    _check_vectors(x)
    if r < 0:
        raise ValueError(f"r must not be negative, got {r}")
    return E.gather(x, [E.constant(_choices(int(x.size), r, with_replacement))]) if r else E.narrow(x, 0, 0, 0)


@method
@operator("vander")
def vander(x: Value, n: int | None = None, increasing: bool = False, name: str | None = None) -> Value:
    """A row of `n` powers for each element, which fall to the zeroth unless `increasing`. By default it is square."""
    _check_vectors(x)
    if n is not None and n < 0:
        raise ValueError(f"n must not be negative, got {n}")
    exponents = E.iota((x.size if n is None else n,))
    return E.power(E.expand_dims(x, 1), E.cast(exponents if increasing else E.flip(exponents, 0), x.dtype))


@method
@operator("multiplex", names={"inputs": "X", "index": "Ids"})
def multiplex(inputs: Sequence[Value], index: Value, name: str | None = None) -> Value:
    """Each row from the input that `index` names for it."""
    stacked = E.stack(inputs)
    if stacked.ndim < 2 or index.shape not in (stacked.shape[1:2], (stacked.shape[1], 1)):
        raise ValueError(f"expected an index for each row of shape {list(stacked.shape[1:])}, got {list(index.shape)}")
    return E.gather(stacked, [E.in_range(E.reshape(index, [index.size]), 0, len(inputs)), E.iota((index.size,))])
