"""From integer ids to vectors: table lookups, one-hot codes and masks."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.conversion import as_tensor
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import using_mode
from yuloh.core.mutation import is_recorded
from yuloh.core.operator import operator
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tape import record
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value
from yuloh.ops.math.norms import vector_norm
from yuloh.ops.neural.formulas import scale_gradient

__all__ = ["embedding", "one_hot", "label_smooth", "sequence_mask", "gather_tree"]


def checked_ids(ids: Value, count: int, what: str = "id") -> Value:
    if not E.is_integer(ids.dtype):
        raise TypeError(f"each {what} must be an integer, got {ids.dtype}")
    return E.in_range(E.cast(ids, E.INT64), 0, count, what)


def padding_row(padding_idx: int, height: int) -> int:
    if not -height <= padding_idx < height:
        raise ValueError(f"padding_idx {padding_idx} is outside [{-height}, {height})")
    return padding_idx + height if padding_idx < 0 else padding_idx


def _without_padding(rows: Value, ids: Value, padding_idx: int | None, height: int) -> Value:
    if padding_idx is None:
        return rows
    return E.where(E.equal(E.expand_dims(ids, -1), padding_row(padding_idx, height)), 0, rows)


def _height(table: Value) -> int:
    if table.ndim != 2:
        raise ValueError(f"the table must be a matrix, got shape {list(table.shape)}")
    return table.shape[0]


@operator("lookup_table_v2", names={"x": "Ids", "weight": "W"})
def _embedding(x: Value, weight: Value, padding_idx: int | None, scale_grad_by_freq: bool) -> Value:
    height = _height(weight)
    ids = checked_ids(x, height)
    rows = E.gather(weight, [ids])
    if scale_grad_by_freq:
        counts = E.scatter(E.full((height, 1), 0, rows.dtype), [ids], 1, combine="add")
        rows = scale_gradient(rows, 1 / E.gather(counts, [ids]))
    return _without_padding(rows, ids, padding_idx, height)


@operator("lookup_table_v2_sparse_grad", names={"x": "Ids"}, outputs=("Rows", "Values"))
def _row_gradients(
    x: Value, gradient: Value, padding_idx: int | None, height: int, dtype: DTypeLike
) -> tuple[Value, Value]:
    ids = E.reshape(E.cast(x, E.INT64), [x.size])
    rows = E.reshape(E.cast(gradient, numpy_dtype(dtype)), [x.size, gradient.shape[-1]])
    return ids, _without_padding(rows, ids, padding_idx, height)


@operator("embedding_renorm", updates=["weight"])
def _embedding_renorm(x: Value, weight: Value, max_norm: Operand, norm_type: float) -> Value:
    ids = checked_ids(x, _height(weight))
    rows = E.gather(weight, [ids])
    norms = vector_norm(rows, norm_type, -1, True)
    return E.scatter(weight, [ids], E.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows))


@aliased
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` that the ids in `x` name. The id `padding_idx` gives zeros and no gradient.

    Rows longer than `max_norm` are first shortened, in the table itself. With `sparse`, a leaf table's gradient
    holds only the rows that were read. `scale_grad_by_freq` divides a row's gradient by how often it was read.
    """
    if isinstance(max_norm, bool):  # Paddle 2 had `sparse` in this position
        max_norm, sparse = None, sparse or max_norm
    if sparse and scale_grad_by_freq:
        raise ValueError("(InvalidArgument) embedding: scale_grad_by_freq needs a dense gradient, but sparse is set")
    if max_norm:
        _embedding_renorm(x, weight, max_norm, norm_type)
    if sparse and is_recorded(weight):
        return _sparse_embedding(x, weight, padding_idx)
    return _embedding(x, weight, padding_idx, scale_grad_by_freq)


def _look_up_sparsely(x: Tensor, weight: Tensor, padding_idx: int | None) -> Tensor:
    if not (is_recorded(weight) and weight.is_leaf):
        return _embedding(x, weight, padding_idx, False)
    ids = as_tensor(x)
    with using_mode(grad=False):
        rows = _embedding(ids, weight, padding_idx, False)
    height, dtype = len(weight), weight.dtype

    def backward(gradients: list[Tensor | None]) -> list[Tensor]:
        indices, values = _row_gradients(ids, gradients[0], padding_idx, height, dtype)
        return [SelectedRows(indices, values, height)]

    record("embedding", [weight], [rows], backward, saved=[ids])
    return rows


@operator("lookup_table_sparse", names={"x": "Ids", "weight": "W"}, run=_look_up_sparsely, sparse=["W@GRAD"])
def _sparse_embedding(x: Value, weight: Value, padding_idx: int | None) -> Value:
    return _embedding(x, weight, padding_idx, False)


def _against_positions(x: Value, count: int) -> tuple[Value, Value]:
    """`x` with a new last axis, and the positions along that axis."""
    if count < 0:
        raise ValueError(f"the new axis cannot have size {count}")
    return E.expand_dims(x, -1), E.iota((count,))


@operator("one_hot_v2", names={"num_classes": "depth"})
def _one_hot(x: Value, num_classes: int) -> Value:
    x = E.cast(x, E.INT64) if E.is_floating(x.dtype) else x  # labels times a float mask stayed integers in Paddle 2
    classes, positions = _against_positions(checked_ids(x, num_classes, "class"), num_classes)
    return E.cast(E.equal(E.cast(classes, E.INT32), E.cast(positions, E.INT32)), E.FLOAT32)  # int64 has half the lanes


@aliased
def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """A float32 row for each class in `x`, with a one at that class. By default as wide as the largest needs."""
    if isinstance(num_classes, int) and num_classes == -1:
        num_classes = as_tensor(x).max() + 1
    return _one_hot(x, num_classes)


@operator("label_smooth", names={"label": "X"})
def label_smooth(label: Value, prior_dist: Value | None = None, epsilon: float = 0.1, name: str | None = None) -> Value:
    """Distributions along the last axis, mixed with `epsilon` of a prior that is uniform by default."""
    if not label.ndim:
        raise ValueError("the label must have an axis of classes, but it is 0-D")
    return smoothed(label, epsilon, -1, prior_dist)


def smoothed(label: Value, epsilon: float, axis: int, prior: Value | None = None) -> Value:
    if not 0 <= epsilon <= 1:
        raise ValueError(f"the smoothing must lie in [0, 1], got {epsilon}")
    share = E.constant(epsilon) / label.shape[axis] if prior is None else epsilon * prior
    return (1.0 - epsilon) * label + share


@operator("sequence_mask", names={"dtype": "out_dtype"}, outputs=("Y",))
def _sequence_mask(x: Value, maxlen: int, dtype: DTypeLike) -> Value:
    lengths, positions = _against_positions(x, maxlen)
    return E.cast(positions < lengths, numpy_dtype(dtype))


@operator("longest_length")
def _longest(x: Value) -> Value:
    return E.cast(E.reduce_max(x), E.INT64) if x.size else E.full((), 0, E.INT64)


def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """For each length in `x`, a row of that many ones and then zeros. By default as wide as the longest."""
    return _sequence_mask(x, _longest(x) if maxlen is None else maxlen, dtype)


@operator("gather_tree")
def gather_tree(ids: Value, parents: Value) -> Value:
    """The whole sequences that a beam search ends with, from each step's ids and parent beams, [time, batch, beam]."""
    if ids.ndim != 3 or ids.shape != parents.shape:
        raise ValueError(f"expected two shapes [time, batch, beam], got {list(ids.shape)} and {list(parents.shape)}")

    def step_back(beams: list[Value], items: list[Value], _: list[Value]) -> tuple[list[Value], list[Value]]:
        tokens, earlier = (E.gather(item, E.along_axis(beams[0], 1)) for item in items)
        return [earlier], [tokens]

    last = E.broadcast_to(E.iota(ids.shape[1:], 1), ids.shape[1:])
    _, (sequences,) = E.scan(step_back, [last], [ids, checked_ids(parents, ids.shape[2], "parent")], reverse=True)
    return sequences
