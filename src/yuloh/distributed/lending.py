"""Parameters that only one rank keeps, and lends to the others while a layer runs and again for its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from yuloh.autograd.saving import saved_tensors_hooks
from yuloh.core.history import owner
from yuloh.core.tensor import Tensor, wrap
from yuloh.core.views import within
from yuloh.distributed.buckets import memory_order
from yuloh.distributed.group import Group


class _Bookmark(NamedTuple):
    """Where in a parameter a saved tensor lay."""

    param: Tensor
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    strides: tuple[int, ...]


class Lender:
    """Borrowing is collective, so the ranks must run the same layers in the same order. That is checked.

    A parameter is borrowed when it is first read, so a layer may use another's, as tied weights are used.
    """

    def __init__(self, owners: Mapping[Tensor, int], group: Group) -> None:
        self.owners, self._group = owners, group
        self._numbers = {param: number for number, param in enumerate(owners)}
        self._borrowed: dict[Tensor, np.ndarray] = {}  # the same parameters on every rank, their owners included
        self._depth = 0
        members = {"_data": property(self._elements, self._replace)}
        kinds = {kind: type(kind.__name__, (kind,), members) for kind in set(map(type, owners))}
        self._own: dict[Tensor, np.ndarray] = {}
        for param in owners:
            param._take_layout(memory_order(param._data))  # which leaves no gaps, and no others in its memory
            self._replace(param, vars(param).pop("_data"))
            param.__class__ = kinds[type(param)]

    def _replace(self, param: Tensor, array: np.ndarray) -> None:
        if self.owners[param] == self._group.rank:
            self._own[param] = array
        if param in self._borrowed:
            self._borrowed[param] = array

    def _elements(self, param: Tensor) -> np.ndarray:
        if self._depth and param not in self._borrowed:
            self._borrowed[param] = self._fetched(param)
        if (array := self._borrowed.get(param, self._own.get(param))) is None:
            raise RuntimeError(
                f"(PreconditionNotMet) at level 'p_g_os' only rank {self._group.ranks[self.owners[param]]} keeps "
                f"{param.name}. To use it outside of a layer, call the model's get_all_parameters() on every rank"
            )
        return array

    def _fetched(self, param: Tensor) -> np.ndarray:
        own, keeper, spec = self._own.get(param), self.owners[param], param._spec
        requests = self._group.all_gather_objects((self._numbers[param], own is not None and memory_order(own)))
        if len(numbers := {number for number, _ in requests}) > 1:
            raise RuntimeError(
                "(PreconditionNotMet) at level 'p_g_os' the ranks must use the same parameters in the same order, but "
                f"they now want {[other.name for other, number in self._numbers.items() if number in numbers]}"
            )
        order = requests[keeper][1]
        room = (
            spec.device.empty(tuple(spec.shape[a] for a in order), spec.dtype) if own is None else own.transpose(order)
        )
        self._group.broadcast(room, keeper).wait()
        return room.transpose(np.argsort(order)) if own is None else own

    def borrow_all(self) -> None:
        """Until `give_back`."""
        self.lending(lambda: [param._data for param in self.owners], keeps=True)()

    def give_back(self) -> None:
        self._borrowed.clear()

    def lending(self, function: Callable[..., Any], keeps: bool = False) -> Callable[..., Any]:
        """The function, able to read any parameter. What it borrows is gone afterwards, from the tape too."""

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            held = len(self._borrowed)
            self._depth += 1
            try:
                with saved_tensors_hooks(self._pack, self._unpack):
                    return function(*args, **kwargs)
            finally:
                self._depth -= 1
                while len(self._borrowed) > held and not keeps:
                    self._borrowed.popitem()

        return call

    def _pack(self, tensor: Tensor) -> Tensor | _Bookmark:
        part = tensor._data
        for param, whole in self._borrowed.items():
            if part.size and owner(part) is owner(whole):
                return _Bookmark(param, part.shape, part.dtype, part.ctypes.data - whole.ctypes.data, part.strides)
        return tensor

    def _unpack(self, kept: Tensor | _Bookmark) -> Tensor:
        if isinstance(kept, Tensor):
            return kept
        whole = self._fetched(kept.param)
        memory = whole.transpose(memory_order(whole)).reshape(-1).view(kept.dtype)
        return wrap(within(memory, kept.shape, kept.offset, kept.strides), kept.param._spec.device)
