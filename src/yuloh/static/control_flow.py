"""Branches and loops that a tensor steers. In eager mode they simply run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from yuloh.core.mode import current_mode
from yuloh.core.tensor import Tensor
from yuloh.program.steering import append_region, as_condition, branch, current_recorder, repeat
from yuloh.static.host_calls import Assert, Print, py_func, static_pylayer
from yuloh.utils.structure import map_structure

__all__ = [
    "cond",
    "case",
    "switch_case",
    "while_loop",
    "While",
    "Switch",
    "Assert",
    "Print",
    "py_func",
    "static_pylayer",
]

Branch = Callable[[], Any]


def _check_callable(caller: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"(InvalidType) {caller}: {name} must be callable, got {type(function).__name__}")


def _nothing() -> None:
    return None


def cond(
    pred: Tensor,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """`true_fn() if pred else false_fn()`. In a program the two results must be nested alike."""
    true_fn, false_fn = (_nothing if function is None else function for function in (true_fn, false_fn))
    _check_callable("cond", true_fn=true_fn, false_fn=false_fn)
    if (recorder := current_mode().recorder) and isinstance(pred, Tensor):
        return branch(pred, true_fn, false_fn, strict=not recorder.is_static)
    return true_fn() if pred else false_fn()


def case(pred_fn_pairs: Sequence[tuple[Tensor, Branch]], default: Branch | None = None, name: str | None = None) -> Any:
    """Call the first function whose predicate holds, or else `default`, or without one the last function."""
    pairs = pred_fn_pairs
    if not (isinstance(pairs, list | tuple) and pairs and all(isinstance(p, tuple) and len(p) == 2 for p in pairs)):
        raise TypeError(f"(InvalidType) case: expected a list of (predicate, function) tuples, got {pairs!r}")
    if default is None:
        *pairs, (_, default) = pairs
    _check_callable("case", default=default)
    for pred, function in reversed(pairs):
        _check_callable("case", branch=function)
        default = functools.partial(cond, pred, function, default)
    return default()


def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Branch] | Sequence[tuple[int, Branch]] | Sequence[Branch],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Call the function with this index, or else `default`, or without one the function with the largest index."""
    if not (isinstance(branch_index, Tensor) and branch_index._spec.dtype.kind in "iu"):
        raise TypeError(f"(InvalidType) switch_case: the index must be an integer tensor, got {branch_index!r}")
    if not isinstance(branch_fns, list | tuple | Mapping):
        raise TypeError(f"(InvalidType) switch_case: expected a list or a dict, got {type(branch_fns).__name__}")
    given: list[Any] = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs = list(enumerate(given)) if all(map(callable, given)) else given
    if not all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], int) for pair in pairs):
        raise TypeError(f"(InvalidType) switch_case: expected functions or (int, function) tuples, got {given!r}")
    if len(functions := dict(pairs)) < len(pairs):
        raise ValueError(f"(InvalidArgument) switch_case: an index repeats in {[index for index, _ in pairs]}")
    return case([(branch_index == index, functions[index]) for index in sorted(functions)], default)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """`while cond(*loop_vars): loop_vars = body(*loop_vars)`. The variables may change size, but not dtype or rank."""
    _check_callable("while_loop", cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"(InvalidType) while_loop: loop_vars must be a list, got {type(loop_vars).__name__}")
    if not loop_vars:
        raise ValueError("(InvalidArgument) while_loop: loop_vars is empty")

    def turn(state: list[Any]) -> tuple[Any, list[Any]]:
        result = body(*map_structure(lambda leaf: leaf, state) if recording else state)  # it may change a container
        new = list(result) if isinstance(result, list | tuple) else [result]
        if len(new) != len(state):
            raise ValueError(
                f"(InvalidArgument) while_loop: the body gave {len(new)} values for {len(state)} variables"
            )
        return cond(*new), new

    going, state, recording = cond(*loop_vars), list(loop_vars), current_mode().recorder is not None
    if recording:
        return repeat(going, turn, state)
    while going:
        going, state = turn(state)
    return state


@contextlib.contextmanager
def _region(type: str, condition: Any) -> Iterator[None]:
    if current_mode().recorder is None:
        raise RuntimeError("While and Switch blocks belong to static mode; use while_loop or case")
    condition = as_condition(condition)
    with current_recorder().program.in_new_block() as block:
        yield
    if type == "while" and not any(condition.name in op.output_arg_names for op in block.ops):
        raise ValueError(f"(InvalidArgument) the loop would never end: nothing in it writes {condition.name}")
    append_region(type, condition, block)


class While:
    """`with While(cond).block():` records a loop, which updates `cond` and its other variables with `assign`."""

    def __init__(self, cond: Tensor, is_test: bool = False, name: str | None = None) -> None:
        if not (isinstance(cond, Tensor) and cond._spec.dtype.kind == "b"):
            raise TypeError(f"(InvalidType) While: cond must be a boolean variable, got {cond!r}")
        self.cond_var = cond

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        with _region("while", self.cond_var):
            # The block is recorded once, so it cannot be told in time which of these it will overwrite.
            for var in (recorder := current_recorder()).program.list_vars():
                recorder.overwritten(var, False)
            yield


class Switch:
    """Within `with Switch() as switch:`, the first `switch.case(condition)` block that applies runs."""

    def __init__(self, name: str | None = None) -> None:
        self._unmatched: Tensor | None = None

    def __enter__(self) -> Switch:
        return self

    def __exit__(self, *error: object) -> None:
        self._unmatched = None

    def case(self, condition: Tensor) -> contextlib.AbstractContextManager[None]:
        applies = condition if self._unmatched is None else self._unmatched & condition
        self._unmatched = ~condition if self._unmatched is None else self._unmatched & ~condition
        return _region("conditional_block", applies)

    def default(self) -> contextlib.AbstractContextManager[None]:
        if self._unmatched is None:
            raise ValueError("(InvalidArgument) a Switch needs a case before its default")
        return _region("conditional_block", self._unmatched)
