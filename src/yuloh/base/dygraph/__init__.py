"""Eager mode."""

from yuloh.base.dygraph.base import *
