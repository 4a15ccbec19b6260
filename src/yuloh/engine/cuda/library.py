"""Primitives without a kernel. Their NumPy definition runs on CuPy's arrays if it can, and else on the host."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cupyx
import numpy as np

from yuloh.engine import interpreter
from yuloh.engine.cuda.array import CudaArray, from_cupy
from yuloh.engine.device import warn_of_host
from yuloh.engine.dtypes import HALVES
from yuloh.engine.graph import Graph, Node
from yuloh.engine.layout import View

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

_FOURIER = {"fft", "rfft", "irfft"}
# NumPy and SciPy hand every call in these over to CuPy, which takes the same arguments.
_ON_CUPY = _FOURIER | {
    "argmax", "argmin", "ranking", "searchsorted", "cumsum", "cumprod", "argwhere", "flat_nonzero", "isin",
    "inverse", "solve", "cholesky", "qr", "svd", "svdvals", "eigh", "eigvalsh", "det", "slogdet",
    "gcd", "lcm", "digamma", "lgamma", "gammainc", "gammaincc", "i0", "i1", "i0e", "i1e",
    # These come here only for complex numbers.
    "sign", "rint", "power", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
}  # fmt: skip


@dataclass(eq=False)
class Call:
    """A Python function of arrays. It may wait for the GPU, so it is never captured."""

    function: Callable[..., Any]
    operands: list[View]
    reuses: tuple[()] = ()
    shows_arrays = True

    def views(self) -> list[View]:
        return self.operands


def _through_cupy(device: Gpu, node: Node) -> Callable[..., Sequence[CudaArray]]:
    compute = node.primitive.evaluator(node)

    def run(*arrays: CudaArray) -> Sequence[CudaArray]:
        with contextlib.ExitStack() as settings:
            settings.enter_context(cupyx.errstate(linalg="raise"))
            if node.primitive.name in _FOURIER:
                import cupyx.scipy.fft as transforms
                import scipy.fft

                settings.enter_context(scipy.fft.set_backend(transforms, only=True))
            found = compute(*(array.as_cupy() for array in arrays))
        results = [from_cupy(device, result) for result in (found if node.primitive.multiple else [found])]
        return [x if x.dtype == value.dtype else x.astype(value.dtype) for x, value in zip(results, node.outputs)]

    return run


def function_for(device: Gpu, graph: Graph) -> Callable[..., Sequence[CudaArray]]:
    """What runs a few nodes that have no kernels, on a device's arrays."""
    first = graph.nodes[0]
    alone = len(graph.nodes) == 1 and (list(first.inputs), first.outputs) == (graph.inputs, graph.outputs)
    plain = not first.has_empty and HALVES.isdisjoint(value.dtype for value in graph.inputs)
    if alone and plain and first.primitive.name in _ON_CUPY:
        return _through_cupy(device, first)
    if any(value.size for value in graph.inputs):
        warn_of_host(f"the primitive {first.primitive}")
    compiled = interpreter.compile(graph)
    return lambda *arrays: [device.adopt(np.asarray(x)) for x in compiled(*(array.download() for array in arrays))]
