"""Gradients of a program, under the names that go with Paddle 3's kind of program."""

from yuloh.autograd.gradients import grad
from yuloh.static.backward import append_backward
from yuloh.static.backward import gradients as calc_gradient

__all__ = ["grad", "append_backward", "calc_gradient"]
