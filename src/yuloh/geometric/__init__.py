"""Learning on graphs: segments, message passing, and sampling neighbourhoods."""

from yuloh.geometric.math import segment_max, segment_mean, segment_min, segment_sum
from yuloh.geometric.reindex import reindex_graph, reindex_heter_graph
from yuloh.geometric.sampling import sample_neighbors, weighted_sample_neighbors
from yuloh.ops.sparse.segments import send_u_recv, send_ue_recv, send_uv

__all__ = [
    "send_u_recv", "send_ue_recv", "send_uv", "segment_sum", "segment_mean", "segment_min", "segment_max",
    "reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors",
]  # fmt: skip
