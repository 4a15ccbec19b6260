"""Rewrites Python functions so that their control flow can be recorded when a variable steers it."""

from yuloh.jit.dy2static.conversion import convert, converted_source, ignore, leave, watching

__all__ = ["convert", "converted_source", "ignore", "leave", "watching"]
