"""The launch for a group of fused values."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from yuloh.engine.cpu.kernels import fused
from yuloh.engine.cpu.kernels.transposition import transposition
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.fusion import Domain, Group, Step, reuses
from yuloh.engine.graph import Value
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import copy
from yuloh.engine.primitives.reduction import Reduction


def launch_for(
    group: Group, views: Mapping[Value, View], wanted: Collection[Value], blocks: Blocks | None
) -> tuple[Launch, list[tuple[Reduction, View, View]]]:
    """See `fused.plan`."""
    read = [views[leaf] for leaf in group.leaves]
    if [node.primitive for node in group.nodes] == [copy] and (turned := transposition(views[group.members[0]], *read)):
        return turned, []
    steps, stores, values = group.steps(wanted)
    operands = [views[value] for value in values]
    launch, unfinished = fused.plan(group.domain, steps, stores, operands, blocks)
    if not group.domain.reduced:
        launch.reuses = reuses(operands[len(read) :], read)
    return launch, unfinished


def copying(target: View, source: View) -> Launch:
    steps = [Step("load", source.dtype, (0,))]
    return (
        transposition(target, source)
        or fused.plan(Domain(target.shape, target.order), steps, [(0, 1)], [source, target], None)[0]
    )
