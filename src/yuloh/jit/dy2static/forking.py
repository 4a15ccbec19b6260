"""Branches on sizes whose arms leave states that no variable can merge: a mask or None, or a cache that one renews.

What follows such a branch is other Python code in each case. So the whole call is recorded once for each outcome,
as the arms of one branch around it all. An arm that raises an exception has no outcome, and is left out.
"""

from __future__ import annotations

import dis
import functools
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from yuloh.core.mode import CaptureError
from yuloh.program.steering import branch, current_recorder
from yuloh.program.variable import Variable

Block = Callable[[], Any]

MOST_FORKS = 3  # on any path; each doubles the program


class _Fork(CaptureError):
    """It keeps the message of the failure, for when it is one too many."""

    def __init__(self, error: CaptureError, number: int, holds: Variable) -> None:
        super().__init__(*error.args)
        self.number, self.holds = number, holds


class _Path(NamedTuple):
    """One recording of the call. Its branches are known by their numbers, in the order in which it meets them."""

    block: int
    outcomes: dict[int, bool]
    numbers: Iterator[int]


_path: ContextVar[_Path | None] = ContextVar("path", default=None)


def _is_users_refusal(error: BaseException | None) -> bool:
    """Whether it comes from a `raise` statement of the user's, and not from something that we cannot record."""
    if error is None:
        return False
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "yuloh").startswith("yuloh")
    return not is_ours and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"


def decided(holds: Variable, arms: Sequence[Block], record: Callable[[list[Block]], Any]) -> Any:
    """Record a branch, or take one of its two arms: the one that this path has chosen, or the one that can end.

    `record` adds each arm to a list as it enters it.
    """
    entered: list[Block] = []
    if (path := _path.get()) is None:
        return record(entered)
    number = next(path.numbers) if path.block == current_recorder().program.current_block_idx else None
    if number in path.outcomes:
        return arms[not path.outcomes[number]]()
    try:
        return record(entered)
    except CaptureError as error:
        if holds.examples[0].value is None:  # only what follows from sizes is sure to come out the same again
            raise
        if not _is_users_refusal(error.__cause__):
            if number is None:
                raise
            raise _Fork(error, number, holds).with_traceback(error.__traceback__) from error.__cause__
    return arms[entered[-1] is arms[0]]()


def forking(call: Callable[[], Any], undo: Callable[[], None], outcomes: dict[int, bool] | None = None) -> Any:
    """Record a call. `undo` puts back the Python state from before it."""
    program, outcomes = current_recorder().program, outcomes or {}
    block = program.current_block()
    token = _path.set(_Path(block.idx, outcomes, itertools.count()))
    try:
        return call()
    except _Fork as fork:
        written = (block._var_recursive(name) for op in block.ops for name in op.output_arg_names)
        if len(outcomes) == MOST_FORKS or any(var.is_data or var.is_stored for var in written):
            raise
        number, holds = fork.number, fork.holds
    finally:
        _path.reset(token)

    def arm(outcome: bool) -> Any:
        undo()
        return forking(call, undo, outcomes | {number: outcome})

    return branch(holds, functools.partial(arm, True), functools.partial(arm, False))
