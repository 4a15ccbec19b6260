"""Named rewrites and analyses of programs. Each leaves the results as they were, and a program that `check` accepts."""

from yuloh.program.passes import folding, fusion, liveness, primitives, simplification  # they register themselves
from yuloh.program.passes.checker import check
from yuloh.program.passes.graph import Graph, Node
from yuloh.program.passes.patterns import Match, Op, Pattern, register_patterns
from yuloh.program.passes.registry import PASSES, Pass, PassBuilder, apply_passes, get_pass, register_pass

__all__ = [
    "Graph", "Node", "Pass", "PassBuilder", "PASSES", "get_pass", "register_pass", "apply_passes", "check",
    "Op", "Pattern", "Match", "register_patterns",
]  # fmt: skip
