"""Creation, shaping, joining and slicing."""

import numpy as np
import scipy.linalg

import paddle
from records import FLOATS, Call, Record, normal

ANY = (*FLOATS, "complex64", "int32", "bool")


def moving(function, reference, *samples, errors=(), **options):
    """A record for an operator that only moves elements. Its errors are ValueErrors."""
    errors = [(call, ValueError, pattern) for call, pattern in errors]
    return Record(function, reference, list(samples), errors, ANY, **options)


def constant(function, reference, *samples, errors=(), **options):
    """A record for an operator whose result does not depend on any tensor's elements."""
    errors = [(call, ValueError, pattern) for call, pattern in errors]
    return Record(function, reference, list(samples), errors, ("float32",), derivatives=0, **options)


def key(x, axes, *bounds):
    chosen = {axis % x.ndim: slice(*ends) for axis, *ends in zip(axes, *bounds)}
    return tuple(chosen.get(axis, slice(None)) for axis in range(x.ndim))


def assigned(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def split(x, sections, axis=0):
    if isinstance(sections, int):
        return np.split(x, sections, axis)
    sizes = [x.shape[axis] - sum(sections) - 1 if size == -1 else size for size in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def diag(x, offset=0, padding_value=0):
    if x.ndim == 2:
        return np.diag(x, offset)
    return np.where(np.diag(np.ones(len(x)), offset), np.diag(x, offset), x.dtype.type(padding_value))


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    return np.moveaxis(np.apply_along_axis(np.diag, -1, x, offset), (-2, -1), (dim1, dim2))


def unbind(x, axis=0):
    return list(np.moveaxis(x, axis, 0))


def as_strided(x, shape, stride):
    return np.lib.stride_tricks.as_strided(x, shape, np.multiply(stride, x.itemsize))


RECORDS = [
    constant(
        paddle.full,
        lambda shape, value, dtype="float32": np.full(shape, value, dtype),
        Call([2, 3], 7),
        Call([], 2.5, "int32"),
        Call([0, 2], 1),
        Call([2], 2**60 + 1, "int64"),
        errors=[(Call([2, -1], 0), r"\[2, -1\] has a negative"), (Call([2], normal(2)), "single number")],
    ),
    constant(paddle.zeros, lambda *shape: np.zeros(shape), Call(2, 3), Call(4)),
    constant(paddle.ones, np.ones, Call([2, 3]), Call([2], "bool")),
    constant(paddle.full_like, np.full_like, Call(normal(2, 3), 4), Call(normal(), 4.5, "int8")),
    constant(paddle.zeros_like, np.zeros_like, Call(normal(2, 3)), Call(normal(0), "int64")),
    constant(paddle.ones_like, np.ones_like, Call(normal(2, 3))),
    constant(
        paddle.arange,
        np.arange,
        Call(5),
        Call(7, -2, -3),
        Call(0.5, 2, 0.25),
        Call(3, 1),
        Call(2**60, 2**60 + 2),
        Call(3, dtype="int32"),
        errors=[(Call(0, 1, 0), r"\[0, 1, 0\]"), (Call(float("inf")), "no finite range")],
    ),
    constant(
        paddle.linspace, np.linspace, Call(-1, 2, 7), Call(3, 4, 1), Call(0, 1, 0), errors=[(Call(0, 1, -1), "-1")]
    ),
    constant(paddle.logspace, np.logspace, Call(0, 2, 5), Call(1, -1, 3, base=2)),
    constant(paddle.eye, np.eye, Call(3), Call(2, 4, dtype="int32"), Call(0), errors=[(Call(-1), "negative")]),
    constant(paddle.shape, lambda x: np.array(x.shape, "int64"), Call(normal(2, 0, 3)), Call(normal())),
    constant(paddle.rank, lambda x: np.int32(x.ndim), Call(normal(2, 3)), Call(normal())),
    constant(paddle.numel, np.size, Call(normal(2, 3)), Call(normal())),
    constant(paddle.is_empty, lambda x: x.size == 0, Call(normal(2, 0)), Call(normal())),
    constant(paddle.tril_indices, lambda *_: np.array([[1, 2, 2], [0, 0, 1]]), Call(3, 4, -1)),
    constant(paddle.triu_indices, lambda *_: np.array([[0, 0, 1], [1, 2, 2]]), Call(3, None, 1)),
    moving(paddle.assign, np.copy, Call(normal(2, 3)), Call(normal())),
    moving(
        paddle.meshgrid,
        lambda *vectors, indexing="ij": np.meshgrid(*vectors, indexing=indexing),
        Call(normal(2), normal(3)),
        Call(normal(2), normal(3), normal(), indexing="xy"),
        errors=[(Call(normal(2, 2)), "vectors"), (Call(normal(2), indexing="yx"), "yx")],
    ),
    moving(
        paddle.reshape,
        lambda x, shape: x.reshape([n or (x.shape[a] if x.size else 0) for a, n in enumerate(shape)]),
        Call(normal(2, 6), [0, -1, 2]),
        Call(normal(1), []),
        Call(normal(0, 3), [3, 0]),
        errors=[(Call(normal(2, 3), [4, -1]), r"reshape: shape \[2, 3\]"), (Call(normal(4), [-1, -1]), "reshaped")],
    ),
    moving(
        paddle.flatten,
        lambda x, start=0, stop=-1: x.reshape(*x.shape[:start], -1, *x.shape[stop:][1:]),
        Call(normal(2, 3, 2, 2), 1, 2),
        Call(normal(2, 3)),
        Call(normal()),
        errors=[(Call(normal(2, 3), 1, 0), "comes after")],
    ),
    moving(
        paddle.unflatten,
        lambda x, *_: x.reshape(len(x), 3, 2),
        Call(normal(2, 6), -1, [3, -1]),
        Call(normal(0, 6), 1, [-1, 2]),
    ),
    moving(
        paddle.squeeze,
        lambda x, axes=None: x.squeeze(axes and tuple(a for a in axes if x.shape[a] == 1)),
        Call(normal(1, 2, 1)),
        Call(normal(1, 2, 1), [1, -1]),
        Call(normal()),
        errors=[(Call(normal(1), 1), "axis 1")],
    ),
    moving(paddle.unsqueeze, np.expand_dims, Call(normal(2, 3), -1), Call(normal(3), [0, 2]), Call(normal(), 0)),
    moving(paddle.atleast_3d, np.atleast_3d, Call(normal(), normal(2), normal(2, 3)), Call(normal(1, 2, 1, 2))),
    moving(
        paddle.transpose,
        lambda x, *axes: x.transpose(*axes) if len(axes) == 1 else x.swapaxes(*axes),
        Call(normal(2, 3, 4), [2, 0, -2]),
        Call(normal(2, 3, 4), 0, -1),
        Call(normal(), []),
        errors=[(Call(normal(2, 3), [0, 0]), "permutation")],
    ),
    moving(paddle.permute, np.ndarray.transpose, Call(normal(2, 3, 4), 1, 2, 0)),
    moving(
        paddle.moveaxis,
        np.moveaxis,
        Call(normal(2, 3, 4), 0, -1),
        Call(normal(2, 3, 4), [0, 2], [1, 0]),
        errors=[(Call(normal(2, 3), [0, 1], 0), "differ in length")],
    ),
    moving(paddle.t, np.transpose, Call(normal(2, 3)), Call(normal(3)), errors=[(Call(normal(1, 1, 1)), "two axes")]),
    moving(paddle.matrix_transpose, np.matrix_transpose, Call(normal(2, 3, 4))),
    moving(
        paddle.expand,
        lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, np.abs(shape))),
        Call(normal(3, 1), [2, -1, 4]),
        Call(normal(), [2]),
        Call(normal(1), [0]),
        errors=[(Call(normal(3), [2]), "broadcast"), (Call(normal(3), [-1, 3]), "negative")],
    ),
    moving(paddle.expand_as, lambda x, y: np.broadcast_to(x, y.shape), Call(normal(3), np.ones((2, 3), "int8"))),
    moving(paddle.broadcast_tensors, lambda xs: np.broadcast_arrays(*xs), Call([normal(2, 1), normal(3), normal()])),
    moving(
        paddle.tile,
        np.tile,
        Call(normal(2, 3), [2]),
        Call(normal(2), [2, 1, 3]),
        Call(normal(), [2]),
        Call(normal(2), [0]),
        errors=[(Call(normal(2), [-1]), "negative")],
    ),
    moving(
        paddle.concat,
        np.concatenate,
        Call([normal(2, 3), normal(1, 3)]),
        Call([normal(2, 1), normal(2, 0), normal(2, 2)], -1),
        Call([normal(2)]),
        errors=[(Call([normal(2, 3), normal(2, 4)]), r"\[\[2, 3\], \[2, 4\]\]"), (Call([]), "at least one")],
    ),
    moving(
        paddle.stack,
        np.stack,
        Call([normal(2, 3), normal(2, 3)], -1),
        Call([normal(), normal()]),
        errors=[(Call([normal(2), normal(3)]), "differ")],
    ),
    *(
        moving(
            getattr(paddle, name), getattr(np, name), Call([normal(2), normal(2)]), Call([normal(2, 3), normal(2, 3)])
        )
        for name in ("hstack", "vstack", "dstack", "column_stack")
    ),
    moving(
        paddle.split,
        split,
        Call(normal(4, 3), 2),
        Call(normal(2, 6), [1, -1, 0, 2], -1),
        errors=[(Call(normal(5), 2), "2 equal parts"), (Call(normal(5), [1, 2]), "add up"), (Call(normal(), 1), "0-D")],
    ),
    moving(paddle.chunk, split, Call(normal(2, 6), 3, 1)),
    moving(paddle.tensor_split, np.array_split, Call(normal(7), 3), Call(normal(2, 5), [3, 1, 9], 1)),
    *(
        moving(getattr(paddle, name), getattr(np, name), Call(normal(2, 4, 2), 2))
        for name in ("hsplit", "vsplit", "dsplit")
    ),
    moving(paddle.unbind, unbind, Call(normal(2, 3), -1), Call(normal(2)), errors=[(Call(normal()), "0-D")]),
    moving(paddle.unstack, unbind, Call(normal(2, 3), 1), errors=[(Call(normal(2), num=3), "3 positions")]),
    moving(
        paddle.slice,
        lambda x, *bounds: x[key(x, *bounds)],
        Call(normal(4, 5), [0, -1], [1, -3], [99, -1]),
        Call(normal(3), [0], [2], [1]),
        errors=[(Call(normal(3), [0], [0, 1], [1]), "differ in length"), (Call(normal(3), [1], [0], [1]), "axis 1")],
    ),
    moving(
        paddle.strided_slice,
        lambda x, *bounds: x[key(x, *bounds)],
        Call(normal(4, 5), [0, 1], [0, -1], [4, -9], [2, -2]),
        errors=[(Call(normal(3), [0], [0], [1], [0]), "zero")],
    ),
    moving(
        paddle.slice_scatter,
        lambda x, value, *bounds: assigned(x, key(x, *bounds), value),
        Call(normal(3, 5), normal(3, 2), [1], [1], [5], [2]),
    ),
    moving(paddle.select_scatter, lambda x, v, *_: assigned(x, np.s_[:, -1], v), Call(normal(2, 3), normal(2), 1, -1)),
    moving(paddle.narrow, lambda x, *_: x[:, -3:-1], Call(normal(2, 4), 1, -3, 2)),
    moving(paddle.crop, lambda x, *_: x[1:3, 2:], Call(normal(4, 4), [2, -1], [1, 2])),
    moving(
        paddle.unfold,
        lambda x, *_: np.lib.stride_tricks.sliding_window_view(x, 3, 0)[::2],
        Call(normal(6, 2), 0, 3, 2),
        errors=[(Call(normal(2), 0, 3, 1), "does not fit")],
    ),
    moving(
        paddle.as_strided,
        as_strided,
        Call(normal(2, 4), [3, 2], [1, 3]),
        errors=[(Call(normal(4), [2], [4]), "position 4")],
    ),
    moving(paddle.flip, np.flip, Call(normal(2, 3), -1), Call(normal(2, 3, 0), [0, 2])),
    moving(paddle.rot90, np.rot90, Call(normal(2, 3)), Call(normal(2, 3, 4), -1, [2, 0]), Call(normal(2, 3), 2)),
    moving(
        paddle.roll,
        np.roll,
        Call(normal(2, 3), 2),
        Call(normal(3, 4), [-1, 5], [0, -1]),
        Call(normal(0), 1),
        Call(normal(), 1),
        errors=[(Call(normal(2, 3), [1], [0, 1]), "differ in length")],
    ),
    moving(paddle.tril, np.tril, Call(normal(3, 4)), Call(normal(2, 3, 3), -1), errors=[(Call(normal(3)), "two axes")]),
    moving(paddle.triu, np.triu, Call(normal(3, 4), 1), Call(normal(0, 2))),
    moving(
        paddle.diagonal, np.diagonal, Call(normal(3, 4), 2), Call(normal(3, 2, 4), -1, -1, 0), Call(normal(2, 2), 5)
    ),
    moving(paddle.diag, diag, Call(normal(3)), Call(normal(2), -2, 7), Call(normal(3, 4), 1)),
    moving(paddle.diagflat, np.diagflat, Call(normal(2, 2), 1)),
    moving(paddle.diag_embed, diag_embed, Call(normal(2, 3)), Call(normal(2, 3), 1, 2, 0)),
    moving(
        paddle.diagonal_scatter,
        lambda x, y, _: assigned(x, ([0, 1], [1, 2]), y),
        Call(normal(3, 3), normal(2), 1),
    ),
    moving(paddle.block_diag, lambda xs: scipy.linalg.block_diag(*xs), Call([normal(2, 3), normal(2), normal()])),
]
