"""Reducing rows by the segment that each belongs to, and passing messages along the edges of a graph."""

from __future__ import annotations

import math

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.sparse.positions import check_vectors
from yuloh.ops.sparse.products import sparse_product

_MESSAGES = {"add": E.add, "sub": E.subtract, "mul": E.multiply, "div": E.divide}


def _totals(rows: Value, ids: Value, count: int) -> Value:
    return E.scatter(E.full((count, *rows.shape[1:]), 0, rows.dtype), [ids], rows, combine="add")


def _sizes(ids: Value, count: int, rank: int) -> Value:
    return E.reshape(_totals(E.full(ids.shape, 1, E.INT64), ids, count), (count,) + (1,) * (rank - 1))


def _averaged(totals: Value, ids: Value) -> Value:
    sizes = E.maximum(_sizes(ids, totals.shape[0], totals.ndim), 1)
    if E.is_inexact(totals.dtype):
        return totals / sizes
    return E.cast(E.sign(totals) * (E.absolute(totals) // sizes), totals.dtype)


@E.Composite
def _segment_extreme(rows: Value, ids: Value, count: int, largest: bool) -> Value:
    start = E.full((count, *rows.shape[1:]), E.extremes(rows.dtype)[not largest], rows.dtype)
    found = E.scatter(start, [ids], rows, combine="maximum" if largest else "minimum")
    return E.where(_sizes(ids, count, rows.ndim) > 0, found, 0)


@_segment_extreme.derivative
def _to_every_tie(g: Value, y: Value, rows: Value, ids: Value, count: int, largest: bool) -> Value:
    # As in Paddle, tied rows each get the whole gradient.
    return E.where(E.equal(rows, E.gather(y, [ids])), E.gather(g, [ids]), 0)


@operator("reduce_segments")
def reduce_segments(rows: Value, ids: Value, count: int, reduce_op: str = "sum") -> Value:
    """`count` rows: the "sum", "mean", "max" or "min" of those that have each id, or zeros if there are none."""
    check_vectors(ids=ids)
    if rows.shape[:1] != ids.shape:
        raise ValueError(f"a tensor of shape {list(rows.shape)} needs an id for each row, got {ids.size}")
    ids = E.in_range(ids, 0, count)
    if reduce_op in ("max", "min"):
        return _segment_extreme(rows, ids, count=count, largest=reduce_op == "max")
    if reduce_op not in ("sum", "mean"):
        raise ValueError(f"the reduction must be sum, mean, max or min, got {reduce_op!r}")
    return _totals(rows, ids, count) if reduce_op == "sum" else _averaged(_totals(rows, ids, count), ids)


@operator("segment_softmax")
def segment_softmax(rows: Value, ids: Value, count: int | None = None) -> Value:
    """Softmax among the rows that have the same id. The ids are less than `count`, by default the number of rows."""
    rows, shape = E.inexact(rows), (rows.shape[0] if count is None else count, *rows.shape[1:])
    tops = E.scatter(E.full(shape, -math.inf, rows.dtype), [ids], E.stop_gradient(rows), combine="maximum")
    weights = E.exp(rows - E.gather(tops, [ids]))
    return weights / E.gather(_totals(weights, ids, shape[0]), [ids])


def _count(ids: np.ndarray) -> np.ndarray:
    if (falls := np.flatnonzero(ids[1:] < ids[:-1])).size:
        raise ValueError(f"the segment ids must be sorted, but {ids[falls[0] + 1]} follows {ids[falls[0]]}")
    return np.array(ids.max(initial=-1).item() + 1, np.int64)


_COUNT = E.Primitive("segment_count", lambda ids: E.Type((), E.INT64), _count)


@operator("segment_count")
def segment_count(segment_ids: Value) -> Value:
    """One more than the last of the sorted ids."""
    check_vectors(segment_ids=segment_ids)
    return _COUNT(segment_ids)


def segment_pool(x: Tensor, segment_ids: Tensor, reduce_op: str) -> Tensor:
    return reduce_segments(x, segment_ids, segment_count(segment_ids), reduce_op)


def _nodes(x: Value, index: Value) -> Value:
    if not x.ndim:
        raise ValueError("the features need a row for each node, got a 0-D tensor")
    return E.in_range(index, 0, x.shape[0], "node")


def _receivers(x: Value, out_size: int | None) -> int:
    count = 0 if out_size is None else E.larger(out_size, 0)
    return count + (1 - E.smaller(count, 1)) * x.shape[0]  # without a branch, which would pin a symbolic size


def _messages(left: Value, right: Value, message_op: str) -> Value:
    """The features broadcast against each other, behind the axis of the edges."""
    if message_op not in _MESSAGES:
        raise ValueError(f"message_op must be one of {list(_MESSAGES)}, got {message_op!r}")
    if left.shape[:1] != right.shape[:1]:
        raise ValueError(f"there are {left.shape[0]} edges, but their features have shape {list(right.shape)}")
    rank = max(left.ndim, right.ndim, 2)
    left, right = (E.reshape(x, x.shape[:1] + (1,) * (rank - x.ndim) + x.shape[1:]) for x in (left, right))
    return _MESSAGES[message_op](left, right)


def _weighted(x: Value, weights: Value, sources: Value, targets: Value, count: int, reduce_op: str) -> Value:
    """A sum or mean of scaled rows is a product with the adjacency matrix, which stores no messages."""
    totals = sparse_product(targets, sources, weights, E.reshape(x, (x.shape[0], math.prod(x.shape[1:]))), count)
    return E.reshape(totals if reduce_op == "sum" else _averaged(totals, targets), (count, *x.shape[1:]))


@operator("graph_send_recv", names={"src_index": "Src_index", "dst_index": "Dst_index"})
def send_u_recv(
    x: Value,
    src_index: Value,
    dst_index: Value,
    reduce_op: str = "sum",
    out_size: int | None = None,
    name: str | None = None,
) -> Value:
    """Each edge carries its source's row of `x`, and each destination reduces what arrives.

    The result has `out_size` rows if that is positive, and else as many as `x`.
    """
    check_vectors(src_index=src_index, dst_index=dst_index)
    sources, count = _nodes(x, src_index), _receivers(x, out_size)
    if reduce_op in ("sum", "mean"):
        return _weighted(x, E.full(sources.shape, 1, x.dtype), sources, dst_index, count, reduce_op)
    return reduce_segments(E.gather(x, [sources]), dst_index, count, reduce_op)


@operator("graph_send_ue_recv", names={"src_index": "Src_index", "dst_index": "Dst_index"})
def send_ue_recv(
    x: Value,
    y: Value,
    src_index: Value,
    dst_index: Value,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: int | None = None,
    name: str | None = None,
) -> Value:
    """Like `send_u_recv`, but each edge first combines the row with its own row of `y`: "add", "sub", "mul", "div"."""
    check_vectors(src_index=src_index, dst_index=dst_index)
    sources, count = _nodes(x, src_index), _receivers(x, out_size)
    messages = _messages(E.gather(x, [sources]), y, message_op)
    if message_op == "mul" and reduce_op in ("sum", "mean") and y.shape[1:] in ((), (1,)) and x.ndim > 1:
        return _weighted(x, E.reshape(y, sources.shape), sources, dst_index, count, reduce_op)
    return reduce_segments(messages, dst_index, count, reduce_op)


@operator("graph_send_uv", names={name: name for name in ("x", "y", "src_index", "dst_index")}, outputs=["out"])
def send_uv(
    x: Value, y: Value, src_index: Value, dst_index: Value, message_op: str = "add", name: str | None = None
) -> Value:
    """For each edge, its source's row of `x` combined with its destination's row of `y`."""
    check_vectors(src_index=src_index, dst_index=dst_index)
    return _messages(E.gather(x, [_nodes(x, src_index)]), E.gather(y, [_nodes(y, dst_index)]), message_op)
