"""The functions that PyTorch keeps in a module of this name."""

from yuloh import atleast_1d, atleast_2d, atleast_3d, broadcast_shapes, einsum, meshgrid, norm, unique_consecutive
from yuloh.compat import split

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "einsum", "meshgrid", "norm", "split",
    "unique_consecutive",
]  # fmt: skip
