"""Segments, messages, and the operators that sparse tensors and distributions are made from."""

import numpy as np
from scipy import special, stats

from paddle import geometric
from records import COMPLEX, FLOATS, Call, Fixed, Record, distinct, integers, normal, uniform
from yuloh.ops import densities
from yuloh.ops.sparse import neighbors, positions, products, segments, windows

REDUCE = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
COMBINE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
SRC, DST, SORTED, NONE = (
    np.array([0, 1, 2, 0, 3]),
    np.array([1, 2, 1, 0, 1]),
    np.array([0, 0, 2, 2, 3]),
    np.zeros(0, int),
)


def reduced(rows, ids, count, reduce_op="sum"):
    result = np.zeros((count, *rows.shape[1:]), rows.dtype)
    for id in set(ids):
        result[id] = REDUCE[reduce_op](rows[ids == id], 0)
    return result


def messages(left, right, message_op):
    found = [COMBINE[message_op](np.atleast_1d(a), np.atleast_1d(b)) for a, b in zip(left, right)]
    return np.array(found)


def segment(reduce_op):
    return Record(
        getattr(geometric, f"segment_{reduce_op}"),
        lambda data, ids: reduced(data, ids, ids.max(initial=-1) + 1, reduce_op),
        [Call(distinct(5, 3), SORTED), Call(distinct(5), SORTED.astype("int32")), Call(normal(0, 2), NONE)],
        [
            (Call(normal(5), DST), ValueError, "must be sorted"),
            (Call(normal(5), SORTED - 1), ValueError, "-1 is outside"),
            (Call(normal(4), SORTED), ValueError, "an id for each row"),
        ],
    )


def matrix(rows, cols, values, shape):
    dense = np.zeros(shape, values.dtype)
    np.add.at(dense, (rows, cols), values)
    return dense


def columns_grouped(keys, ascending=True):
    columns = list(map(tuple, keys.T))
    groups = sorted(set(columns), key=None if ascending else columns.index)
    return [np.array(list(map(a.index, b)), "int64") for a, b in ((columns, groups), (groups, columns))]


def links(sites, windows, extents, submanifold):
    ((size, stride, dilation, before, _),) = windows
    found = [
        (index * size + tap, (batch, out))
        for index, (batch, at) in enumerate(sites.T)
        for tap in range(size)
        for out in range(extents[0])
        if out * stride - before + tap * dilation == at
    ]
    ends = list(map(tuple, sites.T)) if submanifold else sorted({end for _, end in found})
    return [np.array(ends).T, *np.array([(slot, ends.index(end)) for slot, end in found if end in ends]).T]


SITES = np.array([[1, 0, 0, 0], [2, 4, 0, 3]])

RECORDS = [
    *map(segment, REDUCE),
    Record(
        geometric.send_u_recv,
        lambda x, src, dst, reduce_op="sum", out_size=0: reduced(x[src], dst, out_size or len(x), reduce_op),
        [
            Call(normal(4, 3), SRC, DST),
            Call(normal(4, 2, 2), SRC, DST, "mean", out_size=6),
            Call(distinct(4), SRC.astype("int32"), DST.astype("int32"), "max", 3),
            Call(distinct(4, 2), SRC, DST, "min"),
            Call(normal(4, 2), NONE, NONE),
        ],
        [
            (Call(normal(3, 2), SRC, DST), ValueError, "node 3 is outside"),
            (Call(normal(4, 2), SRC, DST, out_size=2), ValueError, "2 is outside"),
            (Call(normal(4, 2), SRC, DST[:2]), ValueError, "of one length"),
            (Call(normal(4, 2), SRC, DST, "prod"), ValueError, "sum, mean, max or min"),
        ],
    ),
    Record(
        geometric.send_ue_recv,
        lambda x, y, src, dst, message_op="add", reduce_op="sum": reduced(
            messages(x[src], y, message_op), dst, len(x), reduce_op
        ),
        [
            Call(normal(4, 2, 3), normal(5, 3), SRC, DST),
            Call(normal(4, 3), normal(5), SRC, DST, "mul", "mean"),
            Call(normal(4), uniform(1, 2, 5), SRC, DST, "div"),
            Call(distinct(4, 1), 8 * distinct(5, 2), SRC, DST, "sub", "max"),
        ],
        [(Call(normal(4, 2), normal(4, 2), SRC, DST), ValueError, "there are 5 edges")],
    ),
    Record(
        geometric.send_uv,
        lambda x, y, src, dst, message_op="add": messages(x[src], y[dst], message_op),
        [Call(normal(4, 3), normal(4, 1), SRC, DST), Call(normal(4), normal(4), SRC, DST, "mul")],
        [(Call(normal(4), normal(4), SRC, DST, "pow"), ValueError, "message_op")],
    ),
    Record(
        segments.segment_softmax,
        lambda rows, ids: np.exp(rows) / reduced(np.exp(rows), ids, len(rows))[ids],
        [Call(normal(5), DST), Call(normal(5, 2), SRC)],
    ),
    Record(
        products.sparse_product,
        lambda rows, cols, values, dense, height: matrix(rows, cols, values, (height, len(dense))) @ dense,
        [
            Call(DST, SRC, normal(5), normal(4, 3), 6),
            Call(DST, DST, normal(5), normal(3, 1), 3),
            Call(NONE, NONE, normal(0), normal(2, 2), 1),
        ],
        [(Call(DST, SRC, normal(5), normal(3, 3), 6), ValueError, "3 is outside")],
        dtypes=FLOATS + COMPLEX + ("int64",),
    ),
    Record(
        products.sampled_product,
        lambda rows, cols, left, right: (left @ right.T)[rows, cols],
        [Call(DST, SRC, normal(3, 2), normal(4, 2)), Call(NONE, NONE, normal(3, 2), normal(4, 2))],
        [(Call(DST, SRC, normal(3, 2), normal(4, 3)), ValueError, "of one width")],
        dtypes=FLOATS + COMPLEX,
    ),
    Record(
        positions.group_columns,
        columns_grouped,
        [
            Call(integers(-1, 2, 2, 12)),
            Call(integers(0, 3, 2, 12, dtype="int32"), False),
            Call(integers(0, 2, 3, 12) << 40),
            Call(integers(0, 2, 2, 0)),
        ],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        positions.equal_pairs,
        lambda left, right: list(np.nonzero(left[:, None] == right)),
        [Call(SRC, DST), Call(SRC, NONE)],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        positions.checked_coordinates,
        lambda indices, shape: indices,
        [Call(SITES, (2, 5))],
        [(Call(SITES, (2, 4)), ValueError, "on axis 1, index 4 is outside")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        positions.csr_coordinates,
        lambda crows, cols, height: np.array([[0, 0, 1, 1, 1], [1, 1, 0, 0, 1], cols]),
        [Call(np.array([0, 0, 2, 0, 2, 3]), SRC, 2)],
        [(Call(np.array([0, 6, 5]), SRC, 2), ValueError, "must rise")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        windows.window_links,
        links,
        [Call(SITES, [(3, 2, 1, 1, 1)], [3], False), Call(SITES, [(3, 1, 1, 1, 1)], [5], True)],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        neighbors.sample_edges,
        lambda *_: [np.array([2, 3, 4, 0, 1]), np.array([3, 0, 2], "int32")],
        [Call(7, SRC, np.array([0, 2, 2, 5]), np.array([2, 1, 0]), None, limit) for limit in (-1, 3)],
        [(Call(7, SRC, np.array([0, 9]), np.array([0]), None, 1), ValueError, "colptr 9 is outside")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        densities.weighted_log,
        lambda weight, x, of_complement=False: special.xlogy(weight, 1 - x if of_complement else x),
        [
            Call(normal(2, 3), uniform(0.1, 0.9, 3)),
            Call(normal(), uniform(0.1, 0.9, 3), True),
            Call(Fixed([0, 0]), Fixed([0, 1])),
            Call(Fixed([0, 0]), Fixed([0, 1]), True),
        ],
    ),
    Record(
        densities.normal_log_density,
        stats.norm.logpdf,
        [Call(normal(2, 3), normal(3), uniform(0.5, 2, 2, 1)), Call(normal(), normal(), uniform(0.5, 2))],
    ),
    Record(
        densities.reparameterized_gamma,
        lambda concentration, variate: variate,
        [Call(uniform(1, 2, 3), uniform(1, 2, 3))],
        derivatives=0,  # the gradient is that of the quantile, which the tests of distributions check
    ),
    Record(
        densities.multinomial_counts,
        lambda seed, probs, total, shape: np.broadcast_to(total * probs, shape),
        [Call(7, Fixed([[0, 1, 0], [1, 0, 0]]), 4, (3, 2, 3))],
        derivatives=0,
    ),
]
