"""Discrete Fourier transforms."""

from yuloh.ops.fourier import *  # noqa: F403
from yuloh.ops.fourier import __all__ as __all__
