"""Reductions, under the module name that Paddle keeps them in."""

from yuloh.distributed.collective import reduce
from yuloh.distributed.group import ReduceOp

__all__ = ["ReduceOp", "reduce"]


def _get_reduce_op(reduce_op: int, func_name: str = "") -> ReduceOp:
    """The form of a reduction that a process group takes."""
    return ReduceOp(reduce_op)
