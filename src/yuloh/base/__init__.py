"""The older paths to programs and their parts, which programs written for Paddle 2 import."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {})
