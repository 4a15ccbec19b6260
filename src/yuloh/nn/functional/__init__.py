"""The operators behind the layers."""

from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.nn.functional import flash_attention
from yuloh.nn.functional.flash_attention import flash_attn_qkvpacked, flashmask_attention, sdp_kernel
from yuloh.ops.attention import *
from yuloh.ops.neural import *
from yuloh.ops.spatial import *

_drop_inner_modules(__name__)
