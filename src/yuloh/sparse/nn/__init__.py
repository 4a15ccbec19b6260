"""Layers for sparse tensors."""

from yuloh.sparse.nn import functional
from yuloh.sparse.nn.layer import *
from yuloh.sparse.nn.layer import __all__ as __all__
