"""Segments, and messages along the edges of a graph."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops.sparse import segments
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import defines, on_host

_REDUCTION = attribute("SUM", among=("SUM", "MEAN", "MAX", "MIN"))
_MESSAGE = attribute("ADD", among=("ADD", "MUL"))
_OUT_SIZE = attribute([0], slots="Out_size")

on_host(
    "segment_pool",
    "X SegmentIds -> Out SummedIds",
    lambda x, ids, pooltype: segments.segment_pool(x, ids, pooltype.lower()),
    lambda x, ids, pooltype: Value(E.Type((E.DATA_DEPENDENT, *x.shape[1:]), x.dtype)),
    pooltype=_REDUCTION,
)


@defines("graph_send_recv", "X Src_index Dst_index -> Out Dst_count", reduce_op=_REDUCTION, out_size=_OUT_SIZE)
def _send_u_recv(x: Value, src: Value, dst: Value, reduce_op: str, out_size: tuple[int]) -> Value:
    return segments.send_u_recv(x, src, dst, reduce_op.lower(), out_size[0])


@defines(
    "graph_send_ue_recv",
    "X Y Src_index Dst_index -> Out Dst_count",
    message_op=_MESSAGE,
    reduce_op=_REDUCTION,
    out_size=_OUT_SIZE,
)
def _send_ue_recv(
    x: Value, y: Value, src: Value, dst: Value, message_op: str, reduce_op: str, out_size: tuple[int]
) -> Value:
    return segments.send_ue_recv(x, y, src, dst, message_op.lower(), reduce_op.lower(), out_size[0])


@defines("graph_send_uv", "x y src_index dst_index -> out", message_op=_MESSAGE)
def _send_uv(x: Value, y: Value, src: Value, dst: Value, message_op: str) -> Value:
    return segments.send_uv(x, y, src, dst, message_op.lower())
