"""The names that programs take from Paddle's native module."""

from typing import Any

from yuloh.amp.policy import is_bfloat16_supported, is_float16_supported  # noqa: F401
from yuloh.base import DenseTensorArray, LoDTensorArray  # noqa: F401
from yuloh.base.reader import EOFException  # noqa: F401
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.sparse_holder import SparseHolder
from yuloh.framework.core import *  # noqa: F403
from yuloh.framework.core import VarDesc
from yuloh.framework.flags import get_flags, set_flags
from yuloh.program.passes import Graph, Node, Pass, PassBuilder, get_pass  # noqa: F401
from yuloh.program.scope import Scope
from yuloh.program.variable import Kind
from yuloh.program.vocabulary.protos import get_all_op_protos, infer_no_need_buffer_slots  # noqa: F401

LoDTensor, SelectedRows, _Scope = DenseTensor, SparseHolder, Scope
vars(VarDesc.VarType).update(Kind.__members__)


class _Flags:
    def __getitem__(self, name: str) -> Any:
        return get_flags(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        set_flags({name: value})


def globals() -> _Flags:
    """The flags, to be read and set by subscript."""
    return _Flags()
