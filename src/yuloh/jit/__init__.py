"""Compiling eager functions and layers into programs."""

from yuloh.jit import marker
from yuloh.jit.api import enable_to_static, explain, ignore_module, not_to_static, to_static
from yuloh.jit.log import set_code_level, set_verbosity
from yuloh.jit.static_function import StaticFunction
