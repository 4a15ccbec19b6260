"""Operators on sequences of unequal length, whose rows lie one after another. One level of offsets is an input."""

from yuloh.ops.sequences.rearranging import *
from yuloh.ops.sequences.reducing import *
from yuloh.ops.sequences.resizing import *
