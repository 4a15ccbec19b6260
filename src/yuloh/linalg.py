"""Linear algebra: products and norms."""

from yuloh.ops.array import diagonal, matrix_transpose
from yuloh.ops.math.linear_algebra import cross, matmul, vecdot
from yuloh.ops.math.norms import matrix_norm, norm, vector_norm

__all__ = ["cross", "diagonal", "matmul", "matrix_norm", "matrix_transpose", "norm", "vecdot", "vector_norm"]
