"""What Paddle offers outside its settled API."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

_HOMES = {
    **dict.fromkeys(["softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"], f"{__name__}.operators"),
    "inference": f"{__name__}.jit",
    "identity_loss": f"{__name__}.operators",
    **dict.fromkeys(["LookAhead", "ModelAverage"], f"{__name__}.optimizer"),
    **dict.fromkeys(["segment_sum", "segment_mean", "segment_max", "segment_min"], "yuloh.geometric"),
    **dict.fromkeys(
        ["graph_send_recv", "graph_reindex", "graph_sample_neighbors", "graph_khop_sampler"], "yuloh.geometric.legacy"
    ),
}
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
