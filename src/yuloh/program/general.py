"""One trace for many shapes. When a stretch meets a second shape, the sizes that changed become symbolic.

Later shapes then skip tracing, differentiation and the passes: only their kernels' arguments are worked out anew.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from yuloh.core.errors import USER_ERRORS
from yuloh.core.mode import Live
from yuloh.core.plan import optimize
from yuloh.core.tensor import Tensor
from yuloh.engine import Type
from yuloh.engine.device import Device
from yuloh.engine.passes import specialize
from yuloh.engine.sizes import BrokenAssumptionError, Symbols
from yuloh.program.elements import Elements
from yuloh.program.ir import Reference
from yuloh.program.tracing import Tracer

_MOST_ATTEMPTS = 8  # a formula that pins a size would make every shape a new attempt


class Trace(NamedTuple):
    graph: Any
    lives: list[Live]  # the inputs that follow the tensors
    returned: list[str]  # the names of the first outputs
    updates: list[int]  # the inputs that the others overwrite


class SymbolicTracer(Tracer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._elements = Elements()

    def _tensor(self, reference: Reference) -> Tensor:
        if reference.name not in self.written and reference.name in self._tensors:
            return self._tensors[reference.name]
        return self._elements.tensor(self.value(reference.name))


def _sizes(types: Sequence[Type]) -> dict[str, int]:
    return {f"n{index}_{axis}": size for index, type in enumerate(types) for axis, size in enumerate(type.shape)}


class _General(NamedTuple):
    key: Hashable
    fixed: dict[str, int]  # the sizes that are not symbolic
    trace: Trace
    symbols: Symbols


class Generalizer:
    def __init__(self) -> None:
        self._first: dict[Hashable, dict[str, int]] = {}  # by key, the sizes that have never changed
        self._generals: list[_General] = []
        self._attempts = 0

    def specialized(
        self, device: Device, key: Hashable, types: Sequence[Type], trace: Callable[[list[Type]], Trace]
    ) -> Trace | None:
        """An optimized trace for these types, if a symbolic one serves. `key` is all else that tracing depends on."""
        key, sizes = (device, key, *((len(type.shape), type.dtype) for type in types)), _sizes(types)
        for general in self._generals:
            if general.key == key and general.fixed.items() <= sizes.items():
                try:
                    general.symbols.check(sizes)  # also if no size is left in the graph
                    return general.trace._replace(graph=specialize(general.trace.graph, sizes))
                except BrokenAssumptionError:
                    continue
        if key not in self._first or self._attempts == _MOST_ATTEMPTS:
            if len(self._first) < _MOST_ATTEMPTS:
                self._first.setdefault(key, sizes)
            return None
        self._attempts += 1
        self._first[key] = dict(self._first[key].items() & sizes.items())
        fixed = self._first[key] | {name: size for name, size in sizes.items() if size < 2}  # which broadcast or vanish
        symbols = Symbols()
        known: Iterator[Any] = iter(
            [size if name in fixed else symbols.new(name, size) for name, size in sizes.items()]
        )
        try:
            symbolic = trace([type._replace(shape=tuple(next(known) for _ in type.shape)) for type in types])
            symbolic = symbolic._replace(graph=optimize(symbolic.graph, device))
        except USER_ERRORS:  # tracing with plain sizes will either do better, or say what is wrong with them
            return None
        self._generals.append(_General(key, fixed, symbolic, symbols))
        return symbolic._replace(graph=specialize(symbolic.graph, sizes))
