"""Telling profilers and checkers about each operator that runs.

No call asks whether anyone is watching. The cached plans are wrapped while someone is, and unwrapped afterwards.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yuloh.core.tensor import Tensor
from yuloh.engine.device import ARRAYS


class Call(NamedTuple):
    """One run of an operator, of its gradient, or of a stretch of a program."""

    name: str
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]  # with the inputs that it overwrote
    start: float  # by `time.perf_counter`
    stop: float


Watcher = Callable[[Call], None]

# For each, whether it must see a program's operators one by one, and not fused. See `core.operator.watch`.
watchers: dict[Watcher, bool] = {}


def _arrays(item: Any) -> Iterator[np.ndarray]:
    if isinstance(item, ARRAYS):
        yield item
    elif isinstance(item, Tensor):
        yield item.row_values._data if item.is_selected_rows() else item._data
    elif isinstance(item, list | tuple | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _arrays(part)


@dataclass(frozen=True)
class Watched:
    """A function that reports its calls. `updated` picks the arguments that it overwrites."""

    name: str
    function: Callable[..., Any]
    updated: Callable[[Sequence[Any]], Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        start = time.perf_counter()
        results = self.function(*arguments)
        stop = time.perf_counter()
        outputs = list(_arrays([results, self.updated and self.updated(arguments)]))
        call = Call(self.name, list(_arrays(arguments)), outputs, start, stop)
        for watcher in list(watchers):
            watcher(call)
        return results
