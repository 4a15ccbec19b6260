"""Recording branches and loops from Python functions, whose results may be nested and may hold Python numbers."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from yuloh.core.conversion import to_tensor
from yuloh.core.mode import current_mode
from yuloh.core.tensor import Tensor
from yuloh.engine.dtypes import NUMBER_TYPES, category
from yuloh.ops.array import full
from yuloh.ops.math import logical_not
from yuloh.program.arrays import Array
from yuloh.program.definitions import definition_of
from yuloh.program.ir import Block, Program
from yuloh.program.recorder import ProgramRecorder
from yuloh.program.regions import outer_names
from yuloh.program.variable import Variable

MAX_BUILDS = 32  # of a loop's body, before its variables have settled on their shapes
ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "nothing"})()  # in place of a value that one side lacks


def current_recorder() -> ProgramRecorder:
    recorder = current_mode().recorder
    assert isinstance(recorder, ProgramRecorder)
    return recorder


def as_condition(value: Any) -> Variable:
    """A variable of one boolean."""
    var = current_recorder().variable(value if isinstance(value, Tensor) else to_tensor(bool(value)))
    if set(var.sizes) - {1, -1}:
        raise ValueError(f"(InvalidArgument) a condition must have one element, got shape {list(var.sizes)}")
    return var if var._spec.dtype == np.bool_ else var.astype("bool")


def append_region(type: str, condition: Variable, block: Block) -> None:
    """Add the `conditional_block` or `while` operator that runs a finished block."""
    used, changed = outer_names(block)
    inputs = {"Condition": condition, "X": used} if type == "while" else {"Cond": condition, "Input": used}
    block.program.current_block().append_op(type, inputs, {"Out": changed}, {"sub_block": block})


@contextlib.contextmanager
def _inside(block: Block) -> Iterator[None]:
    program = block.program
    before, program.current_block_idx = program.current_block_idx, block.idx
    try:
        yield
    finally:
        program.current_block_idx = before


def _deeper(path: str, key: Any) -> str:
    return key if isinstance(key, str) and not path else f"{path or 'item '}[{key!r}]"


def _zipped(function: Callable[..., Any], *nests: Any, path: str = "") -> Any:
    """`function(path, *leaves)` over nests of lists, tuples and dicts. ABSENT stands for any nest."""
    present = [nest for nest in nests if nest is not ABSENT]
    if not present or not all(isinstance(nest, list | tuple | dict) for nest in present):
        return function(path, *nests)
    first, (keys, *others) = present[0], [list(n if isinstance(n, dict) else range(len(n))) for n in present]
    if any(set(other) != set(keys) for other in others):
        raise ValueError(f"(InvalidArgument) {path or 'the result'} has the entries {keys} or {others[0]}")
    parts = {
        key: _zipped(function, *(n if n is ABSENT else n[key] for n in nests), path=_deeper(path, key)) for key in keys
    }
    if all(part is first[key] for key, part in parts.items()):
        return first
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(parts.values())
    changed = copy.copy(first)
    for key, part in parts.items():
        changed[key] = part
    return changed


def _is_number(item: Any) -> bool:
    return type(item) in NUMBER_TYPES or isinstance(item, np.number | np.bool_)


def _fits_a_variable(item: Any) -> bool:
    return isinstance(item, Tensor) or _is_number(item)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and (_is_number(a) or isinstance(a, str | bytes | range)) and a == b)


def _mismatch(path: str, a: Any, b: Any) -> ValueError:
    a, b = (item._spec.type if isinstance(item, Tensor) else repr(item) for item in (a, b))
    return ValueError(f"(InvalidArgument) {path or 'the result'} is {a} or {b}, and one variable cannot hold both")


def _as_variable(item: Any, other: Any) -> Any:
    """A tensor or a number. A number takes on the dtype and the shape of its counterpart, if it can."""
    if isinstance(item, Tensor):
        return current_recorder().variable(item)
    if not isinstance(other, Tensor):
        return full([], item, to_tensor([item, other] if _is_number(other) else item).dtype)
    fits = category(np.asarray(item).dtype) <= category(other._spec.dtype)
    sizes = [1 if size < 0 else size for size in other._spec.shape]
    return full(sizes, item, other.dtype if fits else to_tensor(item).dtype)


def _holder(path: str, *choices: Variable) -> Variable:
    """A new variable of the current block that can hold any of these, and of whose elements nothing is assumed."""
    first, recorder = choices[0], current_recorder()
    described = [choice for choice in choices if choice.examples]  # an array that is still empty is not
    if len({choice.is_dense_tensor_array_type() for choice in choices}) > 1 or (
        len({(choice._spec.dtype, choice.ndim) for choice in described}) > 1
    ):
        raise _mismatch(path, first, choices[-1])
    holder = Array.declared(recorder) if first.is_dense_tensor_array_type() else recorder.temporary("steered")
    if described:
        holder.describe_as_any_of(described)
    return holder


def _copy(source: Variable, target: Variable) -> None:
    current_recorder().copy(source, target)


def branch(pred: Any, on_true: Callable[[], Any], on_false: Callable[[], Any], *, strict: bool = True) -> Any:
    """Record both functions, and give their results merged: what differs between them becomes a variable.

    Unless `strict`, two tensors may differ in dtype or rank, and their variable is described like the first.
    """
    program, holds = current_recorder().program, as_condition(pred)
    conditions, mask = (holds, logical_not(holds)), holds.astype("int32")
    blocks, results, selections = [], [], []
    for function in (on_true, on_false):
        with program.in_new_block() as block:
            results.append(function())
        blocks.append(block)

    def merged(path: str, a: Any, b: Any) -> Any:
        present = [item for item in (a, b) if item is not ABSENT]
        if _is_same(a, b) or (len(present) == 1 and not isinstance(present[0], Tensor)):
            return present[0] if present else ABSENT
        if not all(map(_fits_a_variable, present)):
            raise _mismatch(path, a, b)
        holders = []
        for block, item, other in zip(blocks, (a, b), (b, a)):
            if item is not ABSENT:
                with _inside(block):
                    source = _as_variable(item, other)
                holders.append(_holder(path, source))
                with _inside(block):
                    _copy(source, holders[-1])
        if len(holders) == 1:
            holders[0].may_be_unset = True
            return holders[0]
        is_mixed = not strict and len({(holder._spec.dtype, holder.ndim) for holder in holders}) > 1
        result = _holder(path, *holders[: 1 if is_mixed else 2])
        result.varies, result.is_faithful = result.varies or is_mixed, result.is_faithful and not is_mixed
        result.may_be_unset = any(holder.may_be_unset for holder in holders)
        selections.append(({"X": [holder.name for holder in holders[::-1]], "Mask": [mask.name]}, result))
        return result

    result = _zipped(merged, *results)
    for condition, block in zip(conditions, blocks):
        append_region("conditional_block", condition, block)
    recorder = program.recorder
    for inputs, out in selections:
        recorder.append(recorder.new_op("select_input", definition_of("select_input"), inputs, {"Out": [out.name]}, {}))
    return result


def _assumptions(var: Variable) -> Any:
    """What code that is being recorded may have relied on."""
    shapes, known = [example.shape for example in var.examples], any(e.value is not None for e in var.examples)
    return var._spec.dtype, shapes, known and not var.varies, var.is_faithful or -1 not in var.sizes, var.may_be_unset


class _Loop:
    """Builds a loop's body again and again, until what it gives fits the variables that it was built on."""

    def __init__(self, program: Program, initial: Any) -> None:
        self.program, self.parent = program, program.current_block()
        self.starts: dict[Variable, Any] = {}  # for each of the loop's own variables, its first value
        self.is_settled = False
        self.state = _zipped(self._entering, initial)

    def _entering(self, path: str, item: Any) -> Any:
        is_plain = isinstance(item, Tensor) and not item.is_dense_tensor_array_type()
        return self._carried(path, item, _as_variable(item, None)) if is_plain or _is_number(item) else item

    def _carried(self, path: str, start: Any, *choices: Variable) -> Variable:
        with _inside(self.parent):
            holder = _holder(path, *choices)
        holder.may_be_unset = start is ABSENT or any(choice.may_be_unset for choice in choices)
        self.starts[holder], self.is_settled = start, False
        return holder

    def _widened(self, path: str, old: Any, new: Any) -> Any:
        if new is ABSENT or _is_same(old, new):
            return old
        if old is ABSENT and not _fits_a_variable(new):
            return new
        if not (_fits_a_variable(old) or old is ABSENT) or not _fits_a_variable(new):
            raise _mismatch(path, old, new)
        new = _as_variable(new, old)
        if old not in self.starts:  # it was absent, or an array that the body replaces
            return self._carried(path, old, *([new] if old is ABSENT else [old, new]))
        start = self.starts[old]
        if _is_number(start) and (new.ndim > old.ndim or self._outranks(new, old)):
            return self._carried(path, start, _as_variable(start, new))
        wider = _holder(path, old, new)
        wider.may_be_unset = old.may_be_unset or new.may_be_unset
        self.program.current_block()._remove_var(wider.name)
        return old if _assumptions(wider) == _assumptions(old) else self._carried(path, start, old, new)

    @staticmethod
    def _outranks(new: Variable, old: Variable) -> bool:
        a, b = new._spec.dtype, old._spec.dtype
        return a != b and category(a) >= category(b)

    def _pass_on(self, new_state: Any, going: Variable, condition: Variable) -> None:
        moves = [(going, condition)]

        def note(path: str, old: Any, new: Any) -> Any:
            if isinstance(old, Variable) and new is not old and new is not ABSENT:
                moves.append((_as_variable(new, old), old))
            return old

        _zipped(note, self.state, new_state)
        targets = {target for _, target in moves}
        for index, (source, target) in enumerate(moves):
            if source in targets:  # the variables trade places
                moves[index] = _holder("", source), target
                _copy(source, moves[index][0])
        for source, target in moves:
            _copy(source, target)

    def body(self, turn: Callable[[Any], tuple[Any, Any]], condition: Variable) -> Block:
        program = self.program
        for _ in range(MAX_BUILDS):
            before = {var: _assumptions(var) for var in program.list_vars() if var.examples}
            with program.in_new_block() as block:
                going, new_state = turn(self.state)
                # The body's first operators also meet what its last ones write in place.
                written = map(block._var_recursive, outer_names(block)[1])
                self.is_settled = all(before[var] == _assumptions(var) for var in written if var in before)
                self.state = _zipped(self._widened, self.state, new_state)
                if self.is_settled:
                    self._pass_on(new_state, as_condition(going), condition)
                    return block
            del program.blocks[block.idx :]
        raise ValueError("(InvalidArgument) the variables of the loop never settle on a dtype and a shape")

    def start(self, path: str, item: Any) -> Any:
        if isinstance(item, Variable) and (first := self.starts.get(item, ABSENT)) is not ABSENT:
            _copy(_as_variable(first, item), item)
        return item


def repeat(going: Any, turn: Callable[[Any], tuple[Any, Any]], state: Any) -> Any:
    """Record `while going: going, state = turn(state)`, and give the last state.

    The loop works on copies of the tensors in `state`, and on the arrays themselves.
    """
    going = as_condition(going)
    condition = _holder("", going)
    _copy(going, condition)
    loop = _Loop(current_recorder().program, state)
    block = loop.body(turn, condition)
    _zipped(loop.start, loop.state)
    append_region("while", condition, block)
    return loop.state
