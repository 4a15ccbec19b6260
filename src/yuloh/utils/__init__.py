"""Small tools for libraries built on Paddle."""

from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.utils.checks import *
from yuloh.utils.structure import *

__getattr__, __dir__ = _lazy_attributes(__name__, {})
