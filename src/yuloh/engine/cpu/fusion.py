"""The launch for a group of fused values."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

from yuloh.engine.cpu.kernels import fused
from yuloh.engine.cpu.kernels.transposition import transposition
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.fusion import Domain, Group, Step, reuses
from yuloh.engine.graph import Value
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import copy
from yuloh.engine.primitives.reduction import Reduction

_WORTH_TURNING = 8192  # elements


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
    # Writing over short rows would stall, as each load overlaps the masked store before it.
    if not (group.domain.reduced or launch.formula.short):
        launch.reuses = reuses(operands[len(read) :], read)
    return launch, unfinished


def turned_operands(group: Group, views: Mapping[Value, View]) -> dict[Value, tuple[View, Launch]]:
    """Copies, in the group's order, of operands whose elements it would otherwise gather one by one."""
    domain, turned = group.domain, {}
    if math.prod(domain.shape) == 1 or [node.primitive for node in group.nodes] == [copy]:
        return {}
    innermost = [axis for axis in domain.order if domain.shape[axis] > 1][-1]
    for leaf in group.leaves:
        view = views[leaf].broadcast(domain.shape)
        if abs(view.strides[innermost]) > 1 and math.prod(domain.shape) >= _WORTH_TURNING:
            view = view.restrided(
                (size if stride else 1 for size, stride in zip(view.shape, view.strides)), view.strides
            )
            if launch := transposition(twin := View.new(view.shape, view.dtype, domain.order), view):
                turned[leaf] = twin, launch
    return turned


def copying(target: View, source: View) -> Launch:
    steps = [Step("load", source.dtype, (0,))]
    return (
        transposition(target, source)
        or fused.plan(Domain(target.shape, target.order), steps, [(0, 1)], [source, target], None)[0]
    )
