"""Sparse tensors in the COO and CSR formats, and the functions that keep them sparse."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.sparse import binary, creation, products, shaping, unary
from yuloh.sparse.binary import *
from yuloh.sparse.creation import *
from yuloh.sparse.products import *
from yuloh.sparse.shaping import *
from yuloh.sparse.unary import *

__all__ = [*creation.__all__, *unary.__all__, *binary.__all__, *shaping.__all__, *products.__all__]
__getattr__, __dir__ = _lazy_attributes(__name__, {})
_also_known_as(__name__, "multiary")
