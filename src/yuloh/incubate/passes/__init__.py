"""Passes that users declare."""

from yuloh.incubate.passes import ir

__all__ = ["ir"]
