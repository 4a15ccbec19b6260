"""The operators behind the layers."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.nn.functional import flash_attention
from yuloh.nn.functional.flash_attention import (
    flash_attention_v3_varlen,
    flash_attn_qkvpacked,
    flash_attn_varlen_qkvpacked,
    flashmask_attention,
    sdp_kernel,
    sparse_attention,
)
from yuloh.ops.array import diag_embed
from yuloh.ops.attention import *
from yuloh.ops.experts import moe_permute, moe_unpermute
from yuloh.ops.math import pdist
from yuloh.ops.neural import *
from yuloh.ops.spatial import *

_drop_inner_modules(__name__)
_also_known_as(
    __name__, "activation", "common", "conv", "distance", "extension", "input", "loss", "norm", "pooling", "vision"
)
