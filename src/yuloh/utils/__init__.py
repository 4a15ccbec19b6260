"""Small tools for libraries built on Paddle."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.utils.checks import *
from yuloh.utils.structure import *

__getattr__, __dir__ = _lazy_attributes(__name__, {})
_also_known_as(__name__, "layers_utils", "lazy_import")
