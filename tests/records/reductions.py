"""Reductions, running totals, sorting and statistics."""

import numpy as np
import scipy.integrate
import scipy.special
import scipy.stats

import paddle
from records import COMPLEX, FLOATS, Call, Fixed, Record, distinct, integers, normal

REAL = (*FLOATS, "int64")
GAPS = Fixed([[1, np.nan, 3, 2], [4, 0, 5, 7], [np.nan] * 3 + [6]])
TIES = Fixed([[2, 1, 2, 0, 1], [3, 3, 3, 4, 4]])
BAD_AXIS = (Call(normal(2, 3), axis=2), ValueError, r"axis 2 is outside \[-2, 2\)")
NOTHING = (Call(normal(0, 3), axis=0), ValueError, r"\[0, 3\] hold no elements")


def over_axes(function):
    def reference(x, axis=None, keepdim=False, **options):
        return function(x, axis=(tuple(axis) or None) if isinstance(axis, list) else axis, keepdims=keepdim, **options)

    return reference


def reduction(name, function, *more, errors=(), **options):
    samples = [Call(distinct(2, 3), []), Call(distinct(2, 3, 2), [0, -1], keepdim=True), Call(distinct(2, 3), 1), *more]
    return Record(getattr(paddle, name), over_axes(function), samples, [BAD_AXIS, *errors], **options)


def running(name, reference, *more, **options):
    samples = [Call(distinct(2, 3)), Call(distinct(3, 2), 0), Call(distinct(2, 0), -1), *more]
    return Record(getattr(paddle, name), reference, samples, [(Call(normal(2), 1), IndexError, "axis 1")], **options)


def variance(x, unbiased=True, correction=1, **options):
    return np.var(x, ddof=correction * unbiased, **options)


def records_by(pick):
    def along(row):
        return np.array([i - pick(row[i::-1]) for i in range(len(row))], "int64")

    def reference(x, axis=None, dtype="int64"):
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        positions = np.apply_along_axis(along, axis, x)
        return np.take_along_axis(x, positions, axis), positions.astype(dtype)

    return reference


def logcumsumexp(x, axis=None):
    return np.log(np.cumsum(np.exp(x.astype(np.longdouble)), axis)).astype("float64")


def argsort(x, axis=-1, descending=False):
    return np.argsort(-x if descending else x, axis, stable=True) if x.ndim else np.array(0)


def sort(x, axis=-1, descending=False):
    return np.flip(np.sort(x, axis), axis if descending else ()) if x.ndim else x


def ranked(x, ranks, axis, descending=False):
    positions = np.take(argsort(x, axis, descending), ranks, axis)
    return np.take_along_axis(x, positions, axis), positions


def kthvalue(x, k, axis=-1, keepdim=False):
    return [part if keepdim else part.squeeze(axis) for part in ranked(x, [k - 1], axis)]


def searchsorted(rows, values, out_int32=False, right=False, side=None, sorter=None):
    before = np.less_equal if right or side == "right" else np.less
    return before(rows[..., None, :], values[..., None]).sum(-1).astype("int32" if out_int32 else "int64")


def median(x, axis, keepdims, mode="avg", function=np.median):
    if not x.size:
        return x.sum(axis, keepdims=keepdims) * np.nan
    return (
        kthvalue(x, (x.shape[axis] + 1) // 2, axis, keepdims) if mode == "min" else function(x, axis, keepdims=keepdims)
    )


def quantiles(function):
    return lambda x, q, axis=None, keepdim=False, interpolation="linear": over_axes(function)(
        x, axis, keepdim, q=q, method=interpolation
    )


def mode(x, axis=-1, keepdim=False):
    found = scipy.stats.mode(x, axis, keepdims=True).mode
    last = x.shape[axis] - 1 - np.flip(x == found, axis).argmax(axis, keepdims=True)
    return [part if keepdim else part.squeeze(axis) for part in (found, last)]


def histogram(x, bins, min=0, max=0, weight=None, density=False):
    counts = np.histogram(x, bins, None if min == max else (min, max), density, weight)[0]
    return counts.astype("float32" if density or weight is not None else "int64")


def integral(function):
    return lambda y, x=None, dx=1.0, axis=-1: function(y, x, dx, axis)


SAMPLED = [
    Call(normal(2, 4)),
    Call(normal(3, 2), normal(3), axis=0),
    Call(normal(2, 3), normal(2, 3)),
    Call(normal(3), dx=0.5),
]
SAMPLING_ERRORS = [
    (Call(normal(3), normal(3), 1.0), ValueError, "not both"),
    (Call(normal(3), normal(2)), ValueError, "match"),
]
ORDERS = [Call(distinct(2, 4)), Call(distinct(4, 2), 0, True), Call(TIES, -1, True), Call(normal()), Call(normal(2, 0))]
SHARES = [
    Call(distinct(2, 4), 0.3),
    Call(distinct(2, 3, 2), [0, 0.45, 1], [0, 2], True),
    *(Call(GAPS, 0.4, 1, interpolation=way) for way in ("linear", "lower", "higher", "midpoint", "nearest")),
]

RECORDS = [
    reduction("sum", np.sum, Call(normal()), Call(normal(0, 2), 0), dtypes=(*FLOATS, *COMPLEX, "int32")),
    reduction("mean", np.mean, Call(normal()), Call(normal(0, 2), 1), dtypes=(*FLOATS, *COMPLEX)),
    Record(
        paddle.mean,
        lambda x, dtype: np.int32(x.astype(dtype).mean()),
        [Call(Fixed([1.5, 4.5]), dtype="int32")],
        derivatives=0,
        name="mean_in_integers",
    ),
    reduction("nansum", np.nansum, Call(GAPS, 1)),
    reduction("nanmean", np.nanmean, Call(GAPS, 1)),
    reduction("prod", np.prod, Call(np.array([[0.0, 2, 3], [0, 0, 1]]), 1), dtypes=REAL),
    reduction("max", np.max, Call(GAPS, 1), Call(normal()), errors=[NOTHING]),
    reduction("min", np.min, Call(TIES, 1), Call(normal(0, 2), 1), errors=[NOTHING], dtypes=REAL),
    *(
        reduction(name, getattr(np, name), Call(np.tril(TIES, -1), 1), Call(TIES, 1), Call(normal(0)), derivatives=0)
        for name in ("all", "any", "count_nonzero")
    ),
    reduction("logsumexp", scipy.special.logsumexp, Call(normal(3) + 200)),
    reduction(
        "var",
        variance,
        Call(normal(4), unbiased=False),
        Call(normal(4), correction=2),
        errors=[(Call(normal(4), unbiased=True, correction=2), ValueError, "not both")],
    ),
    reduction("std", lambda x, **options: np.sqrt(variance(x, **options)), Call(normal(4), unbiased=False)),
    Record(
        paddle.reduce_as,
        lambda x, target: x.sum((0, 2))[:, None],
        [Call(normal(2, 3, 4), Fixed(np.ones((3, 1))))],
        errors=[(Call(normal(1), normal(3)), ValueError, "not a broadcast")],
    ),
    running("cumsum", np.cumsum, Call(normal()), dtypes=(*FLOATS, *COMPLEX, "int32")),
    running("cumprod", np.cumprod, Call(np.array([2.0, 0, 3, -1])), dtypes=(*REAL, *COMPLEX)),
    running("logcumsumexp", logcumsumexp, Call(np.array([-90.0, -89, 90, 0]))),
    running("cummax", records_by(np.argmax), Call(TIES, 1, "int32"), Call(GAPS, 1)),
    running("cummin", records_by(np.argmin), Call(TIES, 1, "int32"), dtypes=REAL),
    Record(
        paddle.diff,
        np.diff,
        [Call(normal(2, 4)), Call(normal(3, 2), 2, 0, normal(1, 2), normal(2, 2)), Call(normal(2), 3)],
        errors=[(Call(normal(3), -1), ValueError, "got -1"), (Call(normal()), ValueError, r"\[\]")],
    ),
    Record(paddle.trapezoid, integral(scipy.integrate.trapezoid), SAMPLED, SAMPLING_ERRORS),
    Record(paddle.cumulative_trapezoid, integral(scipy.integrate.cumulative_trapezoid), SAMPLED, SAMPLING_ERRORS),
    *(
        Record(
            getattr(paddle, name),
            lambda x, axis=None, keepdim=False, dtype="int64", name=name: np.asarray(
                getattr(np, name)(x, axis, keepdims=keepdim), dtype
            ),
            [Call(distinct(2, 3)), Call(TIES, 1), Call(distinct(2, 3, 2), 0, True, "int32"), Call(normal())],
            errors=[BAD_AXIS, NOTHING, (Call(normal(2), dtype="float32"), ValueError, "int32 or int64")],
            dtypes=REAL,
            derivatives=0,
        )
        for name in ("argmax", "argmin")
    ),
    Record(paddle.argsort, argsort, ORDERS, [BAD_AXIS], dtypes=REAL, derivatives=0),
    Record(
        paddle.sort,
        sort,
        [*ORDERS, Call(GAPS, 1, True)],
        [BAD_AXIS],
    ),
    Record(paddle.msort, lambda x: np.sort(x, 0), [Call(distinct(3, 2))]),
    Record(
        paddle.topk,
        lambda x, k, axis=-1, largest=True: ranked(x, np.arange(k), axis, largest),
        [Call(distinct(2, 4), 2), Call(distinct(17, 2), np.array(2), 0, False), Call(TIES, 3), Call(distinct(20), 2)],
        errors=[(Call(normal(2, 3), 4), ValueError, r"k is 4.*\[2, 3\]")],
        dtypes=REAL,
    ),
    Record(
        paddle.kthvalue,
        kthvalue,
        [Call(distinct(2, 4), 2), Call(distinct(3, 2), 3, 0, True)],
        errors=[(Call(normal(3), 0), ValueError, "k is 0")],
    ),
    Record(
        paddle.searchsorted,
        searchsorted,
        [
            Call(Fixed([0, 1, 1, 3]), TIES),
            Call(np.sort(TIES), TIES, True, True),
            Call(TIES, TIES, side="right", sorter=np.argsort(np.asarray(TIES))),
        ],
        errors=[
            (Call(normal(2, 3), normal(3, 3)), ValueError, "do not match"),
            (Call(normal(2), normal(2), right=True, side="left"), ValueError, "side"),
        ],
        derivatives=0,
    ),
    Record(
        paddle.bucketize,
        lambda x, edges, right=False: np.digitize(x, edges, not right),
        [Call(TIES, Fixed([1, 3])), Call(TIES, Fixed([1, 3]), right=True)],
        errors=[(Call(normal(2), normal(2, 2)), ValueError, "vector")],
        derivatives=0,
    ),
    reduction(
        "median",
        median,
        Call(GAPS, 1),
        Call(distinct(4, 2), 0, mode="min"),
        Call(Fixed(np.zeros((2, 0))), 1),
        errors=[
            (Call(normal(0, 3), 0, mode="min"), ValueError, "hold no elements"),
            (Call(normal(2), mode="max"), ValueError, "'max'"),
        ],
    ),
    reduction("nanmedian", np.nanmedian, Call(GAPS, 1), Call(GAPS, 0)),
    Record(
        paddle.quantile,
        quantiles(np.quantile),
        SHARES,
        errors=[(Call(normal(3), 1.5), ValueError, "1.5"), (Call(normal(3), 0, interpolation="x"), ValueError, "'x'")],
    ),
    Record(paddle.nanquantile, quantiles(np.nanquantile), SHARES[1:3]),
    Record(paddle.mode, mode, [Call(TIES), Call(distinct(3, 2), 0, True), Call(distinct(2, 1))], [NOTHING]),
    Record(
        paddle.bincount,
        np.bincount,
        [Call(integers(0, 5, 9)), Call(integers(0, 3, 4), normal(4), 6), Call(integers(0, 3, 0))],
        errors=[(Call(np.array([1, -2])), ValueError, "got -2"), (Call(normal(2)), TypeError, "float32")],
        dtypes=("float64", "float32"),
        derivatives=0,
    ),
    Record(
        paddle.histogram,
        histogram,
        [Call(TIES, 3), Call(TIES, 2, 1, 3, normal(2, 5)), Call(TIES, 4, density=True)],
        errors=[(Call(normal(3), 2, 1, 0), ValueError, "min 1 is greater"), (Call(normal(3), 0), ValueError, "got 0")],
        derivatives=0,
    ),
]
