"""Moved to `yuloh.engine.layout`."""

from yuloh.engine.layout import Order, View, merge_axes

__all__ = ["Order", "View", "merge_axes"]
