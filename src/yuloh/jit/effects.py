"""What a function does to the Python objects around it, as far as a replay can do the same."""

from __future__ import annotations

import contextlib
import io
import sys
import threading
from typing import Any

from yuloh.core.mode import CaptureError
from yuloh.core.tensor import Tensor
from yuloh.jit.watch import MISSING, Slot, Watch
from yuloh.program.variable import Variable

_ANYTHING = object()


class HeldOutput(io.StringIO):
    """Keeps what this thread prints, and lets the others' through."""

    def __init__(self) -> None:
        super().__init__()
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return super().write(text) if threading.get_ident() == self._thread else self._stream.write(text)


class Effects:
    """The tensors and flags that a capture has assigned. `lost` names its other changes.

    Those places are taken out of `after`, since a replay must find them as they were `before`.
    """

    def __init__(self, before: Watch, after: Watch) -> None:
        changed, resized = before.changed_slots(), before.resized()
        leaks = [slot for slot in after.slots if isinstance(slot.value, Variable)]
        if len(after.variables) > len({id(slot.value) for slot in leaks}):
            raise CaptureError("the function keeps a tuple of tensors outside itself; return them, or use a list")
        earlier, old = {slot.place: slot for slot in before.slots}, {id(entry[0]) for entry in before.containers}
        filled = {id(slot.holder) for slot in leaks}

        self.assignments: list[tuple[Slot, Any]] = []  # each slot as it was, and the variable or value that it gets
        for slot in changed:
            if id(new := slot.get()) in filled:
                self.assignments.append((slot._replace(value=_ANYTHING), new))
            elif type(slot.value) in (bool, type(None)) and not isinstance(new, Variable) and new is not MISSING:
                self.assignments.append((slot, new))
        for slot in leaks:
            absent = slot._replace(value=MISSING if id(slot.holder) in old else _ANYTHING)
            self.assignments.append((earlier.get(slot.place, absent), slot.value))

        replayed = {slot.place for slot, _ in self.assignments}
        grown = {id(entry[0]): entry[-1] for entry in resized if isinstance(entry[0], list | set)}
        self.lost = [slot.name for slot in changed if slot.place not in replayed]
        self.lost += [name for container, name in grown.items() if container not in filled]
        self.lost += [probe.name for probe in before.changed_probes()]
        after.probes = [probe for probe in after.probes if probe.name not in self.lost]
        places = [slot.place for slot in (*changed, *leaks, *(s for s in after.slots if id(s.holder) in grown))]
        after.forget([*places, *((id(entry[0]), MISSING) for entry in resized)])

    def withdraw(self) -> None:
        """Take the variables out again."""
        for slot, _ in reversed(self.assignments):
            if slot.value is MISSING:
                with contextlib.suppress(KeyError):  # a layer keeps a tensor in two places, which go together
                    del slot.holder[slot.key]
            elif slot.value is not _ANYTHING:
                slot.set(slot.value)

    def can_recur(self) -> bool:
        """Whether the places hold what they did before the capture, taking one tensor for another."""
        return all(
            isinstance(slot.get(), Tensor)
            if isinstance(slot.value, Tensor)
            else slot.value is _ANYTHING or slot.holds()
            for slot, _ in self.assignments
        )
