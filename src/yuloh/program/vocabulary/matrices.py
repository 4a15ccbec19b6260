"""Decompositions, solvers, tables and Fourier transforms."""

from __future__ import annotations

from yuloh.engine import Shape, Value
from yuloh.ops import fourier, framing
from yuloh.ops.array.matrices import fill_diagonal_tensor
from yuloh.ops.matrices import functions, rank, solving, spectra
from yuloh.program.vocabulary.entry import alike, defines, entry, unused

alike("cholesky inverse cholesky_solve triangular_solve qr lu lu_unpack svd svdvals eig eigvals eigh multiplex")
entry("fill_diagonal_tensor", "X Y -> Out", fill_diagonal_tensor, offset=0, dim1=0, dim2=1)
entry("solve", "X Y -> Out", solving.solve)
entry("eigvalsh", "X -> Eigenvalues Eigenvectors", spectra.eigvalsh, UPLO="L", is_test=unused(False))
entry("determinant", "Input -> Out", functions.det)
entry("slogdeterminant", "Input -> Out", functions.slogdet)
entry("matrix_power", "X -> Out", functions.matrix_power, n=int)
entry("multi_dot", "X* -> Out", functions.multi_dot)
entry("lstsq", "X Y -> Solution Residuals Rank SingularValues", rank.lstsq, rcond=0.0, driver="gels")
entry("frame", "X -> Out", framing.frame, frame_length=int, hop_length=int, axis=-1)
entry("overlap_add", "X -> Out", framing.overlap_add, hop_length=int, axis=-1)


@defines("matrix_rank", "X TolTensor? -> Out")
def _matrix_rank(
    x: Value, given: Value | None, *, tol: float = 0.0, hermitian: bool = False, use_default_tol: bool = True
) -> Value:
    return rank.matrix_rank(x, None if use_default_tol else tol if given is None else given, hermitian)


_TRANSFORM = {"axes": list[int], "normalization": str, "forward": bool}
entry("fft_c2c", "X -> Out", fourier.transform, **_TRANSFORM)


@defines("fft_r2c", "X -> Out", onesided=bool, **_TRANSFORM)
def _from_real(x: Value, axes: Shape, normalization: str, forward: bool, onesided: bool) -> Value:
    return (fourier.transform_from_real if onesided else fourier.transform)(x, axes, normalization, forward)


@defines("fft_c2r", "X -> Out", **_TRANSFORM)
def _to_real(x: Value, axes: Shape, normalization: str, forward: bool, *, last_dim_size: int = 0) -> Value:
    return fourier.transform_to_real(x, axes, normalization, forward, [*[None] * len(axes[1:]), last_dim_size or None])


@defines("stft", "X Window -> Out", n_fft=int, hop_length=int, normalized=bool, onesided=bool)
def _stft(x: Value, window: Value, n_fft: int, hop_length: int, normalized: bool, onesided: bool) -> Value:
    return framing.stft(x, n_fft, hop_length, None, window, False, normalized=normalized, onesided=onesided)
