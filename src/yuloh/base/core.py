"""The names that programs take from Paddle's native module."""

from yuloh.base.reader import EOFException  # noqa: F401
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.sparse_holder import SparseHolder
from yuloh.framework.core import *  # noqa: F403
from yuloh.framework.core import VarDesc
from yuloh.program.passes import Graph, Node, Pass, PassBuilder, get_pass  # noqa: F401
from yuloh.program.scope import Scope
from yuloh.program.variable import Kind
from yuloh.program.vocabulary.protos import get_all_op_protos, infer_no_need_buffer_slots  # noqa: F401

LoDTensor, SelectedRows, _Scope = DenseTensor, SparseHolder, Scope
vars(VarDesc.VarType).update(Kind.__members__)
