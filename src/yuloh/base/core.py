"""The names that programs take from Paddle's native module."""

from yuloh.core.dense_tensor import DenseTensor
from yuloh.framework.core import *  # noqa: F403
from yuloh.framework.core import VarDesc
from yuloh.program.passes import Graph, Node, Pass, PassBuilder, get_pass  # noqa: F401
from yuloh.program.scope import Scope
from yuloh.program.variable import Kind
from yuloh.program.vocabulary.protos import get_all_op_protos, infer_no_need_buffer_slots  # noqa: F401

LoDTensor, _Scope = DenseTensor, Scope
vars(VarDesc.VarType).update(Kind.__members__)
