"""The names that programs take from Paddle's native module."""

from yuloh.framework.core import *  # noqa: F403
from yuloh.framework.core import VarDesc
from yuloh.program.scope import DenseTensor, Scope
from yuloh.program.variable import Kind

LoDTensor, _Scope = DenseTensor, Scope
vars(VarDesc.VarType).update(Kind.__members__)
