"""The names that Paddle 3 gives to the parts of a program."""

from yuloh.pir import core
from yuloh.program.ir import Block, Program
from yuloh.program.ir import OpDesc as Operation
from yuloh.program.variable import Variable as Value

__all__ = ["Program", "Block", "Operation", "Value", "core"]
