"""Paddle's native module, under its own name."""

from yuloh.base.core import *  # noqa: F403
