"""The names that programs take from Paddle's native module."""

from yuloh.framework.core import *  # noqa: F403
from yuloh.program.scope import DenseTensor, Scope

LoDTensor, _Scope = DenseTensor, Scope
