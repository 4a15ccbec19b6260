"""What converted code calls. Each function does just what Python would, unless a variable steers it."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections.abc import Callable
from types import CellType
from typing import Any

from yuloh.core.mode import CaptureError, current_mode
from yuloh.core.tensor import Tensor
from yuloh.jit.dy2static.conversion import converted
from yuloh.jit.dy2static.forking import Block, decided
from yuloh.jit.dy2static.iteration import Steps, can_look_ahead, is_open, iterating, length_of, steps_of
from yuloh.jit.watch import Watch
from yuloh.program.arrays import Array
from yuloh.program.steering import ABSENT, as_condition, branch, current_recorder, repeat
from yuloh.program.variable import Variable
from yuloh.static.host_calls import call_when_run
from yuloh.utils.structure import flatten, pack_sequence_as

__all__ = ["CaptureError", "Variables", "iterating", "callee", "result", "truth"]
__all__ += ["if_", "choose", "while_", "for_", "and_", "or_", "not_", "assert_"]

MOST_UNROLLED = 64  # turns of a Python loop that are recorded one by one, once a variable decides whether they run
_OUTSIDE_WORLD = {"io", "_io", "os", "posix", "logging", "_warnings", "time", "queue", "subprocess", "shutil"}


def _cells(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _fill(cell: CellType, value: Any) -> None:
    cell.cell_contents = value
    if value is ABSENT:
        del cell.cell_contents


def result(holder: Block) -> Any:
    (value,) = map(_content, _cells(holder).values())
    return None if value is ABSENT else value


class Variables:
    """Those that a statement assigns, of which some are `needed` later, and the `lists` that it appends to."""

    def __init__(self, needed: Block = lambda: 0, scratch: Block = lambda: 0, lists: Block = lambda: 0) -> None:
        self._needed, self._scratch, self._lists = _cells(needed), _cells(scratch), _cells(lists)

    def get(self) -> dict[str, Any]:
        return {name: _content(cell) for name, cell in self._needed.items()}

    def set(self, state: dict[str, Any]) -> None:
        for name, cell in self._needed.items():
            _fill(cell, state[name])

    def run(self, block: Block, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Record a block, starting from a state. Python runs it once however often it applies, so it may do no more."""
        self.set(state)
        scratch, watch = [(cell, _content(cell)) for cell in self._scratch.values()], Watch([block], settled=False)
        try:
            return block(), self.get()
        finally:
            self.set(state)
            for cell, value in scratch:
                _fill(cell, value)
            if changes := watch.changes():
                watch.restore()
                raise CaptureError(f"a branch or loop that a tensor steers changes {changes[0]}")

    def steered(self, record: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
        """Record the statement, with a function from the state before it to the state after it."""
        try:
            for cell in self._lists.values():
                if isinstance(items := _content(cell), list):
                    cell.cell_contents = Array.of(current_recorder(), items)
            self.set(state := record(self.get()))
            return state
        except CaptureError:
            raise
        except Exception as error:  # in eager mode, that code might not have run
            raise CaptureError(
                f"a branch or loop that a tensor steers cannot be recorded: {type(error).__name__}: {error}"
            ).with_traceback(error.__traceback__) from error


def _is_steering(item: Any) -> bool:
    """Whether this is a tensor whose elements Python cannot have. The size of a capture's input counts as an int."""
    if not (isinstance(item, Tensor) and current_mode().recorder) or isinstance(item, int):
        return False
    return not isinstance(item, Variable) or item.varies or not item.examples or item.examples[0].value is None


def _is_within_steered() -> bool:
    return bool(current_mode().recorder and current_recorder().program.current_block_idx)


# Branches


def truth(item: Any) -> Any:
    """A bool, or a 0-D variable of one."""
    if isinstance(item, Array):
        return _len(item) > 0
    if not _is_steering(item):
        return bool(item)
    holds = as_condition(item)
    return holds.reshape([]) if holds.ndim else holds


def _either(holds: Any, variables: Variables, *arms: Block) -> Any:
    if isinstance(holds := truth(holds), bool):
        return arms[not holds]()

    def record(entered: list[Block]) -> Any:
        def outcome(arm: Block, state: dict[str, Any]) -> dict[str, Any]:
            entered.append(arm)
            value, state = variables.run(arm, state)
            return state | {"the value": value}

        def both(state: dict[str, Any]) -> dict[str, Any]:
            return branch(holds, *(functools.partial(outcome, arm, state) for arm in arms))

        return variables.steered(both)["the value"]

    return decided(holds, arms, record)


def if_(test: Any, variables: Variables, then: Block, otherwise: Block) -> None:
    _either(test, variables, then, otherwise)


def choose(test: Any, then: Block, otherwise: Block) -> Any:
    return _either(test, Variables(), then, otherwise)


def and_(first: Block, *rest: Block) -> Any:
    value = first()
    return choose(value, functools.partial(and_, *rest), lambda: value) if rest else value


def or_(first: Block, *rest: Block) -> Any:
    value = first()
    return choose(value, lambda: value, functools.partial(or_, *rest)) if rest else value


def not_(item: Any) -> Any:
    return not holds if isinstance(holds := truth(item), bool) else ~holds


def assert_(test: Any, message: Any) -> bool:
    def check(holds: Tensor) -> None:
        if not holds:
            raise AssertionError(message)

    if isinstance(holds := truth(test), bool):
        return holds
    call_when_run("assert", check, [holds])
    return True


# Loops


def while_(variables: Variables, test: Block, body: Block) -> None:
    # Even a counter whose value is known so far makes a loop of the program, which need not grow with the count.
    while not (isinstance(going := test(), Tensor) and current_mode().recorder and not isinstance(going, int)):
        if not going:
            return
        body()

    def turn() -> Any:
        body()
        return truth(test())

    variables.steered(functools.partial(repeat, truth(going), functools.partial(variables.run, turn)))


def _record_for(steps: Steps, stop: Block, variables: Variables, body: Callable[[Any], None]) -> None:
    def going(position: Any) -> Any:
        within, stopped = position < steps.length, truth(stop())
        return within if stopped is False else False if stopped is True else ~stopped & within

    def turn(carried: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        def once() -> Any:
            body(item)
            return going(position + 1)

        item = steps.item(position := carried["the position"])
        more, state = variables.run(once, carried)
        return more, state | {"the position": position + 1}

    variables.steered(lambda state: repeat(going(0), turn, state | {"the position": 0}))


def for_(iterable: Any, stop: Block, variables: Variables, body: Callable[[Any], None]) -> None:
    if is_open(iterable):
        return _record_for(steps_of(iterable), stop, variables, body)
    items = iter(iterable)
    for count, item in enumerate(items, 1):  # noqa: B007
        body(item)
        if (stopped := truth(stop())) is not False:
            break
    else:
        return None
    if stopped is True:
        return None

    # From here on, only a run can tell which turns happen.
    if isinstance(iterable, range) and len(iterable) - count > MOST_UNROLLED:
        return _record_for(steps_of(iterable[count:]), stop, variables, body)
    if not can_look_ahead(iterable) or len(rest := list(itertools.islice(items, 1024))) == 1024:
        raise CaptureError(f"a tensor cannot end a loop over this {type(iterable).__name__}; loop over a range")
    for item in rest:
        if_(stop(), variables, lambda: None, functools.partial(body, item))
    return None


# Calls


def _len(item: Any) -> Any:
    if not is_open(item):
        return len(item)
    return item.shape[0] if not isinstance(item, Array) and isinstance(item.shape[0], Tensor) else length_of(item)


def _number(kind: type, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != 1 or not (isinstance(x := args[0], Variable) and _is_steering(x)):
        return kind(*args, **kwargs)
    if kind is bool:
        return truth(x)
    x = x.reshape([]).detach()
    return x.astype("int64") if kind is int else x if x._spec.dtype.kind == "f" else x.astype("float32")


def _extreme(pick: Callable[..., Any], beats: Callable[[Any, Any], Any], *args: Any, **kwargs: Any) -> Any:
    """`min` or `max` of several numbers. As in Python, the first of equals wins."""
    if kwargs or len(args) < 2 or not any(map(_is_steering, args)):
        return pick(*args, **kwargs)
    best, *others = args
    for item in others:
        best = choose(beats(item, best), lambda item=item: item, lambda best=best: best)  # type: ignore[misc]
    return best


def _print(*args: Any, **kwargs: Any) -> None:
    leaves = flatten(args)
    if not (_is_within_steered() or any(isinstance(leaf, Variable) for leaf in leaves)):
        print(*args, **kwargs)
        return

    def show(*tensors: Any) -> None:
        values = iter(tensors)
        shown = [next(values) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        print(*pack_sequence_as(args, [int(v) if size else v for v, size in zip(shown, sizes)]), **kwargs)

    sizes = [isinstance(leaf, Tensor) and isinstance(leaf, int) for leaf in leaves]
    call_when_run("print", show, [leaf for leaf in leaves if isinstance(leaf, Tensor)])


def _isinstance(item: Any, kinds: Any) -> bool:
    return isinstance([] if isinstance(item, Array) else item, kinds)


_BUILTINS: dict[int, Any] = {id(len): _len, id(print): _print, id(isinstance): _isinstance}
_BUILTINS |= {id(t): functools.partial(_number, t) for t in (bool, int, float)}
_BUILTINS |= {id(f): functools.partial(_extreme, f, beats) for f, beats in ((min, operator.lt), (max, operator.gt))}


def callee(function: Any) -> Any:
    """What converted code calls in place of a function."""
    if current_mode().recorder and id(function) in _BUILTINS:
        return _BUILTINS[id(function)]
    if _is_within_steered():
        owner = type(getattr(function, "__self__", None))
        homes = {getattr(function, "__module__", None), owner.__module__}
        if function is builtins.next or function is builtins.input or homes & _OUTSIDE_WORLD:
            name = getattr(function, "__name__", function)
            raise CaptureError(f"a branch or loop that a tensor steers calls {name}, which a program cannot do")
    return converted(function)
