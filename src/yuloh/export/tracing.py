"""Tracing a whole program, control flow included, into one graph with unknown sizes."""

from __future__ import annotations

import bisect
import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.mode import Live, using_mode
from yuloh.core.operator import stand_in
from yuloh.core.parameter import Trainable
from yuloh.core.tensor import Tensor
from yuloh.engine import Type, Value
from yuloh.engine.device import on_host
from yuloh.engine.dtypes import NUMBER_TYPES
from yuloh.engine.sizes import is_static
from yuloh.export import arrays, operators, verbatim
from yuloh.export.attributes import Elements
from yuloh.export.neutral import Region, Stored, neutral, neutrals, now, size_along
from yuloh.export.unknowns import PinnedSizeError, Unknowns
from yuloh.program.definitions import gather_slots, named_results
from yuloh.program.execution import needed_ops, unset
from yuloh.program.gradient import Gradient
from yuloh.program.ir import Block, OpDesc, Reference
from yuloh.program.tracing import Tracer
from yuloh.program.variable import Kind, Variable
from yuloh.program.vocabulary.sequences import SequenceEntry


class ExportError(NotImplementedError):
    """A program cannot be written to a file."""


def refusal(op: OpDesc, reason: Any) -> ExportError:
    if isinstance(reason, ExportError):  # from an operator in the block that this one runs
        return reason
    where = f"\n  from {op.origin}" if op.origin else ""
    return ExportError(f"(Unimplemented) operator {op.type} cannot be exported: {reason}{where}")


class ProgramTracer(Tracer):
    """`kinds` are the neutral operations that the file has, and `find` gives the elements of a stored variable."""

    def __init__(self, kinds: Collection[str], find: Callable[[Variable], Tensor | None]) -> None:
        super().__init__(self._stored, {}, set())
        self.kinds, self._find = kinds, find
        self.unknowns = Unknowns()
        self.stored: dict[Value, Stored] = {}
        self._elements = Elements(self.unknowns)
        self._values = self.written = ChainMap[str, Value]()  # type: ignore[assignment]
        self._starts: list[int] = []
        self._ops: list[OpDesc] = []  # each made the nodes from its start on
        self._guards: dict[str, int] = {}  # the start of the branch that alone writes a variable
        self._selections: dict[Any, Value] = {}

    def origin(self, order: int) -> OpDesc:
        return self._ops[bisect.bisect(self._starts, order) - 1]

    def program(self, block: Block, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> list[list[Value]]:
        """The values of the inputs, and those of the outputs."""
        given = {var.name: self._unknown(Value(var._spec.type), var.name, 1) for var in inputs}
        self._values.update(given)
        self.lod_levels = {var.name: var.lod_level for var in inputs}
        token = stand_in.set(lambda operator, arguments: operators.apply(operator, arguments, self.kinds))
        try:
            with using_mode(recorder=None, casting=None):
                self._block(block, [var.name for var in outputs])
                self._current, self.end = (block, "fetch"), now()
                if listed := [var.name for var in outputs if var.kind is not Kind.DENSE_TENSOR]:
                    raise NotImplementedError(f"(Unimplemented) the output {listed[0]} is not a dense tensor")
                return [list(given.values()), [self.value(var.name) for var in outputs]]
        finally:
            stand_in.reset(token)

    def _unknown(self, value: Value, name: str, least: int = 0) -> Value:
        """Give a value that is new a symbol for each size of -1."""
        sizes: list[Any] = [
            self.unknowns.fresh(f"{name}.shape[{axis}]", size_along(value, axis), least)
            if is_static(size) and size < 0
            else size
            for axis, size in enumerate(value.shape)
        ]
        value.shape, value.type = tuple(sizes), value.type._replace(shape=tuple(sizes))
        return value

    def _stored(self, name: str) -> Value:
        block, reader = self._current
        var = block._var_recursive(name)
        if var.kind is Kind.DENSE_TENSOR_ARRAY:
            return arrays.NOTHING
        if not var.is_stored or (tensor := self._find(var)) is None:
            raise unset(var, reader)
        owner = next((item for item in (var.tensor, var) if isinstance(item, Trainable)), None)
        value = self._values.maps[-1][name] = Value(tensor._spec.type)
        self.stored[value] = Stored(
            name, on_host(tensor._data), owner is not None, owner is not None and owner.trainable
        )
        if owner is None and tensor.size <= 64:
            self._elements.fix(value, on_host(tensor._data))
        return value

    def _tensor(self, reference: Reference) -> Tensor:
        return self._elements.tensor(self.value(reference.name))

    def _live(self, live: Live) -> Value:
        return neutral("a seed or other number that changes between runs", Type((), NUMBER_TYPES[live.type]))

    def _block(self, block: Block, wanted: Sequence[str]) -> None:
        needed = set(needed_ops(block, wanted, effects=False))
        available = {*self._values, *(name for op in needed for name in op.output_arg_names)}
        checks = [op for op in block.ops if op.type == "assume" and available.issuperset(op.input_arg_names)]
        needed.update(checks, needed_ops(block, [name for op in checks for name in op.references], effects=False))
        ops = list(filter(needed.__contains__, block.ops))
        self._differentiated |= {op.definition.forward for op in ops if isinstance(op.definition, Gradient)}  # type: ignore[operator]
        for op in ops:
            self._enter(op)
            try:
                getattr(self, f"_op_{op.type}", self._operator)(op)
            except PinnedSizeError as error:
                raise refusal(op, f"{error}. Give that size a number in the InputSpec") from None
            except NotImplementedError as error:
                raise refusal(op, error) from None

    def _enter(self, op: OpDesc) -> None:
        self._current = op.block, op.type
        self._starts.append(now())
        self._ops.append(op)

    def _operator(self, op: OpDesc) -> None:
        if isinstance(op.definition, SequenceEntry):
            return self._sequence(op, op.definition)
        as_itself = op.definition.on_host and op.type in verbatim.ON_HOST and "verbatim" in self.kinds
        if op.definition.on_host and not (
            as_itself or op.type in arrays.FORMULAS or op.type.startswith("lookup_table")
        ):
            raise refusal(op, "it runs as Python code")
        inputs, attrs = gather_slots(op.inputs, self.value), self.attributes(op)
        if op.type in arrays.FORMULAS:
            attrs |= {slot: self._elements.of(x).item() if slot == "I" else x for slot, (x,) in inputs.items()}

        def trace() -> dict[str, Value]:
            if op.type in arrays.FORMULAS:
                return dict(zip(op.output("Out") + op.output("OutIndex"), arrays.FORMULAS[op.type](**attrs)))
            if as_itself:
                return named_results(op, verbatim.as_loaded(op, inputs, attrs, self))
            self._traced = {key: item for key, item in self._traced.items() if key[0] is not op}
            if op in self._differentiated:
                return named_results(op, self.isolated(op, inputs, attrs)[1])
            return named_results(op, op.definition.trace(op, inputs, attrs, self))

        try:
            results = self.unknowns.settled(trace)
        except (ValueError, IndexError, TypeError) as error:
            raise refusal(op, error) from error
        for name in results.keys() & op.reads:
            if op.block._var_recursive(name).is_stored and results[name] is not self.value(name):
                raise refusal(op, f"it changes {name}, which outlives a run")
        self._values.update({name: self._unknown(value, name) for name, value in results.items()})

    def _sequence(self, op: OpDesc, definition: SequenceEntry) -> None:
        """It is written as itself, since a file keeps the offsets inside its tensors."""
        if "sequence" not in self.kinds:
            raise NotImplementedError("only the .pdmodel format has sequence offsets")
        slots = {slot: len(names) for slot, names in op.inputs.items() if slot not in definition.finds}
        written = {slot: names for slot, names in op.outputs.items() if slot not in ("OutOffsets", "MaxIndex")}
        variables = [op.block._var_recursive(name) for (name,) in written.values()]
        attrs = {
            key: op.attrs[key] if item.is_list else item.kind(op.attrs[key])
            for key, item in definition.attributes.items()
        }
        inputs = [self.value(name) for slot in slots for name in op.inputs[slot]]
        types = [var._spec.type for var in variables]
        results = neutrals("sequence", types, *inputs, type=op.type, slots=slots, outputs=list(written), attrs=attrs)
        self._values.update({var.name: self._unknown(value, var.name) for var, value in zip(variables, results)})

    def _op_assume(self, op: OpDesc) -> None:
        """The recorded Python code took a number for granted, since it was the same in two imagined runs."""
        if "sizes" in op.attrs:
            pairs = [pair for pair in zip(self.value(op.inputs["X"][0]).shape, op.attrs["sizes"]) if pair[1] >= 0]
        else:
            pairs = self._elements.comparisons(self.value(op.attrs["value"].name), op.attrs["expected"])
        for size, number in pairs:
            if not self.unknowns.never_differ(size, number):
                raise PinnedSizeError(f"Python code has read {size} as the number {number}")

    # Control flow

    @contextlib.contextmanager
    def _nested(self) -> Iterator[Region]:
        self._values.maps.insert(0, {})
        try:
            with self.unknowns.provisionally():
                yield Region(now())
        finally:
            del self._values.maps[0]

    def _condition(self, name: str) -> Value:
        return E.reshape(E.cast(self.value(name), E.BOOL), ())

    def _common_type(self, name: str, a: Value, b: Value, start: float = math.inf) -> Type:
        """With -1 where the sizes differ, or involve symbols that exist only in a region that begins at `start`."""
        inside = [key for key, source in self.unknowns.sources.items() if source.node and source.node.order > start]
        if (a.dtype, a.ndim) != (b.dtype, b.ndim):
            raise refusal(self._ops[-1], f"{name} is {a.type} in one case and {b.type} in another")
        shape = (
            m if self.unknowns.never_differ(m, n) and getattr(m, "names", set()).isdisjoint(inside) else -1
            for m, n in zip(a.shape, b.shape)
        )
        return Type(tuple(shape), a.dtype)

    def _choose(self, name: str, choice: Value, cases: Sequence[Value]) -> Value:
        """Add a result to an `if`, given the `if` as one of its values."""
        assert choice.node is not None
        regions = choice.node.params["regions"]
        if (first := next((case for case in cases if case is not arrays.NOTHING), None)) is None:
            return arrays.NOTHING
        cases = [arrays.emptied(first) if case is arrays.NOTHING else case for case in cases]
        for region, case in zip(regions, cases):
            region.results.append(case)
        type = self._common_type(name, cases[0], cases[1], min(region.start for region in regions))
        choice.node.outputs.append(result := Value(type, choice.node))
        return self._unknown(result, name)

    def _choice(self, condition: Value, *starts: int) -> Value:
        """An `if` that has no results yet."""
        choice = neutral("if", condition, condition, regions=list(map(Region, starts)))
        choice.node.outputs.clear()  # type: ignore[union-attr]
        return choice

    def _op_conditional_block(self, op: OpDesc) -> None:
        condition, names = self._condition(op.inputs["Cond"][0]), op.outputs["Out"]
        with self._nested() as region:
            self._block(op.attrs["sub_block"], names)
            written = self._values.maps[0]
        self._enter(op)
        choice = self._choice(condition, region.start, now())
        for name in filter(written.__contains__, names):
            if name in self._values and name not in self._guards:
                self._values[name] = self._choose(name, choice, [written[name], self._values[name]])
            elif name in self._values:  # the other branch of the same condition has written it
                other = self._choice(condition, region.start, self._guards.pop(name))
                self._values[name] = self._choose(name, other, [written[name], self._values[name]])
            else:
                self._values[name], self._guards[name] = written[name], region.start

    def _op_select_input(self, op: OpDesc) -> None:
        names, (mask,), (out,) = op.inputs["X"][::-1], op.inputs["Mask"], op.outputs["Out"]
        if len(names) != 2:
            raise refusal(op, f"it chooses among {len(names)} values, and not between two")
        starts = [self._guards.get(name) for name in names]
        if (key := (self.value(mask), *starts)) not in self._selections:
            self._selections[key] = self._choice(self._condition(mask), *(start or now() for start in starts))
        self._values[out] = self._choose(out, self._selections[key], list(map(self.value, names)))

    def _op_while(self, op: OpDesc) -> None:
        (test,), block = op.inputs["Condition"], op.attrs["sub_block"]
        names = list(dict.fromkeys([test, *op.outputs["Out"]]))
        initial = {
            name: value for name in names if (value := self._values.get(name, arrays.NOTHING)) is not arrays.NOTHING
        }
        varying: set[tuple[str, int]] = set()  # the axes whose sizes the loop changes
        while True:
            types = {
                name: Type(tuple(-1 if (name, axis) in varying else n for axis, n in enumerate(x.shape)), x.dtype)
                for name, x in initial.items()
            }
            with self._nested() as body:
                carried = {name: self._unknown(Value(type), name) for name, type in types.items()}
                self._values.update(carried)
                self._block(block, names)
                self._enter(op)
                after = {
                    name: value
                    for name in names
                    if (value := self._values.get(name, arrays.NOTHING)) is not arrays.NOTHING
                }
                body.parameters, body.results = [*carried.values()], [self._condition(test), *map(self.value, carried)]
                shapes = {name: self._common_type(name, value, after[name]).shape for name, value in carried.items()}
            changed = {(name, axis) for name in shapes for axis, n in enumerate(shapes[name]) if is_static(n) and n < 0}
            if changed <= varying and after.keys() == initial.keys():
                break
            varying |= changed
            for name in [name for name in after if name not in initial]:  # the loop is the first to write it
                shape = [
                    max(n, 0) if is_static(n) else n
                    for n in self._common_type(name, after[name], after[name], body.start).shape
                ]
                is_array = block._var_recursive(name).kind is Kind.DENSE_TENSOR_ARRAY
                initial[name] = E.full([0, *shape[1:]] if is_array else shape, 0, after[name].dtype)
        results = neutrals("while", types.values(), self._condition(test), *initial.values(), body=body)
        self._values.update({name: self._unknown(value, name) for name, value in zip(types, results)})
