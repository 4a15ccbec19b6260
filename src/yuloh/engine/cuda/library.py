"""Primitives without a kernel. CuPy's libraries run those that they have, and the host the rest, with a warning."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cupy
import cupyx
import cupyx.scipy.special
import numpy as np

from yuloh.engine import interpreter
from yuloh.engine.cuda.array import CudaArray, from_cupy
from yuloh.engine.device import warn_of_host
from yuloh.engine.dtypes import HALVES
from yuloh.engine.graph import Graph
from yuloh.engine.layout import View

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu


def _ranking(rows: Any, count: int, descending: bool) -> Any:
    """CuPy's sort is stable. Its own descending order would put NaN last."""
    positions = rows.shape[-1] - 1 - cupy.argsort(rows[..., ::-1])[..., ::-1] if descending else cupy.argsort(rows)
    return positions[..., :count]


def _searchsorted(rows: Any, values: Any, side: str) -> Any:
    found = cupy.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        found[row] = cupy.searchsorted(rows[row], values[row], side)
    return found


def _solve(a: Any, b: Any) -> Any:
    """CuPy's does not broadcast."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return cupy.linalg.solve(*(cupy.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)))


def _iterating(function: Callable[..., Any], matrices: Any, **params: Any) -> Any:
    if not cupy.isfinite(matrices).all():
        raise np.linalg.LinAlgError
    return function(matrices, **params)


_SAME_NAMES = "gcd lcm isin argwhere sign rint power sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh"
_INVERSES = "sin cos tan sinh cosh tanh"
_SPECIAL = "digamma gammainc gammaincc i0 i1 i0e i1e"

# By the primitive's name. The elementary functions come here only for complex numbers.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(cupy, name) for name in _SAME_NAMES.split()},
    **{f"a{name}": getattr(cupy, f"arc{name}") for name in _INVERSES.split()},
    **{name: getattr(cupyx.scipy.special, name) for name in _SPECIAL.split()},
    **{name: getattr(cupy.linalg, name) for name in ("cholesky", "qr", "det", "slogdet")},
    **{name: functools.partial(_iterating, getattr(cupy.linalg, name)) for name in ("svd", "eigh", "eigvalsh")},
    "svdvals": functools.partial(_iterating, cupy.linalg.svd, compute_uv=False),
    "solve": _solve,
    "inverse": cupy.linalg.inv,
    "lgamma": cupyx.scipy.special.gammaln,
    "ranking": _ranking,
    "searchsorted": _searchsorted,
    "flat_nonzero": cupy.flatnonzero,
    "cumsum": lambda x, axis: cupy.cumsum(x, axis, x.dtype),
    "cumprod": lambda x, axis: cupy.cumprod(x, axis, x.dtype),
    "fft": lambda x, axes, norm, forward: (cupy.fft.fftn if forward else cupy.fft.ifftn)(x, axes=axes, norm=norm),
    "rfft": cupy.fft.rfftn,
    "irfft": lambda x, axes, norm, size: cupy.fft.irfftn(x, [*(x.shape[a] for a in axes[:-1]), size], axes, norm),
}


@dataclass(eq=False)
class Call:
    """A Python function of arrays. It may wait for the GPU, so it is never captured."""

    function: Callable[..., Any]
    operands: list[View]
    reuses: tuple[()] = ()
    shows_arrays = True

    def views(self) -> list[View]:
        return self.operands


def function_for(device: Gpu, graph: Graph) -> Callable[..., Sequence[CudaArray]]:
    """What runs a few nodes that have no kernels, on a device's arrays."""
    node, compiled = graph.nodes[0], interpreter.compile(graph)

    def on_host(*arrays: CudaArray) -> Sequence[CudaArray]:
        results = compiled(*(array.download() for array in arrays))
        if any(array.size for array in arrays):
            warn_of_host(f"the primitive {node.primitive}")
        return list(map(device.adopt, results))

    def in_library(*arrays: CudaArray) -> Sequence[CudaArray]:
        given = {value: array.as_cupy() for value, array in zip(graph.inputs, arrays)}
        try:
            with cupyx.errstate(linalg="raise"):
                found = FUNCTIONS[node.primitive.name](*map(given.get, node.inputs), **node.params)
        except np.linalg.LinAlgError:
            return on_host(*arrays)  # which says what is wrong with the matrix
        results = dict(zip(node.outputs, found if node.primitive.multiple else [found]))
        own = [from_cupy(device, results[value]) for value in graph.outputs]
        return [x if x.dtype == value.dtype else x.astype(value.dtype) for x, value in zip(own, graph.outputs)]

    is_plain = len(graph.nodes) == 1 and not node.has_empty and HALVES.isdisjoint(x.dtype for x in graph.inputs)
    return in_library if is_plain and node.primitive.name in FUNCTIONS else on_host
