"""Sparse tensors: coordinates and values as two dense tensors, so that gradients and programs need nothing new."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from yuloh.core.dtype import DTypeLike
from yuloh.core.printing import elements_text
from yuloh.core.tensor import EagerTensor, Size, Tensor
from yuloh.ops import array as A
from yuloh.ops.sparse.positions import group_columns
from yuloh.ops.sparse.segments import reduce_segments


class Order(enum.IntEnum):
    """What is known about a list of coordinates."""

    ANY = 0
    DISTINCT = 1
    SORTED = 2  # and distinct


def _of_values(name: str) -> Any:
    """An attribute or method that is simply that of the values."""
    return property(lambda self: getattr(self._values, name), lambda self, item: setattr(self._values, name, item))


@dataclass(repr=False, eq=False)  # so that `to_static` passes its parts in and out
class SparseTensor(EagerTensor):
    """Zero except at the listed coordinates. Entries at the same coordinates add up.

    The values have one row for each entry, and their other axes are the tensor's last ones. A CSR tensor holds
    coordinates too, with its rows in order, and compresses them when asked for `crows`.
    """

    _indices: Tensor
    _values: Tensor
    _shape: Sequence[int]
    _order: Order = Order.ANY
    _csr: bool = False

    def __post_init__(self) -> None:
        self._shape = tuple(self._shape)
        if self._csr and (self.dense_dim() or self.ndim not in (2, 3)):
            raise ValueError(
                f"(InvalidArgument) a CSR tensor has 2 or 3 axes, all sparse, got shape {list(self.shape)}"
            )

    def _refuse(self) -> NoReturn:
        raise TypeError("expected a dense tensor, got a sparse one; use paddle.sparse, or call to_dense() first")

    _spec = _data = property(_refuse)
    dtype, place, stop_gradient, is_leaf, grad_fn = map(
        _of_values, ("dtype", "place", "stop_gradient", "is_leaf", "grad_fn")
    )
    clear_gradient, retain_grads = _of_values("clear_gradient"), _of_values("retain_grads")

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def __len__(self) -> int:
        return self._shape[0]

    def is_dense(self) -> bool:
        return False

    def is_sparse(self) -> bool:
        return True

    def is_sparse_coo(self) -> bool:
        return not self._csr

    def is_sparse_csr(self) -> bool:
        return self._csr

    def is_coalesced(self) -> bool:
        return self._order is Order.SORTED

    def sparse_dim(self) -> int:
        return self._indices.shape[0]

    def dense_dim(self) -> int:
        return self.ndim - self.sparse_dim()

    def nnz(self) -> int:
        """The number of entries, whatever their values."""
        return self._values.shape[0]

    def values(self) -> Tensor:
        return self._values

    def _check_format(self, csr: bool, part: str) -> None:
        if csr != self._csr:
            raise ValueError(f"(InvalidArgument) {part}: only a {'CSR' if csr else 'COO'} tensor has them")

    def indices(self) -> Tensor:
        """A column of coordinates for each entry."""
        self._check_format(False, "indices")
        return self._indices

    def cols(self) -> Tensor:
        self._check_format(True, "cols")
        return self._indices[-1]

    def crows(self) -> Tensor:
        """Where each row's entries start, and the last one's end. Each matrix of a batch counts from 0."""
        self._check_format(True, "crows")
        grid = [*self._shape[:-2], self._shape[-2] + 1]
        ends = linear(self._indices[:-1], grid) + 1
        counts = reduce_segments(A.ones_like(ends), ends, math.prod(grid))
        return counts.reshape(grid).cumsum(-1).flatten().astype(self._indices.dtype)

    def with_values(self, values: Tensor) -> SparseTensor:
        """Other values at the same coordinates."""
        shape = [*self._shape[: self.sparse_dim()], *values.shape[1:]]
        return SparseTensor(self._indices, values, shape, self._order, self._csr)

    def with_entries(self, indices: Tensor, values: Tensor, shape: Sequence[int], order: Order) -> SparseTensor:
        """Another tensor in this one's format."""
        made = SparseTensor(indices, values, shape, order, self._csr)
        return made.coalesce() if self._csr else made

    def merged(self, order: Order = Order.DISTINCT) -> SparseTensor:
        """With the entries at the same coordinates added up. DISTINCT leaves each where it first occurs."""
        if self._order >= order:
            return self
        firsts, groups = group_columns(self._indices, order is Order.SORTED)
        values = reduce_segments(self._values, groups, length(firsts))
        return SparseTensor(self._indices.gather(firsts, 1), values, self._shape, order, self._csr)

    def coalesce(self, name: str | None = None) -> SparseTensor:
        """With the coordinates sorted and distinct."""
        return self.merged(Order.SORTED)

    def to_dense(self) -> Tensor:
        return A.scatter_nd(self._indices.T, self._values, self._shape)

    def to_sparse_coo(self, sparse_dim: int | None = None) -> SparseTensor:
        """A tensor that is sparse already keeps its sparse axes."""
        return SparseTensor(self._indices, self._values, self._shape, self._order) if self._csr else self

    def to_sparse_csr(self) -> SparseTensor:
        return (
            self if self._csr else SparseTensor(self._indices, self._values, self._shape, self._order, True).coalesce()
        )

    def detach(self) -> SparseTensor:
        return self.with_values(self._values.detach())

    def clone(self) -> SparseTensor:
        return self.with_values(self._values.clone())

    def astype(self, dtype: DTypeLike) -> SparseTensor:
        entries = self.merged()
        return entries.with_values(entries._values.cast(dtype))

    def numpy(self) -> Any:
        """The dense array."""
        return self.to_dense().numpy()

    @property
    def grad(self) -> Any:
        """A sparse tensor with the same coordinates."""
        return None if (found := self._values.grad) is None else self.with_values(found)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self._values.grad = None if grad is None else self.entries_of(grad)

    def entries_of(self, other: Tensor) -> Tensor:
        """The values that a dense or sparse tensor of the same shape has at this one's coordinates."""
        if other.shape != self.shape:
            raise ValueError(f"(InvalidArgument) expected shape {list(self.shape)}, got {list(other.shape)}")
        if not isinstance(other, SparseTensor):
            return other.gather_nd(self._indices.T)
        indices, mine, theirs = union(self, other)
        return reduce_segments(other._values, theirs, length(indices, 1)).gather(mine)

    def backward(self, grad_tensor: Tensor | None = None, retain_graph: bool = False, **options: Any) -> None:
        self._values.backward(None if grad_tensor is None else self.entries_of(grad_tensor), retain_graph, **options)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Any:
        def on_values(gradient: Tensor) -> Tensor | None:
            return None if (other := hook(self.with_values(gradient))) is None else self.entries_of(other)

        return self._values.register_hook(on_values)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self._indices, self._values, self._shape, self._order, self._csr)

    def __repr__(self) -> str:
        parts = {"crows": self.crows(), "cols": self.cols()} if self._csr else {"indices": self._indices}
        facts = f"shape={list(self.shape)}, dtype={self.dtype}, place={self.place}, stop_gradient={self.stop_gradient}"
        lines = [
            f"{label}{elements_text(part._data, len(label)) if isinstance(part, EagerTensor) else part.name}"
            for name, part in (parts | {"values": self._values}).items()
            for label in [f"       {name}="]
        ]
        return ", \n".join([f"Tensor({facts}", *lines]) + ")"


def length(x: Tensor, axis: int = 0) -> Any:
    """The size of an axis: a number, or a tensor in a program that does not know it yet."""
    return A.shape(x)[axis] if x._spec.shape[axis] == -1 else x._spec.shape[axis]


def linear(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """The row-major position of each column of coordinates."""
    if math.prod(shape) >= 2**63:
        raise ValueError(f"(InvalidArgument) the positions in shape {list(shape)} do not fit in int64")
    positions = indices[0].astype("int64")
    for axis in range(1, len(shape)):
        positions = positions * shape[axis] + indices[axis]
    return positions


def union(x: SparseTensor, y: SparseTensor) -> tuple[Tensor, Tensor, Tensor]:
    """The sorted coordinates that either has, and where among them each entry of `x` and of `y` lies."""
    if x.shape != y.shape or x.sparse_dim() != y.sparse_dim():
        raise ValueError(
            f"(InvalidArgument) sparse tensors must agree in shape and in their number of sparse axes, got "
            f"{list(x.shape)} with {x.sparse_dim()} and {list(y.shape)} with {y.sparse_dim()}"
        )
    indices = A.concat([x._indices, y._indices], 1)
    firsts, groups = group_columns(indices)
    count = length(x._values)
    return indices.gather(firsts, 1), groups[:count], groups[count:]


def as_sparse(x: Tensor, caller: str) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        got = "a dense one" if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"(InvalidType) sparse.{caller}: expected a sparse tensor, got {got}")
    return x


def from_dense(x: Tensor, sparse_dim: int) -> SparseTensor:
    if not 0 < sparse_dim <= x.ndim:
        raise ValueError(f"(InvalidArgument) to_sparse_coo: sparse_dim {sparse_dim} is outside [1, {x.ndim}]")
    if -1 in x._spec.shape:
        raise ValueError(f"(InvalidArgument) to_sparse_coo: a program must know the whole shape, got {list(x.shape)}")
    found = A.argwhere(x if sparse_dim == x.ndim else (x != 0).flatten(sparse_dim).any(-1))
    return SparseTensor(found.T, x.gather_nd(found), x.shape, Order.SORTED)
