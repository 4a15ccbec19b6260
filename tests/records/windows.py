"""Convolution and pooling, against SciPy's correlation and loops over windows."""

import numpy as np
from scipy.signal import convolve, correlate

import paddle.nn.functional as F
from records import Call, Record, distinct, normal, uniform


def in_any_format(reference):
    def wrapped(x, *args, data_format="NC", **kwargs):
        if data_format[1] == "C":
            return reference(x, *args, **kwargs)
        return np.moveaxis(reference(np.moveaxis(x, -1, 1), *args, **kwargs), 1, -1)

    return wrapped


def each(sizes, x):
    return np.broadcast_to(sizes, x.ndim - 2)


def pairs(padding, x):
    flat = np.ravel(padding)
    return flat.reshape(-1, 2)[2 - x.ndim :] if flat.size >= 2 * (x.ndim - 2) else np.c_[each(flat, x), each(flat, x)]


def every(steps):
    return (..., *(slice(None, None, step) for step in steps))


def spaced(x, steps):
    wide = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * steps + 1)))
    wide[every(each(steps, x))] = x
    return wide


def biased(y, bias):
    return y if bias is None else (y.swapaxes(1, -1) + bias).swapaxes(1, -1)


@in_any_format
def conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if padding == "SAME":
        size = np.array(x.shape[2:])
        total = np.maximum((np.ceil(size / stride).astype(int) - 1) * stride + w.shape[2:] - size, 0)
        padding = np.c_[total // 2, total - total // 2]
    x, w = np.pad(x, [(0, 0), (0, 0), *pairs(padding, x)]), spaced(w, dilation)
    parts = zip(np.split(x, groups, 1), np.split(w, groups))
    y = [correlate(part, kernel[None], "valid", "direct") for part, kernels in parts for kernel in kernels]
    return biased(np.concatenate(y, 1)[every(each(stride, x))], bias)


@in_any_format
def conv_transpose(x, w, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1, output_size=None):
    x, w = spaced(x, stride), spaced(w, dilation)
    terms = np.stack([convolve(x[:, [c]], w[[c]], method="direct") for c in range(len(w))])
    y = np.concatenate([part.sum(0) for part in np.split(terms, groups)], 1)
    widths = pairs(padding, x)
    sizes = output_size or y.shape[2:] - widths.sum(1) + output_padding
    y = np.pad(y, [(0, 0), (0, 0)] + [(0, np.max(stride))] * len(widths))
    return biased(y[(..., *(slice(start, start + size) for start, size in zip(widths[:, 0], sizes)))], bias)


def over_windows(x, spans, reduce):
    """`reduce([batch, channels, taps], each axis's span)` for each combination of the axes' (start, stop) spans."""
    results = []
    for position in np.ndindex(*map(len, spans)):
        chosen = [axis[i] for axis, i in zip(spans, position)]
        patch = x[(..., *(slice(max(start, 0), stop) for start, stop in chosen))]
        results.append(reduce(patch.reshape(*x.shape[:2], np.prod(patch.shape[2:])), chosen))
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, spans))


def sliding(x, kernel, stride=None, padding=0, ceil_mode=False):
    spans = []
    for size, k, step, pad in zip(x.shape[2:], each(kernel, x), each(stride or kernel, x), each(padding, x)):
        steps = int((np.ceil if ceil_mode else np.trunc)((size + 2 * pad - k) / step))
        spans.append([(i * step - pad, min(i * step - pad + k, size + pad)) for i in range(steps + 1)])
    return spans


def adaptive(x, output_size):
    counts = [count or size for count, size in zip(each(output_size, x), x.shape[2:])]
    return [[(i * n // m, int(np.ceil((i + 1) * n / m))) for i in range(m)] for n, m in zip(x.shape[2:], counts)]


def maxima(x, spans, return_mask):
    best = over_windows(x, spans, lambda patch, _: patch.max(-1))
    if not return_mask:
        return best
    matches = best.reshape(*x.shape[:2], -1, 1) == x.reshape(*x.shape[:2], 1, -1)
    return best, matches.argmax(-1).reshape(best.shape).astype("int32")


@in_any_format
def max_pool(x, *window, return_mask=False, **options):
    return maxima(x, sliding(x, *window, **options), return_mask)


@in_any_format
def avg_pool(x, *window, exclusive=True, divisor_override=None, **options):
    def mean(patch, spans):
        return patch.sum(-1) / (divisor_override or (patch.shape[-1] if exclusive else np.diff(spans).prod()))

    return over_windows(x, sliding(x, *window, **options), mean)


@in_any_format
def lp_pool(x, p, *window, **options):
    return over_windows(x, sliding(x, *window, **options), lambda patch, _: np.linalg.norm(patch, p, -1))


@in_any_format
def adaptive_avg_pool(x, output_size):
    return over_windows(x, adaptive(x, output_size), lambda patch, _: patch.mean(-1))


def adaptive_max_pool(x, output_size, return_mask=False):
    return maxima(x, adaptive(x, output_size), return_mask)


def max_unpool(x, indices, kernel, output_size=None):
    y = np.zeros((*x.shape[:2], *(output_size or np.multiply(x.shape[2:], kernel))[2 - x.ndim :]))
    for at in np.ndindex(x.shape):
        y[at[:2]].flat[indices[at]] = x[at]
    return y


def unfold(x, kernel, strides=1, paddings=(0, 0, 0, 0), dilations=1):
    channels, taps = x.shape[1], np.prod(kernel)
    selectors = np.eye(channels * taps).reshape(-1, channels, *kernel)
    y = conv(x, selectors, None, strides, [paddings[i] for i in (0, 2, 1, 3)], dilations)
    return y.reshape(len(x), channels * taps, -1)


def fold(x, size, kernel, **options):
    channels = x.shape[1] // np.prod(kernel)
    basis = np.eye(channels * np.prod(size)).reshape(-1, channels, *size)
    return np.einsum("nkp,bkp->nb", x, unfold(basis, kernel, **options)).reshape(-1, channels, *size)


def unpooling(*shape, **options):
    return Call(*max_pool(distinct(*shape), 2, return_mask=True), 2, **options)


def refused(pattern, *args, **kwargs):
    return Call(*args, **kwargs), ValueError, pattern


image, filters = normal(2, 4, 5, 4), normal(4, 4, 3, 2)
RECORDS = [
    Record(F.conv1d, conv, [Call(normal(2, 6, 2), normal(3, 2, 3), normal(3), 2, [2, 1], data_format="NLC")]),
    Record(
        F.conv2d,
        conv,
        [
            Call(image, filters, normal(4), [2, 1], [1, 0, 2, 1]),
            Call(image, normal(6, 2, 2, 2), padding=[[0, 0], [0, 0], [1, 2], [0, 1]], dilation=2, groups=2),
            Call(image, normal(4, 1, 3, 2), stride=2, padding="SAME", groups=4, data_format="NHWC"),
        ],
        errors=[
            refused(r"conv2d: .*spans 6 .* 5", image, normal(1, 4, 6, 1)),
            refused(r"4 input channels .*\[1, 3, 1, 1\]", image, normal(1, 3, 1, 1)),
            refused(r"rank 4 .*\[4, 5, 4\]", image[0], filters),
            refused(r"bias .*\[3\]", image, filters, normal(3)),
            refused("stride .* 0", image, filters, stride=0),
            refused("padding .* -1", image, filters, padding=-1),
            refused("'full'", image, filters, padding="full"),
            refused("batch and channel", image, filters, padding=[[0, 0], [1, 1], [0, 0], [0, 0]]),
            refused("'NCL'", image, filters, data_format="NCL"),
        ],
    ),
    Record(F.conv3d, conv, [Call(normal(1, 2, 3, 4, 3), normal(2, 2, 2, 3, 1), normal(2), 2, [1, 0, 1])]),
    Record(F.conv1d_transpose, conv_transpose, [Call(normal(2, 2, 4), normal(2, 3, 3), None, 3, 1, output_size=[12])]),
    Record(
        F.conv2d_transpose,
        conv_transpose,
        [
            Call(image, filters, normal(4), 2, [1, 0, 2, 1], [1, 0]),
            Call(image, normal(4, 1, 2, 2), dilation=2, groups=2, data_format="NHWC"),
        ],
        errors=[
            refused("less than stride", image, filters, output_padding=1),
            refused(r"\[20, 20\]", image, filters, stride=2, output_size=20),
            refused("not both", image, filters, stride=2, output_padding=1, output_size=[12, 9]),
        ],
    ),
    Record(F.conv3d_transpose, conv_transpose, [Call(normal(1, 2, 2, 3, 2), normal(2, 2, 3, 2, 2), None, 2, 1, 1)]),
    Record(F.max_pool1d, max_pool, [Call(distinct(2, 2, 7), 3, 2, 1, return_mask=True)]),
    Record(
        F.max_pool2d,
        max_pool,
        [
            Call(distinct(1, 2, 5, 6), [2, 3], 2, ceil_mode=True, return_mask=True),
            Call(distinct(1, 5, 4, 2), 3, 2, 1, data_format="NHWC"),
            Call(distinct(1, 2, 2, 2), 3),
            Call(distinct(0, 2, 4, 4), 2),
        ],
        errors=[refused(r"max_pool2d: .*spans 7", image, 7, 1), refused("kernel size", image, 0)],
    ),
    Record(F.max_pool3d, max_pool, [Call(distinct(1, 2, 3, 4, 2), 2, 1, return_mask=True)]),
    Record(F.avg_pool1d, avg_pool, [Call(normal(2, 2, 6), 3, 2, 1, exclusive=False, ceil_mode=True)]),
    Record(
        F.avg_pool2d,
        avg_pool,
        [
            Call(image, 2),
            Call(image, 3, 2, 1, ceil_mode=True, data_format="NHWC"),
            Call(image, 3, 1, 1, divisor_override=2),
        ],
        errors=[refused("divisor_override", image, 2, divisor_override=0)],
    ),
    Record(F.avg_pool3d, avg_pool, [Call(normal(1, 2, 3, 4, 3), 2, 2, [1, 0, 1])]),
    Record(F.lp_pool1d, lp_pool, [Call(uniform(0.5, 2, 2, 2, 5), p, 2, ceil_mode=True) for p in (1, 3, np.inf)]),
    Record(F.lp_pool2d, lp_pool, [Call(image, 2, 2, 1)], errors=[refused("norm_type", image, 0, 2)]),
    Record(F.adaptive_avg_pool1d, adaptive_avg_pool, [Call(normal(2, 2, 3), 5)]),
    Record(
        F.adaptive_avg_pool2d,
        adaptive_avg_pool,
        [Call(image, 1), Call(image, [None, 3], data_format="NHWC")],
        errors=[refused("output_size", image, 0)],
    ),
    Record(F.adaptive_avg_pool3d, adaptive_avg_pool, [Call(normal(1, 2, 3, 4, 5), 2)]),
    Record(F.adaptive_max_pool1d, adaptive_max_pool, [Call(distinct(2, 2, 7), 3, True)]),
    Record(F.adaptive_max_pool2d, adaptive_max_pool, [Call(distinct(1, 2, 5, 4), [2, 3], True)]),
    Record(F.adaptive_max_pool3d, adaptive_max_pool, [Call(distinct(1, 2, 3, 2, 3), 1)]),
    Record(
        F.max_unpool1d,
        max_unpool,
        [unpooling(2, 2, 6)],
        errors=[refused(r"2 is outside \[0, 2\)", normal(1, 1, 1), np.array([[[2]]]), 2)],
    ),
    Record(F.max_unpool2d, max_unpool, [unpooling(1, 2, 5, 5, output_size=[1, 2, 5, 5])]),
    Record(F.max_unpool3d, max_unpool, [unpooling(1, 2, 2, 4, 2)]),
    Record(F.unfold, unfold, [Call(image, [2, 3], [2, 1], [1, 0, 2, 1]), Call(image, [2, 2], dilations=2)]),
    Record(
        F.fold,
        fold,
        [Call(normal(2, 8, 9), [3, 3], [2, 2], paddings=[1, 0, 0, 1]), Call(normal(2, 8, 4), [3, 3], [2, 2])],
        errors=[refused(r"\[2, 8, 9\]", normal(2, 8, 9), 3, 2)],
    ),
]
