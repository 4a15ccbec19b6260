"""Who writes and who reads each value in a block, where a name may be written many times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from yuloh.core.mode import Live
from yuloh.program.gradient import Gradient
from yuloh.program.ir import Block, OpDesc, Program
from yuloh.program.regions import outer_names


def sub_blocks(op: OpDesc) -> list[Block]:
    return [item for item in op.attrs.values() if isinstance(item, Block)]


def open_blocks(program: Program) -> list[Block]:
    """The global block, and its branches and loops. Other operators, like a PyLayer's, bind their blocks' names."""
    found = [program.global_block()]
    for block in found:
        found += dict.fromkeys(inner for op in block.ops if (inner := op.attrs.get("sub_block")) and inner not in found)
    return found


def names_read(op: OpDesc) -> list[str]:
    """With all that its blocks touch, since a branch not taken leaves its outputs as they were."""
    inner = [name for block in sub_blocks(op) for name in outer_names(block)[0]]
    return list(dict.fromkeys([*op.reads, *inner]))


def is_pure(op: OpDesc) -> bool:
    """Whether its results follow from its inputs alone. One that draws random numbers has a Live seed."""
    lives = any(isinstance(item, Live) for item in op.attrs.values())
    return not (lives or op.definition.on_host or op.definition.has_effects(op))


@dataclass(eq=False)
class Version:
    """One of the values that a name holds in turn. It has no writer if the block begins with it."""

    name: str
    writer: OpDesc | None
    readers: list[OpDesc] = field(default_factory=list)
    overwriter: OpDesc | None = None


class Dataflow:
    """A block as it stands. `fetched` names what the caller will ask for."""

    def __init__(self, block: Block, fetched: Collection[str] = ()) -> None:
        self.block, self.fetched = block, fetched
        self.position = {op: index for index, op in enumerate(block.ops)}
        self.versions: dict[str, list[Version]] = defaultdict(list)
        self.read: dict[OpDesc, dict[str, Version]] = {}
        self.written: dict[OpDesc, dict[str, Version]] = {}
        for op in block.ops:
            self.read[op] = {}
            for name in names_read(op):
                if not self.versions[name]:
                    self.versions[name].append(Version(name, None))
                self.read[op][name] = self.versions[name][-1]
                self.read[op][name].readers.append(op)
            self.written[op] = {name: Version(name, op) for name in op.output_arg_names}
            for name, version in self.written[op].items():
                if self.versions[name]:
                    self.versions[name][-1].overwriter = op
                self.versions[name].append(version)

    def is_observed(self, version: Version) -> bool:
        """Whether something outside the block may see it."""
        name = version.name
        leaves = version.overwriter is None and (name in self.fetched or name not in self.block.vars)
        return leaves or self.block._var_recursive(name).is_stored

    def is_only(self, version: Version) -> bool:
        """Whether its name holds nothing else, in this block or around it."""
        var = self.block.vars.get(version.name)
        return len(self.versions[version.name]) == 1 and var is not None and not var.is_stored

    def holds_at(self, version: Version, op: OpDesc) -> bool:
        """Whether an operator in the place of `op` would read this version."""
        born = -1 if version.writer is None else self.position[version.writer]
        dies = len(self.position) if version.overwriter is None else self.position[version.overwriter]
        return born < self.position[op] <= dies

    def predecessors(self, op: OpDesc) -> Iterator[OpDesc]:
        """What must run before it: the writers of its inputs, and the users of what it overwrites."""
        yield from (version.writer for version in self.read[op].values() if version.writer)
        for old in (version for name in self.written[op] for version in self.versions[name]):
            if old.overwriter is op:
                yield from (user for user in (old.writer, *old.readers) if user and user is not op)


def with_forwards(op: OpDesc) -> Iterator[OpDesc]:
    """The operator, and those that it is a gradient of. It still depends on them once they have left the block."""
    yield op
    if isinstance(op.definition, Gradient):
        yield from with_forwards(op.definition.forward)


def names_in_use(program: Program) -> set[str]:
    ops = [each for block in program.blocks for op in block.ops for each in with_forwards(op)]
    return {name for op in ops for name in (*op.reads, *op.output_arg_names)}
