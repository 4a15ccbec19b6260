"""Products, contractions and norms."""

import numpy as np
import scipy.spatial.distance as distance

import paddle
from records import COMPLEX, FLOATS, Call, Record, distinct, normal


def matmul(x, y, transpose_x=False, transpose_y=False):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def product(name, reference, shapes, *more, bad=None, **options):
    """`shapes` lists the operands' shapes for each sample, and `bad` gives some that must be refused."""
    samples = [Call(*(normal(*shape) for shape in operands)) for operands in shapes]
    errors = [(Call(*(normal(*shape) for shape in bad)), ValueError, rf"{name}: .*\[")] if bad else []
    return Record(getattr(paddle, name), reference, [*samples, *more], errors, **options)


def addmm(input, x, y, beta=1.0, alpha=1.0):
    return beta * input + alpha * (x @ y)


def tensordot(x, y, axes=2):
    return np.tensordot(x, y, (axes, axes) if isinstance(axes, list) and isinstance(axes[0], int) else axes)


def vector_norm(x, p=2, axis=None, keepdim=False):
    return np.linalg.vector_norm(x, ord=p, axis=axis, keepdims=keepdim)


def matrix_norm(x, p="fro", axis=(-2, -1), keepdim=False):
    return np.linalg.norm(x, p, axis, keepdim)


def norm(x, p=None, axis=None, keepdim=False):
    if isinstance(axis, tuple):
        return matrix_norm(x, p, axis, keepdim)
    return vector_norm(x, 2 if p in (None, "fro") else p, axis, keepdim)


def renorm(x, p, axis, max_norm):
    slices = [part * min(1, max_norm / vector_norm(part, p)) for part in np.moveaxis(x, axis, 0)]
    return np.stack(slices, axis)


def real_part(dtype):
    return "float64" if dtype == "complex128" else dtype


RECORDS = [
    Record(
        paddle.matmul,
        matmul,
        [
            Call(normal(3, 4), normal(4, 5)),
            Call(normal(4), normal(4)),
            Call(normal(2, 3, 4), normal(4)),
            Call(normal(4), normal(2, 4, 3)),
            Call(normal(2, 3, 4), normal(5, 4), transpose_y=True),
            Call(normal(2, 1, 4, 3), normal(3, 4, 2), transpose_x=True),
            Call(normal(3, 0), normal(0, 2)),
        ],
        errors=[(Call(normal(3, 4), normal(5, 6)), ValueError, r"\(InvalidArgument\) matmul: .*\[3, 4\] and \[5, 6\]")],
        dtypes=(*FLOATS, *COMPLEX, "int64"),
    ),
    product("mm", np.matmul, [[(2, 3), (3, 2)]]),
    product("bmm", np.matmul, [[(2, 3, 4), (2, 4, 1)]], bad=[(1, 3, 4), (2, 4, 1)]),
    product("mv", np.matmul, [[(2, 3), (3,)]], bad=[(2, 3), (3, 1)]),
    product(
        "dot",
        lambda x, y: (x * y).sum(-1),
        [[(3,), (3,)], [(2, 3), (2, 3)], [(0,), (0,)]],
        bad=[(3,), (1,)],
        dtypes=(*FLOATS, *COMPLEX, "int64"),
    ),
    product(
        "vecdot", np.vecdot, [[(2, 3), (3,)]], Call(normal(3, 2), normal(3, 2), axis=0), dtypes=(*FLOATS, *COMPLEX)
    ),
    Record(
        paddle.vecdot,
        lambda x, y: np.vecdot(x, y, dtype="int64"),
        [Call(np.full(4, 2**15, "int32"), np.full(4, 2**15, "int32"))],
        derivatives=0,
        name="integer_vecdot",
    ),
    product("inner", np.inner, [[(2, 3), (2, 4, 3)], [(3,), (3,)], [(), (2,)]], bad=[(2, 3), (3, 2)]),
    product("outer", np.outer, [[(2, 2), (3,)], [(), (0,)]]),
    product(
        "addmm",
        addmm,
        [[(4,), (2, 3), (3, 4)]],
        Call(normal(2, 1), normal(2, 3), normal(3, 2), 0.5, 2),
        bad=[(3, 2, 2), (2, 3), (3, 2)],
    ),
    product(
        "baddbmm",
        addmm,
        [[(1, 4), (2, 2, 3), (2, 3, 4)], [(2, 2, 4), (2, 2, 3), (2, 3, 4)]],
        bad=[(2,), (2, 3), (3, 2)],
    ),
    product("kron", np.kron, [[(2, 3), (2, 1, 2)], [(), (2,)]]),
    product("cross", np.cross, [[(2, 3), (3,)]], Call(normal(3, 3), normal(3, 3), axis=0), bad=[(2,), (2,)]),
    product("trace", np.trace, [[(2, 3)]], Call(normal(3, 2, 4), -1, 2, 0), Call(normal(2, 2), 5), bad=[(3,)]),
    Record(
        paddle.einsum,
        np.einsum,
        [
            Call("bqhd, bkhd -> bhqk", normal(2, 3, 2, 4), normal(2, 5, 2, 4)),
            Call("...ij,...jA", normal(2, 1, 2, 3), normal(4, 3, 2)),
            Call("iji->ji", normal(3, 2, 3)),
            Call("ij,kl,jk,m->li", normal(2, 3), normal(4, 2), normal(3, 4), normal(2)),
            Call("ij,ij,ij->i", normal(2, 3), normal(2, 1), normal(1, 3)),
            Call("i,j,", normal(2), normal(3), normal()),
            Call("ij,jk", normal(2, 0), normal(0, 3)),
        ],
        errors=[
            (Call("ij,jk", normal(2, 3), normal(4, 2)), ValueError, "'j' has sizes 3 and 4"),
            (Call("ii", normal(1, 3)), ValueError, "'i' has sizes 1 and 3"),
            (Call("ij,jk", normal(2, 3)), ValueError, "2 operands, got 1"),
            (Call("i", normal(2, 3)), ValueError, "rank 2"),
            (Call("i->j", normal(2)), ValueError, "must name axes"),
            (Call("i.", normal(2)), ValueError, "letters"),
        ],
        dtypes=(*FLOATS, "complex128", "int64"),
    ),
    product(
        "tensordot",
        tensordot,
        [[(2, 3, 4), (3, 4, 2)]],
        Call(normal(2), normal(3), 0),
        Call(normal(2, 3), normal(2, 4), [0]),
        Call(normal(2, 3, 4), normal(4, 5, 2), [[0, -1], [2, 0]]),
        bad=[(2, 3), (3, 2)],
    ),
    Record(
        paddle.linalg.vector_norm,
        vector_norm,
        [
            Call(normal(2, 3)),
            *(Call(distinct(2, 3) + 0.01, p, -1, True) for p in (0, 1, 3, 0.5, -1.5, np.inf, -np.inf)),
        ],
        errors=[(Call(normal(3), "fro"), ValueError, "'fro'")],
        dtypes=(*FLOATS, "complex128"),
        result_dtypes=real_part,
    ),
    Record(
        paddle.linalg.matrix_norm,
        matrix_norm,
        [Call(normal(2, 3, 2)), *(Call(normal(3, 2, 4), p, (2, 0), True) for p in ("nuc", 1, -1, 2, -2, np.inf))],
        errors=[
            (Call(normal(3)), ValueError, "two axes"),
            (Call(normal(2, 2), 3), ValueError, "got 3"),
            (Call(np.full((2, 2), np.inf), 2), ValueError, "infinite"),
        ],
        dtypes=(*FLOATS, "complex128"),
        result_dtypes=real_part,
    ),
    Record(
        paddle.norm,
        norm,
        [
            Call(normal(2, 3, 2)),
            Call(normal(2, 3), 1),
            Call(normal(2, 3), "fro", 0, True),
            Call(normal(2, 3), 1, (0, 1)),
        ],
    ),
    product(
        "dist",
        lambda x, y, p=2: vector_norm(x - y, p),
        [[(2, 3), (3,)]],
        Call(normal(3), normal(3), 1),
        bad=[(2,), (3,)],
    ),
    product(
        "cdist",
        lambda x, y, p=2, compute_mode=None: distance.cdist(x, y, "minkowski", p=p),
        [[(2, 3), (4, 3)]],
        Call(normal(2, 3), normal(4, 3), 1),
        Call(normal(2, 3), normal(4, 3), compute_mode="use_mm_for_euclid_dist"),
        bad=[(2, 3), (2, 1)],
    ),
    product("pdist", lambda x, p=2: distance.pdist(x, "minkowski", p=p), [[(4, 3)]], Call(normal(3, 2), 1), bad=[(3,)]),
    Record(
        paddle.renorm,
        renorm,
        [Call(normal(2, 3, 2) * [[0.1], [1], [3]], 2, 1, 1.0), Call(normal(2, 3), 1, -1, 0.5)],
        errors=[(Call(normal(2, 2), 0, 0, 1.0), ValueError, "got 0")],
    ),
]
