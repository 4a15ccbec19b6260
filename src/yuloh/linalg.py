"""Linear algebra: products, norms, decompositions and solvers."""

from yuloh.ops.array import diagonal, matrix_transpose
from yuloh.ops.float8 import fp8_fp8_half_gemm_fused
from yuloh.ops.math.linear_algebra import cross, matmul, vecdot
from yuloh.ops.math.norms import matrix_norm, norm, vector_norm
from yuloh.ops.matrices.covariance import corrcoef, cov
from yuloh.ops.matrices.factoring import cholesky, householder_product, lu, lu_solve, lu_unpack, ormqr, qr
from yuloh.ops.matrices.functions import det, matrix_exp, matrix_power, multi_dot, slogdet
from yuloh.ops.matrices.rank import cond, lstsq, matrix_rank, pca_lowrank, pinv, svd_lowrank
from yuloh.ops.matrices.solving import cholesky_inverse, cholesky_solve, solve, triangular_solve
from yuloh.ops.matrices.solving import inverse as inv
from yuloh.ops.matrices.spectra import eig, eigh, eigvals, eigvalsh, svd, svdvals

__all__ = [
    "fp8_fp8_half_gemm_fused",
    "cross", "diagonal", "matmul", "matrix_transpose", "multi_dot", "vecdot", "matrix_norm", "norm", "vector_norm",
    "cholesky", "householder_product", "lu", "lu_unpack", "ormqr", "qr", "eig", "eigh", "eigvals", "eigvalsh",
    "svd", "svdvals", "svd_lowrank", "pca_lowrank", "cond", "matrix_rank", "corrcoef", "cov",
    "inv", "pinv", "solve", "lstsq", "lu_solve", "triangular_solve", "cholesky_inverse", "cholesky_solve",
    "det", "slogdet", "matrix_exp", "matrix_power",
]  # fmt: skip
