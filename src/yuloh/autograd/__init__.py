"""Automatic differentiation."""

from yuloh.autograd.grad_mode import *
from yuloh.autograd.gradients import *
from yuloh.autograd.jacobians import *
from yuloh.autograd.products import *
from yuloh.autograd.py_layer import *
from yuloh.autograd.saving import *
from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, {})
