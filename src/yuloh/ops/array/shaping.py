"""A tensor with another shape or order of axes. All but the broadcasts and repetitions are views."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.conversion import as_tensor
from yuloh.core.errors import Unmet
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.array.arguments import Ints, ShapeLike, as_ints, attach, given_an_axis, variadic
from yuloh.ops.array.attributes import shape_at_run_time

__all__ = [
    "reshape", "reshape_", "view_as", "flatten", "flatten_", "ravel", "unflatten",
    "squeeze", "squeeze_", "unsqueeze", "unsqueeze_", "atleast_1d", "atleast_2d", "atleast_3d",
    "transpose", "transpose_", "permute", "swapaxes", "moveaxis", "t", "t_", "matrix_transpose",
    "expand", "broadcast_to", "expand_as", "broadcast_tensors", "tile",
]  # fmt: skip


@method
@variadic(1)
@operator("reshape2", view=True)
def reshape(x: Value, shape: Ints, name: str | None = None) -> Value:
    """A view in another shape. A size of -1 is inferred, and 0 keeps the axis's size unless the tensor is empty."""
    shape = as_ints(shape)
    if not x.size and -1 in shape and 0 in shape:  # any size would fit, so the empty axes are left out of the count
        known = math.prod(size for size in shape if size > 0)
        return E.reshape(x, [math.prod(filter(None, x.shape)) // known if size == -1 else size for size in shape])
    kept = [size == 0 and axis < x.ndim and x.size != 0 for axis, size in enumerate(shape)]
    return E.reshape(x, [x.shape[axis] if kept[axis] else size for axis, size in enumerate(shape)])


@method
@aliased
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`reshape` to the shape of `other`."""
    return reshape(x, shape_at_run_time(other))


@method
@operator("flatten_contiguous_range", view=True)
def flatten(x: Value, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Value:
    """Merge the axes from `start_axis` to `stop_axis`, both included."""
    start, stop = E.normalize_axis(start_axis, x.ndim), E.normalize_axis(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    return E.reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@method
def ravel(input: Tensor) -> Tensor:
    """All the elements as a vector."""
    return flatten(input)


@method
@operator("unflatten", view=True)
def unflatten(x: Value, axis: int, shape: Ints, name: str | None = None) -> Value:
    """Split one axis into several."""
    axis = E.normalize_axis(axis, x.ndim)
    parts = E.reshape(E.iota(x.shape[axis : axis + 1], 0), as_ints(shape)).shape  # an empty `x` cannot resolve a -1
    return E.reshape(x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))


@method
@operator("squeeze2", names={"axis": "axes"}, view=True)
def squeeze(x: Value, axis: Ints | None = None, name: str | None = None) -> Value:
    """Drop those of the given axes, by default all, that have size 1."""
    named = {E.normalize_axis(a, x.ndim) for a in as_ints(() if axis is None else axis)}
    return E.squeeze(x, [a for a, size in enumerate(x.shape) if (a in named or not named) and size == 1])


@method
@operator("unsqueeze2", names={"axis": "axes"}, view=True)
def unsqueeze(x: Value, axis: Ints, name: str | None = None) -> Value:
    """Insert axes of size 1, one after another."""
    for position in as_ints(axis):
        x = E.expand_dims(x, position)
    return x


def _with_rank(inputs: Sequence[Tensor], new_axes: Sequence[Ints]) -> Tensor | list[Tensor]:
    """`new_axes` says what to insert, for each rank that is too low."""
    tensors = [as_tensor(x) for x in inputs]
    tensors = [unsqueeze(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in tensors]
    return tensors[0] if len(tensors) == 1 else tensors


@method
def atleast_1d(*inputs: Tensor, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input, with a number as a vector."""
    return _with_rank(inputs, [0])


@method
def atleast_2d(*inputs: Tensor, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input, with a number or a vector as a matrix of one row."""
    return _with_rank(inputs, [(0, 1), 0])


@method
def atleast_3d(*inputs: Tensor, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input with at least three axes: [n] becomes [1, n, 1], and [m, n] becomes [m, n, 1]."""
    return _with_rank(inputs, [(0, 1, 2), (0, 2), 2])


@operator("swapaxes", view=True)
def _swapaxes(x: Value, axis0: int, axis1: int, name: str | None = None) -> Value:
    return E.swap_axes(x, axis0, axis1)


@method
@given_an_axis(_swapaxes)
@operator("transpose2", names={"perm": "axis"}, view=True)
def transpose(x: Value, perm: Sequence[int], name: str | None = None) -> Value:
    """Axis `i` of the result is axis `perm[i]` of `x`. Given two integers instead, it swaps those axes.

    The axes beyond a short `perm` stay where they are.
    """
    return E.transpose(x, [*perm, *range(len(perm), x.ndim)] if perm and min(perm) >= 0 else perm)


@method
@variadic(1)
def permute(input: Tensor, dims: Ints) -> Tensor:
    """`transpose`. The axes may also come as separate arguments."""
    return transpose(input, as_ints(dims))


@method
@operator("moveaxis", view=True)
def moveaxis(x: Value, source: Ints, destination: Ints, name: str | None = None) -> Value:
    """Move some axes to new positions. The others keep their order."""
    sources, destinations = as_ints(source), as_ints(destination)
    if len(E.normalize_axes(sources, x.ndim)) != len(E.normalize_axes(destinations, x.ndim)):
        raise Unmet(f"source {list(sources)} and destination {list(destinations)} differ in length")
    moves = {E.normalize_axis(to, x.ndim): E.normalize_axis(at, x.ndim) for at, to in zip(sources, destinations)}
    others = (axis for axis in range(x.ndim) if axis not in moves.values())
    return E.transpose(x, [moves[axis] if axis in moves else next(others) for axis in range(x.ndim)])


def _reversed_axes(x: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return transpose(x, tuple(range(x.ndim - 1, -1, -1)))


@method
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. A vector or a number stays as it is."""
    if input.ndim > 2:
        raise ValueError(f"(InvalidArgument) t: expected at most two axes, got {list(input.shape)}; use transpose")
    return _reversed_axes(input)


@method
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """Swap the last two axes."""
    return _swapaxes(x, -2, -1)


@method
@variadic(1)
@operator("expand_v2")
def expand(x: Value, shape: Ints, name: str | None = None) -> Value:
    """A copy broadcast to `shape`, in which -1 keeps a size."""
    shape = as_ints(shape)
    own = (-1,) * (len(shape) - x.ndim) + x.shape
    return E.broadcast_to(x, [kept if size == -1 else size for size, kept in zip(shape, own)])


@method
@aliased
def broadcast_to(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """A copy broadcast to `shape`, in which -1 keeps a size."""
    return expand(x, shape)


@method
@operator("expand_as_v2")
def expand_as(x: Value, y: Value, name: str | None = None) -> Value:
    """A copy broadcast to the shape of `y`."""
    return E.broadcast_to(x, y.shape)


@method
@operator("broadcast_tensors", names={"input": "X"})
def broadcast_tensors(input: Sequence[Value], name: str | None = None) -> list[Value]:
    """Copies of the tensors, all broadcast to one shape."""
    return [E.broadcast_to(x, E.broadcast_shapes(*(other.shape for other in input))) for x in input]


@method
@variadic(1)
@operator("tile")
def tile(x: Value, repeat_times: Ints, name: str | None = None) -> Value:
    """`x` laid end to end along each axis. The counts align with the last axes."""
    counts = as_ints(repeat_times)
    if any(count < 0 for count in counts):
        raise ValueError(f"repeat_times {list(counts)} has a negative count")
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, (1,) * (len(counts) - x.ndim) + x.shape))
    # Each axis with its size before and after. As few as will do, since the runtimes of model files limit the rank.
    axes = [axis for count, size in pairs for axis in ((1, count), (size, size)) if axis[1] != 1]
    repeated = E.broadcast_to(E.reshape(x, [before for before, _ in axes]), [after for _, after in axes])
    return E.reshape(repeated, [count * size for count, size in pairs])


reshape_, flatten_, squeeze_, unsqueeze_, transpose_, t_ = (
    in_place(function, reshapes=True) for function in (reshape, flatten, squeeze, unsqueeze, transpose, t)
)
swapaxes = transpose


@method
@variadic(1)
def repeat(input: Tensor, repeats: Ints) -> Tensor:
    """`tile`, with PyTorch's parameters."""
    return tile(input, repeats)


attach(T=property(_reversed_axes), mT=property(matrix_transpose), swapaxes=transpose)
