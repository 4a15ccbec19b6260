"""Joining tensors and taking them apart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.array.arguments import Ints
from yuloh.ops.array.shaping import atleast_1d, atleast_2d, atleast_3d, reshape
from yuloh.ops.requirements import unrolled

__all__ = [
    "concat", "cat", "stack", "hstack", "vstack", "row_stack", "dstack", "column_stack",
    "split", "chunk", "tensor_split", "hsplit", "vsplit", "dsplit", "unbind", "unstack",
]  # fmt: skip


@method
@operator("concat")
def concat(x: Sequence[Value], axis: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """Join along an existing axis."""
    return E.concat(x, axis)


@method
@operator("stack", outputs=["Y"])
def stack(x: Sequence[Value], axis: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """Join along a new axis."""
    return E.stack(x, axis)


def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join vectors end to end, and anything else along its second axis."""
    return concat([atleast_1d(part) for part in x], 1 if x and x[0].ndim > 1 else 0)


def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return concat([atleast_2d(part) for part in x], 0)


def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the third axis."""
    return concat([atleast_3d(part) for part in x], 2)


def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return concat([part if part.ndim > 1 else reshape(part, (-1, 1)) for part in x], 1)


cat, row_stack = concat, vstack


def extent(x: Value, axis: int) -> int:
    """The size of an axis that must exist."""
    if not x.ndim:
        raise ValueError(f"a 0-D tensor has no axis {axis}")
    return x.shape[E.normalize_axis(axis, x.ndim)]


@method
@operator("split")
def split(x: Value, num_or_sections: Ints, axis: int = 0, name: str | None = None) -> list[Value]:
    """Copies of a number of equal parts, or of parts of the given sizes, of which one may be -1."""
    total = extent(x, axis)
    if isinstance(num_or_sections, int):
        if num_or_sections < 1 or total % num_or_sections:
            raise ValueError(f"axis {axis} of shape {list(x.shape)} does not divide into {num_or_sections} equal parts")
        return E.split(x, [total // num_or_sections for _ in unrolled(num_or_sections, "the number of parts")], axis)
    sizes = list(num_or_sections)
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = total - (sum(sizes) + 1)
    return E.split(x, sizes, axis)


@method
@aliased
def chunk(x: Tensor, chunks: int, axis: int = 0, name: str | None = None) -> list[Tensor]:
    """`split` into a number of equal parts."""
    return split(x, chunks.reshape([]) if isinstance(chunks, Tensor) else chunks, axis)


@method
@operator("tensor_split")
def tensor_split(x: Value, num_or_indices: Ints, axis: int = 0, name: str | None = None) -> list[Value]:
    """A number of nearly equal parts, the longer ones first, or the parts between the given positions."""
    total = extent(x, axis)
    if isinstance(count := num_or_indices, int):
        if count < 1:
            raise ValueError(f"the number of parts must be positive, got {count}")
        parts = unrolled(count, "the number of parts")
        return E.split(x, [(total + count - 1 - part) // count for part in parts], axis)
    return [E.narrow(x, axis, *E.Span.of(slice(*ends), total)) for ends in itertools.pairwise([0, *count, None])]


@method
def hsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` of a vector, or of anything else along its second axis."""
    return tensor_split(x, num_or_indices, 1 if x.ndim > 1 else 0)


@method
def vsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the first axis."""
    return tensor_split(x, num_or_indices, 0)


@method
def dsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the third axis."""
    return tensor_split(x, num_or_indices, 2)


@method
@operator("unbind", names={"input": "X"}, view=True)
def unbind(input: Value, axis: int = 0) -> list[Value]:
    """A view of each position along an axis, without that axis."""
    count = int(extent(input, axis))
    return [E.squeeze(part, axis) for part in E.split(input, [1] * count, axis)] if count else []


@method
@operator("unstack", outputs=["Y"])
def unstack(x: Value, axis: int = 0, num: int | None = None) -> list[Value]:
    """Like `unbind`, but copies."""
    if num is not None and num != extent(x, axis):
        raise ValueError(f"axis {axis} of shape {list(x.shape)} does not have {num} positions")
    return unbind(x, axis)
