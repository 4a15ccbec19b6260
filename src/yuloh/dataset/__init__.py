"""Keeping data sets on disk, and the readers that programs older than `paddle.io` iterate over."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {})
