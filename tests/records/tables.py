"""Tables made from vectors, histograms, and pooling by fractions."""

import itertools

import numpy as np

import paddle
import paddle.nn.functional as F
from records import Call, Record, distinct, normal, uniform


def combinations(x, r=2, with_replacement=False):
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r))).reshape(-1, r)


def histogramdd(x, bins, ranges=None, density=False, weights=None):
    return np.histogramdd(x, bins, ranges and np.reshape(ranges, (-1, 2)), density, weights)


# The first and the last position of each window that Paddle 3.3.1 uses, by extent, windows, kernel and random_u.
WINDOWS = {
    (10, 4, None, 0.3): [(0, 1), (2, 4), (5, 6), (7, 9)],
    (7, 5, None, 0.3): [(0, 0), (1, 2), (3, 3), (4, 5), (6, 6)],
    (10, 4, 3, 0.8): [(0, 2), (3, 5), (5, 7), (7, 9)],
}


def fractional_max_pool(x, output_size, kernel_size=None, random_u=None, return_mask=False):
    windows = [WINDOWS[extent, bins, kernel_size, random_u] for extent, bins in zip(x.shape[2:], output_size)]
    places, flat = np.arange(x[0, 0].size).reshape(x.shape[2:]), x.reshape(*x.shape[:2], -1)
    members = [places[tuple(slice(a, b + 1) for a, b in cell)].ravel() for cell in itertools.product(*windows)]
    mask = np.stack([among[flat[..., among].argmax(-1)] for among in members], -1)
    best, mask = (part.reshape(*x.shape[:2], *output_size) for part in (np.take_along_axis(flat, mask, -1), mask))
    return (best, mask.astype("int32")) if return_mask else best


WIDE = ("float64", "float32")

RECORDS = [
    Record(
        paddle.cartesian_prod,
        lambda x: np.array(list(itertools.product(*x))) if len(x) > 1 else x[0],
        [Call([normal(2), normal(3), normal(2)]), Call([normal(3)])],
        errors=[(Call([normal(2, 2)]), ValueError, "one axis")],
    ),
    Record(
        paddle.combinations,
        combinations,
        [Call(normal(4)), Call(normal(2), 3, True), Call(normal(2), 3)],
        errors=[(Call(normal(2), -1), ValueError, "negative")],
    ),
    Record(
        paddle.vander,
        np.vander,
        [Call(np.array([0.0, -1.5, 2])), Call(normal(2), 4, True)],
        errors=[(Call(normal(2), -1), ValueError, "negative")],
    ),
    Record(
        paddle.multiplex,
        lambda inputs, index: np.choose(index, inputs),
        [Call([normal(3, 2), normal(3, 2)], np.array([[1], [0], [1]], "int32"))],
        errors=[(Call([normal(1, 2)], np.array([[1]])), ValueError, "index 1")],
    ),
    Record(
        paddle.histogram_bin_edges,
        lambda x, bins, *limits: np.histogram_bin_edges(x, bins, limits or None).astype("float32"),
        [Call(normal(2, 3), 4), Call(np.ones(2), 2), Call(normal(3), 3, -1, 2)],
        errors=[(Call(normal(2), 2, 1, 0), ValueError, "backward")],
        derivatives=0,
    ),
    Record(
        paddle.histogramdd,
        histogramdd,
        [
            Call(normal(9, 2), 3),
            Call(normal(9, 2), [2, 3], [-1, 1, -2, 1], True, uniform(1, 2, 9)),
            Call(normal(9, 1), [np.array([-1, -0.2, 0.1, 2])]),
        ],
        errors=[(Call(normal(3, 2), [2]), ValueError, "2 coordinates")],
        dtypes=WIDE,
        derivatives=0,
    ),
    Record(
        F.fractional_max_pool2d,
        fractional_max_pool,
        [Call(distinct(2, 2, 10, 7), (4, 5), None, 0.3, True), Call(distinct(2, 1, 10, 10), (4, 4), 3, 0.8)],
        errors=[
            (Call(normal(1, 1, 2, 2), 3), ValueError, "no room"),
            (Call(normal(1, 1, 2, 2), 1, 1, 2), ValueError, "got 2"),
        ],
        dtypes=WIDE,
    ),
    Record(
        F.fractional_max_pool3d,
        fractional_max_pool,
        [Call(distinct(2, 1, 7, 10, 7), (5, 4, 5), None, 0.3, True)],
        dtypes=WIDE,
    ),
]
