"""Gathering, scattering, masks and subscripts."""

import numpy as np

import paddle
from records import FLOATS, Call, Record, booleans, distinct, integers, normal

ints = np.array
COMBINERS = {"assign": lambda items: items[-1], "add": sum, "mul": np.prod, "mean": np.mean, "amax": max, "amin": min}


def put_along_axis(x, index, values, axis, reduce="assign", include_self=True, broadcast=True):
    if broadcast:
        index = np.broadcast_to(index, (*x.shape[:axis], index.shape[axis], *x.shape[axis + 1 :]))
        values = np.broadcast_to(values, index.shape)
    written = {}
    for at in np.ndindex(index.shape):
        target = (*at[:axis], index[at] % x.shape[axis], *at[axis + 1 :])
        written.setdefault(target, [x[target]] if include_self else []).append(values[at])
    x = x.copy()
    for target, items in written.items():
        x[target] = COMBINERS[reduce](items)
    return x


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added(x, key, value):
    x = x.copy()
    np.add.at(x, key, value)
    return x


def scatter(x, index, updates, overwrite=True):
    updates = updates[: len(index)] if index.ndim else updates
    return assigned(x, index, updates) if overwrite else added(assigned(x, index, 0), index, updates)


def coordinates(index):
    return tuple(np.moveaxis(index, -1, 0))


def setitem(x, key, value):
    x = x + 0
    x[key] = value
    return x


def masked_select(x, mask):
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


def unique(x, *wanted, axis=None):
    values, *extras = np.unique(x, True, True, True, axis)
    return [values, *(extra.ravel() for extra, keep in zip(extras, wanted) if keep)]


RECORDS = [
    Record(
        paddle.shard_index,
        lambda *_: ints([[-1], [0], [2]]),
        [Call(ints([[3], [4], [6]]), 7, 2, 1)],
        [(Call(ints([[7]]), 7, 2, 1), ValueError, "index 7")],
        derivatives=0,
    ),
    Record(
        paddle.gather,
        lambda x, index, axis=0: x.take(index.reshape(index.shape[:1]), axis),
        [
            Call(normal(4, 3), ints([3, 0, -1])),
            Call(normal(2, 3), ints([[2], [0]], "int32"), 1),
            Call(normal(3, 2), ints(1)),
            Call(normal(3), integers(0, 3, 0)),
        ],
        [
            (Call(normal(3), ints([3])), IndexError, r"gather: index 3 .* size 3"),
            (Call(normal(3), normal(1)), TypeError, "integers"),
            (Call(normal(3), integers(0, 3, 2, 2)), ValueError, "vector"),
        ],
        (*FLOATS, "int64", "bool"),
    ),
    Record(
        paddle.index_select,
        np.take,
        [Call(normal(2, 4), ints([3, 3, -4]), -1)],
        [(Call(normal(3), ints([-4])), ValueError, r"index -4 is outside \[-3, 3\)")],
    ),
    Record(
        paddle.gather_nd,
        lambda x, index: x[coordinates(index)],
        [Call(normal(3, 4, 2), integers(-3, 3, 2, 5, 2)), Call(normal(3, 4), ints([1, 2]))],
        [
            (Call(normal(3, 4), ints([[0, 4]])), ValueError, "index 4"),
            (Call(normal(3), ints([[0, 0]])), ValueError, "too many"),
        ],
    ),
    Record(
        paddle.index_sample,
        lambda x, index: np.take_along_axis(x, index, 1),
        [Call(normal(3, 4), integers(0, 4, 3, 6))],
        [(Call(normal(1, 4), ints([[-1]])), ValueError, "index -1")],
    ),
    Record(
        paddle.take,
        np.take,
        [
            Call(normal(2, 3), ints([[5, -6]])),
            Call(normal(2, 3), ints([7, -8]), mode="wrap"),
            Call(normal(2, 3), ints([7, -8]), mode="clip"),
            Call(normal(0, 3), np.zeros(0, "int64"), mode="wrap"),
        ],
        [(Call(normal(2), ints([2])), ValueError, "index 2"), (Call(normal(2), ints([0]), "fold"), ValueError, "fold")],
    ),
    Record(
        paddle.take_along_axis,
        lambda x, index, axis, broadcast=True: np.take_along_axis(x if broadcast else x[: len(index)], index, axis),
        [
            Call(normal(3, 4), integers(-3, 3, 5, 4), 0),
            Call(normal(3, 4), ints([[1, 1]]), -1),
            Call(normal(3, 4), ints([[1], [3]]), 1, False),
        ],
        [
            (Call(normal(3, 4), ints([[4]]), 1), IndexError, "index 4"),
            (Call(normal(3, 4), ints([1]), 1), ValueError, "do not suit"),
        ],
    ),
    Record(
        paddle.put_along_axis,
        put_along_axis,
        [
            Call(normal(3, 4), ints([[1]]), 9.0, 1),
            Call(normal(3, 4), ints([[2], [-1]]), normal(3, 4), 1, broadcast=False),
            *(
                Call(distinct(2, 3), ints([[1, 1, 0]]), distinct(2, 3) + 1 / 16, 1, reduce, own)
                for reduce in COMBINERS
                for own in (True, False)
            ),
        ],
        [
            (Call(normal(3), ints([3]), 1.0, 0), IndexError, "index 3"),
            (Call(normal(3), ints([0]), 1.0, 0, "median"), ValueError, "median"),
        ],
    ),
    Record(
        paddle.scatter_add,
        lambda x, axis, index, src: put_along_axis(x, index, src, axis, "add", broadcast=False),
        [Call(normal(3, 4), 0, ints([[1, 2], [1, 0]]), normal(2, 3))],
    ),
    Record(
        paddle.scatter,
        scatter,
        [
            Call(normal(4, 2), ints([2, 0, 2]), normal(3, 2)),
            Call(normal(4, 2), ints([2, 0, 2]), normal(4, 2), False),
            Call(normal(3, 2), ints(1), normal(2)),
        ],
        [
            (Call(normal(2), ints([2]), normal(1)), IndexError, "index 2"),
            (Call(normal(2, 3), ints([0]), normal(1, 2)), ValueError, r"\[1, 2\]"),
        ],
    ),
    Record(
        paddle.scatter_nd_add,
        lambda x, index, updates: added(x, coordinates(index), updates),
        [Call(normal(2, 2, 3), integers(0, 2, 6, 2), normal(6, 3)), Call(normal(3), ints([1]), normal())],
        [(Call(normal(3), ints([[0]]), normal(2)), ValueError, r"shape \[1\]")],
    ),
    Record(
        paddle.scatter_nd,
        lambda index, updates, shape: added(np.zeros(shape), coordinates(index), updates),
        [Call(ints([[1], [1], [0]]), normal(3, 2), [3, 2])],
    ),
    Record(
        paddle.index_add,
        lambda x, index, axis, value, alpha=1: added(x, np.s_[:, index], value * alpha),
        [Call(normal(2, 3), ints([2, 2]), 1, normal(2, 2)), Call(normal(2, 3), ints([0]), -1, normal(2, 1), 0.5)],
        [(Call(normal(3), ints([3]), 0, normal(1)), ValueError, "index 3")],
    ),
    Record(
        paddle.index_fill,
        lambda x, index, axis, value: assigned(x, np.s_[:, index], value),
        [Call(normal(2, 3), ints([2, 0]), 1, 5.0)],
    ),
    Record(
        paddle.index_put,
        lambda x, key, value, accumulate=False: (added if accumulate else assigned)(x, key, value),
        [
            Call(normal(3, 4), (ints([0, 0]), ints([1, 1])), normal(2), True),
            Call(normal(3, 4), (ints([True, False, True]),), normal(4)),
        ],
    ),
    Record(
        paddle.where,
        np.where,
        [
            Call(booleans(2, 3), normal(3), normal(2, 1)),
            Call(booleans(3), 2.0, normal(3)),
            Call(booleans(), normal(), normal()),
        ],
        [
            (Call(normal(2), normal(2), normal(2)), ValueError, "boolean"),
            (Call(booleans(2), normal(2)), ValueError, "both"),
        ],
    ),
    Record(
        paddle.masked_fill,
        lambda x, mask, value: np.where(mask, value, x),
        [Call(normal(2, 3), booleans(3), -2.0), Call(normal(3), booleans(2, 3), normal())],
    ),
    Record(
        paddle.masked_select,
        masked_select,
        [Call(normal(3, 4), booleans(3, 4)), Call(normal(3), booleans(4, 1)), Call(normal(2), np.zeros(2, bool))],
    ),
    Record(
        paddle.masked_scatter,
        lambda x, mask, value: assigned(x, mask, value.ravel()[: mask.sum()]),
        [Call(normal(2, 3), booleans(2, 3), normal(3, 3)), Call(normal(2), np.zeros(2, bool), normal(0))],
        [(Call(normal(3), np.ones(3, bool), normal(2)), ValueError, "too few values: position 2")],
    ),
    Record(
        paddle.nonzero,
        lambda x, as_tuple=False: np.nonzero(x) if as_tuple else np.argwhere(x),
        [Call(normal(3, 4) * booleans(3, 4)), Call(booleans(2, 3), as_tuple=True), Call(np.zeros(3))],
        derivatives=0,
    ),
    Record(
        paddle.unique,
        unique,
        [
            Call(integers(0, 4, 3, 4) / 2, True, True, True),
            Call(integers(0, 2, 2, 9), True, False, True, axis=1),
            Call(normal(0), False, True),
            Call(normal()),
        ],
        derivatives=0,
    ),
    Record(
        paddle.unique_consecutive,
        lambda *_: [ints([2, 1, 2]), ints([0, 0, 1, 2, 2, 2]), ints([2, 1, 3])],
        [Call(ints([[2, 2, 1], [2, 2, 2]]), True, True)],
        derivatives=0,
    ),
    Record(
        paddle.repeat_interleave,
        np.repeat,
        [
            Call(normal(2, 3), 2),
            Call(normal(2, 3), 3, 0),
            Call(normal(2, 3), ints([2, 0, 1]), -1),
            Call(normal(2), ints(2)),
        ],
        [
            (Call(normal(2), ints([1, -1])), ValueError, "count -1"),
            (Call(normal(2), ints([1, 1, 1])), ValueError, "count each"),
            (Call(normal(2), 2, output_size=3), ValueError, "4, not 3"),
        ],
    ),
    Record(
        paddle.Tensor.__getitem__,
        np.ndarray.__getitem__,
        [
            Call(normal(3, 4, 5), key)
            for key in [
                -1,
                np.s_[1:, None, ..., ::-2],
                np.s_[0, 1, 2],
                np.s_[ints([[2], [2]]), 1:, [0, -1]],
                np.s_[:, booleans(4, 5)],
                np.s_[2:1],
            ]
        ],
        [
            (Call(normal(3), 3), IndexError, r"\(OutOfRange\) getitem: index 3 .* size 3"),
            (Call(normal(3), [0, -4]), IndexError, "index -4"),
            (Call(normal(3), (0, [0])), IndexError, "too many"),
            (Call(normal(3), booleans(2)), IndexError, r"mask of shape \[2\]"),
            (Call(normal(3), 1.0), ValueError, "1.0"),
            (Call(normal(3), normal(1)), ValueError, "float32"),
        ],
    ),
    Record(
        setitem,
        assigned,
        [
            Call(normal(3, 4), np.s_[1:, ::-2], normal(1, 2, 1)),
            Call(normal(3, 4), np.s_[-1, None], 2.0),
            Call(normal(3, 4), [2, 0, 2], normal(3, 4)),
            Call(normal(3, 4, 2), np.s_[[0, 2], 1:, [1, 1]], normal(3)),
            Call(normal(3, 4), booleans(3, 4), normal()),
            Call(normal(), ..., normal()),
        ],
        [
            (Call(normal(3), [3], 0.0), IndexError, "index 3"),
            (Call(normal(3), np.s_[:2], normal(3)), ValueError, r"\[3\] and \[2\]"),
        ],
    ),
]
