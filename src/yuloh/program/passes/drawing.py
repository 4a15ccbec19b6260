"""Programs as Graphviz's DOT text."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from typing import Any

from yuloh.program.ir import Block, Program
from yuloh.program.passes.dataflow import Dataflow, sub_blocks

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", **dict.fromkeys(map(chr, range(32)), " ")})


def _label(*lines: Any) -> str:
    """A string in which nothing is read as DOT, as an escape or as an entity."""
    return '"' + "\\n".join(str(line).translate(_ESCAPES) for line in lines) + '"'


def _statements(block: Block, marked: Collection[Any]) -> Iterator[str]:
    flow = Dataflow(block)
    versions = list(itertools.chain(*flow.versions.values()))
    ids: dict[Any, str] = {item: f"n{block.idx}_{index}" for index, item in enumerate([*block.ops, *versions])}
    for version in versions:
        var = block._var_recursive(version.name)
        colour = "salmon" if var.name in marked else "lightyellow" if var.is_stored else "white"
        label = _label(var.name, var._spec.type if var.examples else "")
        yield f"{ids[version]} [label={label}, style=filled, fillcolor={colour}];"
    for op in block.ops:
        label = _label(op.type, *(f"block {inner.idx}" for inner in sub_blocks(op)))
        colour = "salmon" if op in marked else "lightblue"
        yield f"{ids[op]} [label={label}, shape=box, style=filled, fillcolor={colour}];"
        yield from (f"{ids[version]} -> {ids[op]};" for version in flow.read[op].values())
        yield from (f"{ids[op]} -> {ids[version]};" for version in flow.written[op].values())


def to_dot(program: Program, marked: Collection[Any] = ()) -> str:
    """A box for each operator and an oval for each value. `marked` operators and names of variables stand out."""
    lines = ["digraph program {"]
    for block in program.blocks:
        body = [f'label="block {block.idx}";', *_statements(block, marked)]
        lines += [f"  subgraph cluster_{block.idx} {{", *(f"    {line}" for line in body), "  }"]
    return "\n".join([*lines, "}", ""])
