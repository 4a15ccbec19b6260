"""Showing a program's operators as the primitives that the compiler works with."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {"decompose": "yuloh.decomposition.decomp"})
