"""The CPU back end: NumPy for small graphs, and generated kernels for the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh.engine import interpreter
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.device import Device
from yuloh.engine.dtypes import BFLOAT16, FLOAT32, DType, is_inexact
from yuloh.engine.graph import DATA_DEPENDENT, Graph, Node, Shape
from yuloh.engine.interpreter import Executable
from yuloh.engine.primitives.elementwise import CONSTANT, WHERE, Elementwise
from yuloh.engine.primitives.indexing import GATHER, IN_RANGE, SCATTER
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import BROADCAST, CONCAT, IOTA, RESHAPE
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import maximum

_CALL_COST = 64  # what a node adds to the work of the others: a long graph gains from kernels however small its arrays
# The same for a formula that fuses whole, which is worth compiling from eight simple calls on: 2.5 µs in place of 1.
_FUSED_CALL_COST = 1100


def _is_step_of_decoding(node: Node) -> bool:
    """Appending a row to a cache, or one row times it. NumPy does well there, and each token would need a schedule."""
    if node.primitive is MATMUL:
        return node.inputs[1].ndim > 2 and node.inputs[0].shape[-2] == 1 and min(node.inputs[1].shape[-2:]) >= 16
    if node.primitive is not CONCAT or len(node.inputs) != 2:
        return False
    row = node.inputs[1].shape[node.params["axis"] :]
    return row[0] == 1 and len(row) > 1 and row[-1] >= 16


def _may_copy(reshape: Node) -> bool:
    """Whether it is likely to, or would be slow to. Axes of size 1 come and go on any layout."""
    before, after = ([size for size in value.shape if size != 1] for value in (*reshape.inputs, *reshape.outputs))
    return (len(before) > 2 or reshape.outputs[0].size > 1 << 16) and before != after


def _work(node: Node) -> float:
    """Roughly how long NumPy would take, in elements of a simple ufunc."""
    primitive, result = node.primitive, node.outputs[0]
    if primitive.view and not (primitive is RESHAPE and _may_copy(node)):
        return 0
    if primitive is GATHER:
        return result.size * (1 if len(node.inputs) == 2 else 3)
    if primitive is SCATTER:  # which may have to fill its table first, and NumPy fills bfloat16 one by one
        filled = result.size if node.inputs[0].made_by(BROADCAST) else 0
        return 4 * node.inputs[1].size + (filled if result.dtype == BFLOAT16 else filled / 8)
    if "body" in node.params:
        return node.inputs[node.params["states"]].shape[0] * 2048 + result.size
    size = maximum(*[value.size for value in (*node.inputs, result)])
    if _is_step_of_decoding(node):
        return size / 16
    if primitive is MATMUL:
        return maximum(size, result.size * node.inputs[0].shape[-1] / 16)  # so that OpenBLAS wakes no threads
    return size + (1 << 20) if "windows" in node.params else size  # NumPy takes longer over the least of those


def _fusing_calls(graph: Graph) -> dict[Node, int]:
    """What each NumPy call of a formula takes to start, in simple ufuncs. Empty unless kernels could do it all."""
    calls = [node for node in graph.nodes if not (node.primitive.view or node.primitive in (CONSTANT, IOTA))]
    costs = {
        node: 1 if isinstance(node.primitive, Elementwise) and node.primitive is not WHERE else 3 for node in calls
    }
    fuses = all(isinstance(n.primitive, Elementwise | Reduction) or n.primitive in (IN_RANGE, GATHER) for n in calls)
    # Tiny arrays of other floats come from checks, which run too few times to repay a compilation.
    is_usual = all(v.dtype == FLOAT32 or v.type.weak or not is_inexact(v.dtype) for v in graph.inputs)
    return costs if fuses and is_usual else {}


class Cpu(Device):
    name = "cpu"
    # The choice goes by the graph alone, so results do not shift as a process warms up.
    kernel_threshold: float = 8192

    def empty(self, shape: Shape, dtype: DType) -> np.ndarray:
        return np.ndarray(shape, dtype, ALLOCATOR.allocate(math.prod(shape) * dtype.itemsize))

    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> Executable:
        if self._suits_kernels(graph):
            from yuloh.engine.cpu import native

            return native.compile(graph, updates or {})
        return interpreter.compile(graph, updates)

    def _suits_kernels(self, graph: Graph) -> bool:
        if any(DATA_DEPENDENT in value.shape for value in graph.outputs):
            return False
        floor, works = len(graph.nodes) * _CALL_COST, list(map(_work, graph.nodes))
        # Many passes, which one kernel would make at once, count for more.
        weight = 4 if floor < self.kernel_threshold and sum(works) >= 2 * self.kernel_threshold else 1

        def has_heavy(works: Sequence[float]) -> bool:
            return bool(works) and maximum(weight * maximum(*works), floor) >= self.kernel_threshold

        calls = {} if (is_heavy := has_heavy(works)) else _fusing_calls(graph)
        if not is_heavy and sum(calls.values()) * _FUSED_CALL_COST <= self.kernel_threshold:
            return False
        from yuloh.engine.cpu.native import is_native  # LLVM loads only now

        if not is_heavy:
            return all(map(is_native, calls))
        return has_heavy([work for n, work in zip(graph.nodes, works) if is_native(n) or n.primitive is RESHAPE])


CPU = Cpu()
