"""Automatic differentiation."""

from yuloh.autograd.grad_mode import *
from yuloh.autograd.gradients import *
from yuloh.autograd.jacobians import *
from yuloh.autograd.products import *
from yuloh.autograd.py_layer import *
from yuloh.autograd.saving import *
