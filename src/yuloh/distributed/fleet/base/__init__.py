"""The parts of fleet that describe a job."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {})
