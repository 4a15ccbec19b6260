"""Adding the backward pass to a program."""

from yuloh.static.backward import append_backward, gradients

__all__ = ["append_backward", "gradients"]
