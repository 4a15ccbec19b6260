"""The path by which libraries import AdamW."""

from yuloh.optimizer.adam import AdamW

__all__ = ["AdamW"]
