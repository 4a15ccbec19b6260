"""Tools for models that are trained with fleet."""

from yuloh.distributed.fleet.recompute import recompute
from yuloh.distributed.fleet.utils.fs import LocalFS
from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {})
