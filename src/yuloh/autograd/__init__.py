"""Automatic differentiation."""

from yuloh.autograd.grad_mode import *
from yuloh.autograd.gradients import *
from yuloh.autograd.jacobians import *
from yuloh.autograd.py_layer import *
