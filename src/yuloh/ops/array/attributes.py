"""Questions about a tensor's shape and type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.operator import operator
from yuloh.core.tensor import EagerTensor, Tensor, method
from yuloh.engine import Value
from yuloh.ops.array.arguments import attach

__all__ = ["shape", "rank", "numel", "is_empty", "is_tensor", "is_floating_point", "is_integer", "is_complex", "tolist"]


@operator("shape64")
def shape(input: Value) -> Value:
    """The sizes, as an int64 vector."""
    return E.stack([E.constant(size, E.INT64) for size in input.shape]) if input.ndim else E.full([0], 0, E.INT64)


def shape_at_run_time(x: Tensor) -> Any:
    """For giving another tensor the same shape: the sizes, or a vector of them if a program does not know them all."""
    return shape(x) if -1 in x._spec.shape else x._spec.shape


@method
@operator("rank")
def rank(input: Value) -> Value:
    """The number of axes, as a 0-D tensor."""
    return E.constant(input.ndim, E.INT32)


@method
@operator("size", names={"x": "Input"})
def numel(x: Value, name: str | None = None) -> Value:
    """The number of elements, as a 0-D tensor."""
    return E.constant(x.size, E.INT64)


@method
@operator("is_empty")
def is_empty(x: Value, name: str | None = None) -> Value:
    """Whether there are no elements, as a 0-D tensor."""
    return E.equal(numel(x), 0)


@method
@aliased
def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, or a program's variable."""
    return isinstance(x, Tensor)


def _dtype_of(x: Tensor) -> E.DType:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a tensor, got {type(x).__name__}")
    return x._spec.dtype


@method
@aliased
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return E.is_floating(_dtype_of(x))


@method
def is_integer(x: Tensor) -> bool:
    """Whether the dtype is an integer one, signed or not."""
    return E.is_integer(_dtype_of(x))


@method
@aliased
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is complex."""
    return E.is_complex(_dtype_of(x))


@method
def is_dense(self: Tensor) -> bool:
    """Whether every element is stored."""
    return not self.is_selected_rows()


@method
def is_sparse(self: Tensor) -> bool:
    """Whether the tensor is in a COO or CSR format."""
    return False


@method
def sparse_dim(self: Tensor) -> int:
    """How many axes are sparse: none, for a dense tensor."""
    return 0


@method
def dense_dim(self: Tensor) -> int:
    """How many axes are dense: all, for a dense tensor."""
    return self.ndim


@method
def to_sparse_coo(self: Tensor, sparse_dim: int) -> Tensor:
    """An entry for each position of the first `sparse_dim` axes that holds anything but zeros."""
    from yuloh.ops.sparse.tensor import from_dense  # it builds on this package

    return from_dense(self, sparse_dim)


@method
def to_sparse_csr(self: Tensor) -> Tensor:
    """The elements that are not zero, by compressed rows."""
    return to_sparse_coo(self, self.ndim).to_sparse_csr()


@method
def to_dense(self: Tensor) -> Tensor:
    """This tensor, which is dense already."""
    return self


@method
def is_same_shape(self: Tensor, y: Tensor) -> bool:
    """Whether the two shapes are equal."""
    return self.shape == y.shape


def tolist(x: Tensor) -> Any:
    """The elements as Python numbers, in nested lists."""
    return x.tolist()


def _for_sparse(name: str, what: str = "a COO or CSR tensor; see to_sparse_coo") -> Callable[..., Any]:
    """Paddle has one class for all tensors, so `Tensor.values(x)` must reach the subclass that can answer."""

    def ask(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if (answer := getattr(type(self), name)) is ask:
            raise TypeError(f"(InvalidType) {name} is only for {what}")
        return answer(self, *args, **kwargs)

    ask.__name__ = ask.__qualname__ = name
    ask.__doc__ = f"Only for {what}."
    return ask


def _layout(self: Tensor) -> str:
    """Paddle's word for any dense layout is "NCHW"."""
    return "SPARSE_COO" if self.is_sparse_coo() else "SPARSE_CSR" if self.is_sparse_csr() else "NCHW"


attach(is_sparse_coo=is_sparse, is_sparse_csr=is_sparse)
attach(
    **{name: _for_sparse(name) for name in ("values", "indices", "crows", "cols", "nnz", "coalesce", "is_coalesced")}
)
attach(rows=_for_sparse("rows", "a sparse gradient"))
_unspread = property(lambda self: None, doc="None, since this tensor is not spread over a mesh of ranks.")
attach(**dict.fromkeys(["placements", "process_mesh", "num_shard"], _unspread))
EagerTensor.layout = property(_layout)  # type: ignore[attr-defined]
