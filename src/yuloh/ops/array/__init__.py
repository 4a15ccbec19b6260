"""Operators that create, rearrange and index tensors."""

from yuloh.ops.array.shaping import *
