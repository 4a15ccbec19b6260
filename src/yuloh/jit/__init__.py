"""Compiling eager functions and layers into programs."""

from yuloh.jit import marker
from yuloh.jit.api import enable_to_static, explain, ignore_module, not_to_static, to_static
from yuloh.jit.log import set_code_level, set_verbosity
from yuloh.jit.static_function import StaticFunction
from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(
    __name__, {"save": "yuloh.jit.saving", **dict.fromkeys(["load", "TranslatedLayer"], "yuloh.jit.translated_layer")}
)
