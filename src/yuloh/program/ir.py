"""Programs, their blocks and the operators in them, as users build and inspect them."""

from __future__ import annotations

import contextlib
import copy
import enum
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import CastPolicy, Live
from yuloh.core.names import unique_name
from yuloh.engine.forking import lazy_property
from yuloh.lists import as_list
from yuloh.program.variable import Kind, StaticParameter, Variable, desc_of, examples_of

if TYPE_CHECKING:
    from yuloh.program.definitions import Definition
    from yuloh.program.recorder import ProgramRecorder

Slots: TypeAlias = dict[str, list[Any]]
EMPTY = "@EMPTY@"  # the name at a position in a slot that has no variable

# The path of the current `name_scope`, and how often each prefix has been used inside it.
name_scopes: ContextVar[tuple[str, dict[str, int]]] = ContextVar("name_scopes", default=("/", {}))


class Role(enum.IntEnum):
    Forward = 0
    Backward = 1
    Optimize = 2


def mapped(item: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """An attribute, with `change` applied to whatever in it is of the given kind."""
    if isinstance(item, kind):
        return change(item)
    if isinstance(item, list | tuple):
        return getattr(type(item), "_make", tuple)(mapped(part, kind, change) for part in item)
    return item


@dataclass(frozen=True)
class Reference:
    """An attribute, or a part of one, that is the value of a variable."""

    name: str


@dataclass(eq=False)
class OpDesc:
    """One operator in a block: variable names by slot, and attributes.

    Besides plain data, an attribute may hold References, a Live number or a Block.
    """

    block: Block
    type: str
    definition: Definition
    inputs: Slots
    outputs: Slots
    attrs: dict[str, Any]
    role: Role = Role.Forward
    differentiable: bool = True  # it was not recorded under `no_grad`
    casting: CastPolicy | None = None
    origin: str = field(default="", repr=False)  # the user's line
    name_scope: str = field(default_factory=lambda: name_scopes.get()[0], repr=False)
    training_only: bool = field(default=False, repr=False)

    desc = property(desc_of)

    @property
    def input_names(self) -> list[str]:
        return list(self.inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self.outputs)

    @property
    def attr_names(self) -> list[str]:
        return list(self.attrs)

    @property
    def input_arg_names(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names if name != EMPTY]

    @property
    def output_arg_names(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names if name != EMPTY]

    @property
    def references(self) -> list[str]:
        found: list[Reference] = []
        mapped(list(self.attrs.values()), Reference, found.append)
        return [reference.name for reference in found]

    @property
    def reads(self) -> list[str]:
        return self.input_arg_names + self.references

    @property
    def idx(self) -> int:
        return self.block.ops.index(self)

    def name(self) -> str:
        return self.type

    def input(self, name: str) -> list[str]:
        return list(self.inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        return list(self.outputs.get(name, ()))

    def all_attrs(self) -> dict[str, Any]:
        return {name: self.attr(name) for name in (*self.attrs, "op_role")}

    def has_attr(self, name: str) -> bool:
        return name in self.attrs or name in ("op_role", "op_namescope")

    def attr(self, name: str) -> Any:
        if not self.has_attr(name):
            raise ValueError(f"(NotFound) operator {self.type} has no attribute {name!r}, only {self.attr_names}")
        value = self.attrs.get(name, self.role if name == "op_role" else self.name_scope)
        if name == "seed" and isinstance(value, Live):
            return 0  # Paddle's way of asking for a new one at each run
        return list(value) if type(value) is tuple else value

    def _set_attr(self, name: str, val: Any) -> None:
        self.attrs[name] = self.block.program.recorder.attribute(val)
        self.block.program.changed()

    def _rename_input(self, old_name: str, new_name: str) -> None:
        self.inputs = _renamed(self.inputs, old_name, new_name)
        new = {Reference(old_name): Reference(new_name)}
        self.attrs = {key: mapped(item, Reference, lambda old: new.get(old, old)) for key, item in self.attrs.items()}
        self.block.program.changed()

    def _rename_output(self, old_name: str, new_name: str) -> None:
        self.outputs = _renamed(self.outputs, old_name, new_name)
        self.block.program.changed()

    def __repr__(self) -> str:
        def listed(items: Mapping[str, Any]) -> str:
            return ", ".join(f"{key}={f'block[{v.idx}]' if isinstance(v, Block) else v}" for key, v in items.items())

        attributes = f", {listed(self.attrs)}" if self.attrs else ""
        return f"{{{listed(self.outputs)}}} = {self.type}(inputs={{{listed(self.inputs)}}}{attributes})"


def _renamed(slots: Slots, old: str, new: str) -> Slots:
    return {slot: [new if name == old else name for name in names] for slot, names in slots.items()}


class Block:
    """Operators that run in order, and the variables that they declare. It also sees its ancestors' variables."""

    desc = property(desc_of)

    def __init__(self, program: Program, idx: int, parent_idx: int = -1) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[OpDesc] = []

    def _find_var_recursive(self, name: str) -> Variable | None:
        if name in self.vars or self.parent_idx < 0:
            return self.vars.get(name)
        return self.program.blocks[self.parent_idx]._find_var_recursive(name)

    def _var_recursive(self, name: str) -> Variable:
        if (found := self._find_var_recursive(name)) is None:
            raise ValueError(f"(NotFound) there is no variable {name} in block {self.idx} or above it")
        return found

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        if not isinstance(name, str):
            raise TypeError(f"a variable is looked up by its name, got {type(name).__name__}")
        if name not in self.vars:
            raise ValueError(f"(NotFound) there is no variable {name} in block {self.idx}")
        return self.vars[name]

    def all_parameters(self) -> list[Variable]:
        return [var for var in self.vars.values() if isinstance(var, StaticParameter)]

    def iter_parameters(self) -> Iterator[Variable]:
        return iter(self.all_parameters())

    def declare(self, var: Variable) -> Variable:
        self.vars[var.name] = var
        self.program.changed()
        return var

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: DTypeLike = None,
        lod_level: int | None = None,
        type: int = Kind.DENSE_TENSOR,
        persistable: bool | None = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        initializer: Callable[..., Any] | None = None,
    ) -> Variable:
        """A new variable, or the one of this name if it agrees. Without a shape, it takes that of what writes it."""
        var = self._declared(Variable, name or unique_name("_generated_var"), shape, dtype)
        var.kind, var.lod_level, var.is_data = Kind(type), lod_level or var.lod_level, is_data or need_check_feed
        var.persistable, var.stop_gradient = var.persistable if persistable is None else persistable, stop_gradient
        if initializer is not None:
            initializer(var, self)
        return var

    def create_parameter(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        name: str | None = None,
        lod_level: int = 0,
        trainable: bool = True,
        initializer: Callable[..., Any] | None = None,
        **settings: Any,
    ) -> Variable:
        """A parameter in the global block. `settings` are attributes such as `optimize_attr` and `regularizer`."""
        if any(size < 0 for size in shape):
            raise ValueError(f"(InvalidArgument) a parameter cannot have the shape {list(shape)}")
        var = self.program.global_block()._declared(StaticParameter, name or unique_name("_param"), shape, dtype)
        if unknown := [key for key in settings if not hasattr(var, key)]:
            raise TypeError(f"a parameter has no setting {unknown[0]!r}")
        vars(var).update(settings, lod_level=lod_level)
        var.stop_gradient = not trainable
        if initializer is not None:
            initializer(var, self)
        return var

    def _declared(self, kind: type[Variable], name: str, shape: Sequence[Any] | None, dtype: DTypeLike) -> Variable:
        known = self.vars.get(name)
        wanted = numpy_dtype(dtype, None if known is None else known._spec.dtype)
        var = kind(self, name, wanted, () if shape is None else examples_of(shape))
        var.is_faithful = not var.varies
        if known is None or not known.examples:
            return self.declare(var)
        if known._spec.dtype != wanted or (var.examples and var.sizes != known.sizes):
            raise ValueError(
                f"(InvalidArgument) {name} is already declared as {known._spec.type}, not {var._spec.type}"
            )
        return known

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
    ) -> OpDesc:
        """Add an operator by Paddle's name for it. A slot takes a variable, a name, or a list of them."""
        return self._insert_op(len(self.ops), type, inputs, outputs, attrs, stop_gradient)

    def _prepend_op(self, *args: Any, **kwargs: Any) -> OpDesc:
        return self._insert_op(0, *args, **kwargs)

    def _insert_op(
        self,
        index: int,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
    ) -> OpDesc:
        op = self.program.recorder.described(self, type, inputs or {}, outputs or {}, attrs or {})
        op.differentiable = not stop_gradient
        return self.insert(op, index)

    def insert(self, op: OpDesc, index: int | None = None) -> OpDesc:
        """Add an operator whose variables are already declared and described."""
        self.ops.insert(len(self.ops) if index is None else index, op)
        for name in op.output_arg_names:
            self._var_recursive(name).op = op
        for name in (name for slot in op.definition.sparse for name in op.output(slot) if name != EMPTY):
            self._var_recursive(name).kind = Kind.SELECTED_ROWS
        op.definition.pass_offsets(op)
        self.program.changed()
        return op

    def _remove_op(self, index: int) -> None:
        del self.ops[index]
        self.program.changed()

    def _remove_var(self, name: str) -> None:
        del self.vars[name]
        self.program.changed()

    def rename_var(self, name: str, new_name: str) -> Variable:
        if new_name != name and self._find_var_recursive(new_name) is not None:
            raise ValueError(f"(AlreadyExists) {name} cannot be renamed: there is already a variable {new_name}")
        var = self.vars[new_name] = self.vars.pop(name)
        var._name = new_name
        for op in (op for block in self.program.blocks for op in block.ops):
            op._rename_input(name, new_name)
            op._rename_output(name, new_name)
        return var

    _rename_var = rename_var

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        return repr(self)

    def __repr__(self) -> str:
        lines = [*map(repr, self.vars.values()), "", *map(repr, self.ops)]
        return f"{{ // block_idx:{self.idx}  parent_idx:{self.parent_idx}\n    " + "\n    ".join(lines) + "\n}"


class Program:
    """Blocks of operators. Block 0 runs, and its control-flow operators run the others."""

    desc = property(desc_of)
    readers: tuple[Any, ...] = ()  # each gives a run its `next_feed()`
    variable_class = Variable  # what `Variable(...)` makes in its blocks

    def __init__(self) -> None:
        self.blocks = [Block(self, 0)]
        self.current_block_idx, self.random_seed, self.role = 0, 0, Role.Forward
        self.seeds_drawn = 0  # from `random_seed`, which unless it is 0 fixes the random operators added afterwards
        self._counts: Counter[str] = Counter()
        self.compiled: dict[Any, Any] = {}  # whatever has been derived from the program as it stands

    def unused_name(self, stem: str) -> str:
        """Numbered apart from `unique_name`, so that recording does not shift the names of later layers."""
        while True:
            self._counts[stem] += 1
            if not any((name := f"{stem}_{self._counts[stem] - 1}") in block.vars for block in self.blocks):
                return name

    def changed(self) -> None:
        self.compiled.clear()

    @lazy_property
    def recorder(self) -> ProgramRecorder:
        from yuloh.program.recorder import ProgramRecorder  # it builds on this module

        return ProgramRecorder(self)

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def num_ops(self) -> int:
        return sum(len(block.ops) for block in self.blocks)

    def global_block(self) -> Block:
        return self.blocks[0]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def current_block(self) -> Block:
        return self.blocks[self.current_block_idx]

    def list_vars(self) -> list[Variable]:
        return [var for block in self.blocks for var in block.vars.values()]

    def all_parameters(self) -> list[Variable]:
        return self.global_block().all_parameters()

    def _create_block(self, parent_idx: int | None = None) -> Block:
        self.blocks.append(Block(self, len(self.blocks), self.current_block_idx if parent_idx is None else parent_idx))
        self.current_block_idx = len(self.blocks) - 1
        return self.current_block()

    def _rollback(self) -> None:
        self.current_block_idx = self.current_block().parent_idx

    @contextlib.contextmanager
    def in_new_block(self) -> Iterator[Block]:
        try:
            yield self._create_block()
        finally:
            self._rollback()

    @contextlib.contextmanager
    def in_role(self, role: Role) -> Iterator[None]:
        before, self.role = self.role, role
        try:
            yield
        finally:
            self.role = before

    def copy(self) -> Program:
        """The same operators and variables, as new objects."""
        twin = copy.copy(self)
        twin.compiled, twin.blocks = {}, [Block(twin, block.idx, block.parent_idx) for block in self.blocks]
        vars(twin).pop("recorder", None)
        ops = {op: copy.copy(op) for block in self.blocks for op in block.ops}
        for block, new in zip(self.blocks, twin.blocks):
            for name, var in block.vars.items():
                new.vars[name] = object.__new__(type(var))
                vars(new.vars[name]).update(vars(var), block=new, op=ops.get(var.op))  # type: ignore[arg-type]
            new.ops = [ops[op] for op in block.ops]
            for op in new.ops:
                op.block, op.inputs, op.outputs = new, copy.deepcopy(op.inputs), copy.deepcopy(op.outputs)
                op.attrs = {
                    key: mapped(item, Block, lambda old: twin.blocks[old.idx]) for key, item in op.attrs.items()
                }
                op.definition = op.definition.relinked(ops)
        return twin

    def clone(self, for_test: bool = False) -> Program:
        """A copy. `for_test` leaves out gradients and updates, and gives dropout and the like their inference forms."""
        from yuloh.program.pruning import for_inference  # this and the next few build on this module

        return for_inference(self) if for_test else self.copy()

    def _prune(self, targets: Any) -> Program:
        return self._prune_with_input((), targets)

    def _prune_with_input(self, feeded_var_names: Sequence[str], targets: Any) -> Program:
        """A copy with only what the targets need, given the variables that will be fed."""
        from yuloh.program.pruning import pruned

        fed = [feeded_var_names] if isinstance(feeded_var_names, str) else feeded_var_names
        return pruned(self, as_list(targets), fed)

    def state_dict(self, mode: str = "all", scope: Any = None) -> dict[str, Any]:
        """Copies of the parameters ("param"), of the other persistable variables ("opt") or of both, by name."""
        from yuloh.program.state import persistables, value_of

        return {var.name: value_of(var, scope) for var in persistables(self, mode)}

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Any = None) -> None:
        """Give the persistable variables that it names their values. Its other entries draw a warning."""
        from yuloh.program.state import set_state

        set_state(self, state_dict, scope)

    def __deepcopy__(self, memo: Any) -> Program:
        return self.copy()

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        return "\n".join(map(repr, self.blocks))

    __repr__ = to_string


def program_of(item: Any) -> Program:
    """A program, given itself, its `desc` or a `CompiledProgram` of it."""
    if not isinstance(program := getattr(item, "_program", item), Program):
        raise TypeError(f"expected a Program, got {type(item).__name__}")
    return program
