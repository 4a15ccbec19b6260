"""From a `.json` file to a Program: values get names, constant operands become attributes, and regions blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.dtype import TYPE_CODES
from yuloh.formats import pir
from yuloh.formats.reading.assembly import Assembler, Model, in_order, refuse
from yuloh.program.definitions import definition_of
from yuloh.program.ir import Block, OpDesc, Reference, Slots
from yuloh.program.variable import Variable
from yuloh.program.vocabulary.pir import IGNORED, TERMS, Term

# Which operand each result is, for an operator that writes in place. For other names that end in "_", the first.
_OVERWRITES = {"1.assign_out_": {0: 1}, "1.share_data_": {}} | {
    name: {1: 1, 2: 2} for name in ("1.batch_norm_", "1.sync_batch_norm_")
}
_NOTES = ("place", "struct_name", "stop_gradient", "persistable", "trainable", "op_role", "op_callstack", "chunk_id")


def _walk(block: pir.Block) -> Iterator[pir.Op]:
    for op in block.ops:
        yield op
        for inner in op.blocks:
            yield from _walk(inner)


def _term(op: pir.Op) -> Term | None:
    return TERMS.get(op.name[2:].removesuffix("_")) if op.name.startswith("1.") else None


def _overwrites(op: pir.Op) -> dict[int, int]:
    pairs = _OVERWRITES.get(op.name, {0: 0} if op.name.endswith("_") else {})
    return {result: op.operands[operand] for result, operand in pairs.items() if operand < len(op.operands)}


def _attribute(op: pir.Op, name: str, kind: type) -> Any:
    if name not in op.attrs or type(value := op.attrs[name].plain) is not kind:
        raise ValueError(f"operator {op.name} needs a {kind.__name__} as its attribute {name}")
    return value


def _counted(items: Sequence[Any], count: int, op: pir.Op, what: str) -> Sequence[Any]:
    if len(items) != count:
        raise ValueError(f"operator {op.name} has {len(items)} {what} instead of {count}")
    return items


def _tensor_type(type: pir.Type) -> pir.TensorType:
    if not isinstance(type, pir.TensorType):
        raise ValueError("a value that must be a tensor has another type")
    return type


def _attributes(op: pir.Op, term: Term) -> dict[str, Any]:
    found = dict(term.implied)
    for name, attr in op.attrs.items():
        value, other = attr.plain, term.attributes.get(name, name)
        if attr.kind == "1.a_dtype":
            value = -1 if str(value).startswith("Undefined") else TYPE_CODES.get(value, value)
        if not isinstance(other, str):
            if value != other:
                raise NotImplementedError(f"operator {op.name} is supported only with {name}={other}")
        elif other != IGNORED and name not in _NOTES:
            found[other] = value
    return found


class _Reader(Assembler):
    def __init__(self, file: pir.Program, origin: str) -> None:
        ops = list(_walk(file.block))
        super().__init__(origin, {str(op.attrs["name"].value) for op in ops if "name" in op.attrs})
        self._uses = Counter(operand for op in ops for operand in op.operands)
        self._mutable = {operand for op in ops for operand in _overwrites(op).values()}
        self._names: dict[int, list[str]] = {}  # of the variables that hold each value: several for a list
        self._pending: Counter[str] = Counter()  # how many uses of each variable are still to come
        self._constants: dict[str, Any] = {}
        self.feeds: list[str] = []
        self.fetches: list[tuple[Any, str]] = []

    def _new(self, type: pir.Type, hint: str) -> str:
        return self.temporary(hint, *_tensor_type(type))

    def _bind(self, value: pir.Value, names: list[str]) -> list[str]:
        if value.id in self._names or value.id == pir.ABSENT:
            raise ValueError(f"value {value.id} is defined twice")
        self._names[value.id] = names
        self._pending.update(dict.fromkeys(names, self._uses[value.id]))
        return names

    def _define(self, value: pir.Value, hint: str) -> list[str]:
        types = value.type if isinstance(value.type, list) else [] if value.type is None else [value.type]
        return self._bind(value, [self._new(type, hint) for type in types])

    def _use(self, id: int) -> list[str]:
        if id != pir.ABSENT and id not in self._names:
            raise ValueError(f"value {id} is used before it is defined")
        self._pending.subtract(names := self._names.get(id, []))
        return list(names)

    def _operands(self, op: pir.Op) -> list[str]:
        """For an operator that takes no lists."""
        return [_counted(self._use(id), 1, op, f"tensors in operand {id}")[0] for id in op.operands]

    def _var(self, name: str) -> Variable:
        return self.block._var_recursive(name)

    def read_block(self, ops: Sequence[pir.Op]) -> None:
        for op in ops:
            if op.name in _STRUCTURE:
                _STRUCTURE[op.name](self, op)
            elif term := _term(op):
                self._read_term(op, term)
            else:
                raise ValueError(f"operator {op.name} is out of place")

    def _read_term(self, op: pir.Op, term: Term) -> None:
        inputs: Slots = {}
        outputs: Slots = {}
        attrs, overwrites = _attributes(op, term), _overwrites(op)
        _counted(op.operands[len(term.operands) :], 0, op, "operands too many")
        for word, names in zip(term.operands, [self._use(id) for id in op.operands]):
            attribute, _, slot = word.rpartition("|")
            declared = getattr(definition_of(term.type), "attributes", {})
            if not names or word == IGNORED:
                continue
            if slot in declared or (attribute and names[0] in self._constants):
                attrs[attribute or slot] = self._as_attribute(names, declared[attribute or slot])
            else:
                inputs[slot] = names
        for index, value in enumerate(op.results):
            shared = self._names.get(overwrites.get(index, pir.ABSENT), [])
            names = self._bind(value, shared) if any(map(self._outlives, shared)) else self._define(value, term.type)
            if names and index < len(term.results) and term.results[index] != IGNORED:
                outputs[term.results[index]] = list(names)
        added = self.add(term.type, inputs, outputs, attrs)
        if op.name == "1.full" and added.attrs["shape"] in ((), (1,)):
            self._note_constant(op, added.attrs["value"])

    def _outlives(self, name: str) -> bool:
        """Whether anything could see that a variable was overwritten. If not, the new value gets a name of its own."""
        return self._pending[name] > 0 or name not in self.block.vars or self._var(name).persistable

    def _as_attribute(self, names: list[str], declared: Any) -> Any:
        items = [self._constants.get(name, Reference(name)) for name in names]
        items = [part for item in items for part in (item if isinstance(item, list) else [item])]
        items = [
            int(item) if declared.kind is int and type(item) is float and item % 1 == 0 else item for item in items
        ]
        whole = len(items) == 1 and (not declared.is_list or isinstance(items[0], Reference))
        return items[0] if whole else tuple(items)

    def _note_constant(self, op: pir.Op, value: Any) -> None:
        (result,) = _counted(op.results, 1, op, "results")
        if result.id not in self._mutable:
            dtype = _tensor_type(result.type).dtype
            self._constants[self._names[result.id][0]] = (
                int(value) if E.is_integer(dtype) and op.name == "1.full" else value
            )

    def _read_integers(self, op: pir.Op) -> None:
        (result,), values = _counted(op.results, 1, op, "results"), _attribute(op, "value", list)
        attrs = {"shape": [len(values)], "dtype": _tensor_type(result.type).dtype, "int64_values": values}
        self.add("assign_value", {}, {"Out": self._define(result, "assign_value")}, attrs)
        self._note_constant(op, values)

    def _read_named(self, op: pir.Op) -> None:
        """A parameter, an input or an output."""
        (result,), name = _counted(op.results, 1, op, "results"), _attribute(op, "name", str)
        dtype, shape, _ = type = _tensor_type(result.type)
        if op.name == pir.PARAMETER and not op.flags["persistable"][0]:  # scratch space, which has no record
            self.add("empty", {}, {"Out": [self.declare(name, *type).name]}, {"shape": shape, "dtype": dtype})
            self._constants[name] = 0
        elif op.name == pir.PARAMETER:
            var = self.program.global_block().vars.get(name)  # several blocks may ask for it
            if var is None or not var.persistable:
                var = self.declare_stored(name, dtype, shape, op.attrs["is_parameter"].value)
            var._tracked = not op.flags["stop_gradient"][0]
        elif self.block.idx:
            raise ValueError(f"operator {op.name} is inside a branch or loop")
        elif op.name == "1.fetch":
            if (sources := _counted(self._operands(op), 1, op, "operands")) != [name]:  # else an input, passed through
                self._copy(sources, [self.declare(name, *type).name])
            self.fetches.append((_attribute(op, "col", int), name))
        else:
            self.feed(self.declare(name, *type).name)
            self.feeds.append(name)
        self._bind(result, [name])

    def _read_combine(self, op: pir.Op) -> None:
        self._bind(_counted(op.results, 1, op, "results")[0], self._operands(op))

    def _read_split(self, op: pir.Op) -> None:
        names = self._use(_counted(op.operands, 1, op, "operands")[0])
        names = names[_attribute(op, "index", int) :][:1] if op.name == "0.slice" else names
        for value, name in zip(_counted(op.results, len(names), op, "results"), names):
            self._bind(value, [name])

    def _copy(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            if source != target:
                self.add("assign", {"X": [source]}, {"Out": [target]}, {})

    def _apply(self, type: str, source: str, dtype: E.DType, **attrs: Any) -> str:
        result = self._new(pir.TensorType(dtype, self._var(source).sizes, self.is_array(source)), type)
        self.add(type, {"X": [source]}, {"Out": [result]}, attrs)
        return result

    def _read_region(self, op: pir.Op, region: pir.Block, targets: list[str]) -> Block:
        """A block that leaves what the region yields in the target variables."""
        yields = bool(region.ops) and region.ops[-1].name == "2.yield"
        with self.program.in_new_block() as block:
            self.read_block(region.ops[: len(region.ops) - yields])
            sources = _counted(self._operands(region.ops[-1]) if yields else [], len(targets), op, "yielded values")
            # Loop values may change places, so one that is about to be overwritten is set aside first.
            sources = [
                self._apply("assign", source, self._var(source)._dtype) if source in targets[:index] else source
                for index, source in enumerate(sources)
            ]
            self._copy(sources, targets)
        return block

    def _read_if(self, op: pir.Op) -> None:
        (condition,), branches = _counted(self._operands(op), 1, op, "operands"), []
        conditions = [condition, self._apply("logical_not", condition, E.BOOL)]
        mask = self._apply("cast", condition, E.INT32, out_dtype=E.INT32)
        for region, holds in zip(_counted(op.blocks, 2, op, "regions"), conditions):
            branches.append([self._new(value.type, "branch") for value in op.results])
            self.add_region("conditional_block", holds, self._read_region(op, region, branches[-1]))
        for value, if_true, if_false in zip(op.results, *branches):
            self.add("select_input", {"X": [if_false, if_true], "Mask": [mask]}, {"Out": self._define(value, "if")}, {})

    def _read_while(self, op: pir.Op) -> None:
        (body,) = _counted(op.blocks, 1, op, "regions")
        first, *initial = _counted(self._operands(op), len(op.results) + 1, op, "operands")
        condition, carried = self._apply("assign", first, E.BOOL), [self._new(v.type, "while") for v in op.results]
        self._copy(initial, carried)
        for argument, name in zip(_counted(body.args, len(carried), op, "block arguments"), carried):
            self._bind(argument, [name])
        self.add_region("while", condition, self._read_region(op, body, [condition, *carried]))
        for value, name in zip(op.results, carried):
            self._bind(value, [name])

    def drop_unread_constants(self) -> None:
        ops: list[OpDesc] = [op for block in self.program.blocks for op in block.ops]
        unread = self._constants.keys() - {name for op in ops for name in op.reads}
        for block in self.program.blocks:
            block.ops = [op for op in block.ops if unread.isdisjoint(op.output_arg_names)]
            block.vars = {name: var for name, var in block.vars.items() if name not in unread}


_STRUCTURE = {
    **dict.fromkeys([pir.PARAMETER, "1.data", "1.fetch"], _Reader._read_named),
    **dict.fromkeys(["0.split", "0.slice"], _Reader._read_split),
    "0.combine": _Reader._read_combine,
    "1.full_int_array": _Reader._read_integers,
    "1.if": _Reader._read_if,
    "1.while": _Reader._read_while,
}


def assemble(file: pir.Program, origin: str) -> Model:
    unknown = (op.name for op in _walk(file.block) if op.name not in (*_STRUCTURE, "2.yield") and not _term(op))
    refuse(name.removeprefix("1.") for name in unknown)
    reader = _Reader(file, origin)
    reader.read_block(file.block.ops)
    reader.drop_unread_constants()
    return reader.finish(reader.feeds, in_order(reader.fetches, "outputs"))
