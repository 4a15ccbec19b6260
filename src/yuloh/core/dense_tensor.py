"""What programs are fed and what scopes hold: a tensor, with any offsets that divide its rows into sequences."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from yuloh.core import lod as levels
from yuloh.core.conversion import as_array
from yuloh.core.dtype import dtype
from yuloh.core.lod import LoD
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor, wrap


class DenseTensor:
    """A place for a tensor, which may be empty. It converts to NumPy. Paddle 2 calls it LoDTensor.

    `offsets` has an int64 array for each level, outermost first. They are checked at the latest when it is fed.
    """

    def __init__(self, tensor: Tensor | None = None, offsets: Iterable[Any] = ()) -> None:
        self.tensor, self.offsets = tensor, levels.as_levels(offsets)
        if isinstance(tensor, list):  # Paddle's constructor takes the lengths of the sequences
            self.tensor = None
            self.set_recursive_sequence_lengths(tensor)

    def _is_initialized(self) -> bool:
        return self.tensor is not None

    def _held(self) -> Tensor:
        if self.tensor is None:
            raise ValueError("(InvalidArgument) the tensor is not initialized")
        return self.tensor

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Hold a copy of an array, in the same memory and layout as before if the type is the same."""
        new = wrap(as_array(array._held() if isinstance(array, DenseTensor) else array), as_place(place).device)
        if self.tensor is None or self.tensor._spec.type != new._spec.type:
            self.tensor = new
            return
        with using_mode(recorder=None):
            store(self.tensor, new)

    def _share_data_with(self, other: DenseTensor) -> DenseTensor:
        """Move to another's memory. A tensor that this holds moves too, and stays the same to its layer."""
        source = other._held()
        self.tensor = self.tensor if self.tensor is not None else wrap(source._data)
        self.tensor._replace_data(source._data, source._spec.device)
        source._share_with(self.tensor)
        return self

    def _clear(self) -> None:
        """Let go of the tensor, whose memory is freed with the last reference to it."""
        self.tensor = None

    def shape(self) -> list[int]:
        return [] if self.tensor is None else list(self.tensor.shape)

    _get_dims = shape

    def _numel(self) -> int:
        return 0 if self.tensor is None else self.tensor.size

    @using_mode(recorder=None)
    def __getitem__(self, index: Any) -> DenseTensor:
        """A copy of some elements, without offsets."""
        return DenseTensor(self._held()[index].detach().clone())

    def _slice(self, begin: int, end: int) -> DenseTensor:
        """A view of some rows, without offsets."""
        with using_mode(recorder=None):
            return DenseTensor(self._held()[begin:end])

    def _copy(self, place: Any) -> DenseTensor:
        copy = DenseTensor(None, self.offsets)
        copy.set(self, place)
        return copy

    def _dtype(self) -> dtype:
        return self._held().dtype

    def _place(self) -> Place:
        return self._held().place

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._held().__array__(dtype)

    def __repr__(self) -> str:
        elements = "not initialized" if self.tensor is None else np.array2string(np.asarray(self), separator=", ")
        return f"DenseTensor(shape={self.shape()}, lod={self.lod()},\n{elements})"

    @property
    def _rows(self) -> int | None:
        return None if self.tensor is None else (*self.tensor._spec.shape, 0)[0]

    def lod(self) -> list[list[int]]:
        return [level.tolist() for level in self.offsets]

    def set_lod(self, lod: Iterable[Any]) -> None:
        self.offsets = levels.checked(levels.as_levels(lod), self._rows)

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [np.diff(level).tolist() for level in self.offsets]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Iterable[Any]) -> None:
        """The levels must agree with one another. The rows that they describe may be set afterwards."""
        self.offsets = levels.checked(tuple(map(levels.offsets_from, levels.as_levels(recursive_sequence_lengths))))

    def has_valid_recursive_sequence_lengths(self) -> bool:
        return levels.fault(self.offsets, self._rows) is None

    def checked_offsets(self, owner: str = "a tensor") -> LoD:
        """The offsets, which must describe the rows. A batch of no sequences passes."""
        return levels.checked(self.offsets, self._rows, 0, owner)

    def _part(self, lod: LoD, start: int, stop: int) -> DenseTensor:
        offsets, rows = levels.narrowed(lod, start, stop)
        with using_mode(recorder=None):
            return DenseTensor(self._held()[rows], offsets)

    def shrink_levels(self, begin: int, end: int) -> DenseTensor:
        """A view of all the rows, with only the levels from `begin` up to `end`."""
        lod = self.checked_offsets()
        _check_span("levels", begin, end, len(lod))
        return DenseTensor(self._held(), (*lod[begin : end - 1], levels.in_rows(lod[end - 1 :])))

    def shrink_in_level(self, level: int, begin: int, end: int) -> DenseTensor:
        """A view of one level's sequences from `begin` up to `end`, with all that they contain."""
        lod = self.checked_offsets()
        _check_span("levels", level, level + 1, len(lod))
        _check_span(f"sequences in level {level}", begin, end, len(lod[level]) - 1)
        return self._part(lod[level:], begin, end)

    def split(self, places: int | Sequence[Any]) -> list[DenseTensor]:
        """A view for each place, of an equal share of the outermost sequences or rows. The last get less, or none."""
        count, lod = places if isinstance(places, int) else len(places), self.checked_offsets()
        if count < 1:
            raise ValueError(f"(InvalidArgument) a tensor cannot be split into {count} parts")
        total = len(lod[0]) - 1 if lod else len(self._held())
        edges = [min(part * -(-total // count), total) for part in range(count + 1)]
        return [self._part(lod, start, stop) for start, stop in itertools.pairwise(edges)]

    @staticmethod
    def merge(parts: Iterable[DenseTensor]) -> DenseTensor:
        """The parts one after another, which undoes `split`. Those that hold nothing need not match the rest."""
        held = [part for part in parts if part.tensor is not None]
        filled = [part for part in held if part._rows or (part.offsets and len(part.offsets[0]) > 1)] or held[:1]
        if not filled:
            return DenseTensor()
        arrays = [part._held()._data for part in filled]
        if len({(array.dtype, array.shape[1:]) for array in arrays}) > 1:
            types = ", ".join(str(part._held()._spec.type) for part in filled)
            raise ValueError(f"(InvalidArgument) the parts must have rows of one shape and dtype, got {types}")
        return DenseTensor(wrap(np.concatenate(arrays)), levels.joined([part.checked_offsets() for part in filled]))

    def append(self, other: DenseTensor) -> None:
        """Add another's rows and sequences at the end."""
        vars(self).update(vars(self.merge([self, other])))


def _check_span(what: str, begin: int, end: int, count: int) -> None:
    if not 0 <= begin < end <= count:
        raise IndexError(f"(OutOfRange) [{begin}, {end}) is not a range among the {count} {what}")
