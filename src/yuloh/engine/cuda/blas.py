"""Matrix products, by cuBLAS. Half precision runs on tensor cores and sums in float32; float32 is never TF32.

CuPy's own wrappers refuse to run while a stream is captured, so these are the bindings that it builds on.
"""

from __future__ import annotations

import collections
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from nvmath.bindings import cublas

from yuloh.engine.cuda.array import Allocation
from yuloh.engine.dtypes import FLOAT32, HALVES
from yuloh.engine.layout import View, merge_axes

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

# From library_types.h and cublas_api.h.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _DEFAULT_ALGORITHM, _DISALLOW_REDUCED_PRECISION_REDUCTION = 68, 70, -1, 16

_WORKSPACE = 32 << 20  # bytes

_thread = threading.local()
_spare_handles: dict[int, list[int]] = collections.defaultdict(list)  # by device; destroying one would wait for it


class Context:
    """A handle and a workspace, for one thread's work on one stream. With them, cuBLAS allocates nothing."""

    def __init__(self, device: Gpu) -> None:
        self.workspace, spare = Allocation(device, _WORKSPACE, counted=False), _spare_handles[device.index]
        try:
            self.handle = spare.pop()
        except IndexError:
            self.handle = cublas.create()
            cublas.set_math_mode(self.handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        weakref.finalize(self, spare.append, self.handle)


def context(device: Gpu, stream: Any) -> Context:
    """It lasts as long as both the thread and the stream."""
    contexts = vars(_thread).get(device.name)
    if contexts is None:
        contexts = vars(_thread)[device.name] = weakref.WeakKeyDictionary()
    return contexts.get(stream) or contexts.setdefault(stream, Context(device))


def _as_columns(matrix: View) -> tuple[int, int] | None:
    """How cuBLAS, which goes by columns, reads the transpose: whether it turns it, and its leading dimension."""
    (rows, columns), (down, along) = matrix.shape[-2:], matrix.strides[-2:]
    if (columns == 1 or along == 1) and (rows == 1 or down >= columns):
        return 0, columns if rows == 1 else down
    if (rows == 1 or down == 1) and (columns == 1 or along >= rows):
        return 1, rows if columns == 1 else along
    return None


def _batches(views: Sequence[View]) -> list[tuple[int, ...]]:
    shape = views[-1].shape[:-2]
    return merge_axes(zip(shape, *(view.broadcast(shape + view.shape[-2:]).strides for view in views)))


def is_readable(operand: View, result: View) -> bool:
    """Whether an operand's matrices are evenly spaced, and each has its rows or its columns in one piece."""
    batches = _batches([operand, result])
    return _as_columns(operand) is not None and len(batches) <= 1 and all(axis[1] >= 0 for axis in batches)


@dataclass(eq=False)
class Product:
    """The last operand, which is row-major, receives the product of the first two, which are readable."""

    operands: list[View]
    reuses: tuple[()] = ()
    shows_arrays = True  # it runs even after a check has failed, so it must not write over a tensor

    def views(self) -> list[View]:
        return self.operands

    def bound(self) -> Callable[[Sequence[int], Context, Any], None]:
        """A function of the operands' addresses, a context and a stream."""
        a, b, c = self.operands
        count, step_a, step_b, step_c = (_batches(self.operands) or [(1, 0, 0, 0)])[0]
        (turn_a, lead_a), (turn_b, lead_b) = (_as_columns(view) or (0, 0) for view in (a, b))
        (rows, columns), depth, kind = c.shape[-2:], a.shape[-1], _DATA_TYPES[c.dtype.name]
        factors = np.array([1, 0], FLOAT32 if c.dtype in HALVES else c.dtype)
        precision = _COMPUTE_64F if factors.real.itemsize == 8 else _COMPUTE_32F
        one, zero = factors.ctypes.data, factors[1:].ctypes.data

        def run(addresses: Sequence[int], context: Context, stream: Any, _alive: np.ndarray = factors) -> None:
            cublas.set_stream(context.handle, stream.ptr)
            cublas.set_workspace(context.handle, context.workspace.address, _WORKSPACE)  # setting the stream unset it
            # By columns, this is the transpose of the result: that of `b` times that of `a`.
            cublas.gemm_strided_batched_ex(
                context.handle, turn_b, turn_a, columns, rows, depth,
                one, addresses[1], kind, lead_b, step_b, addresses[0], kind, lead_a, step_a,
                zero, addresses[2], kind, columns, step_c,
                count, precision, _DEFAULT_ALGORITHM,
            )  # fmt: skip

        return run
