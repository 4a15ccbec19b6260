import numpy as np
from scipy import special, stats

import paddle.nn.functional as F
from records import COMPLEX, Call, Record, distinct, normal


def smooth():
    """Inputs on both sides of every kink, and on none."""
    return distinct(3, 5) * 8.5


def elementwise(function, reference, *options, errors=()):
    samples = [Call(smooth()), Call(np.array(-0.3)), Call(normal(2, 0)), *(Call(smooth(), *item) for item in options)]
    return Record(function, reference, samples, [(Call(normal(2), *a), kind, text) for a, kind, text in errors])


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x, approximate=False):
    if approximate in (True, "tanh"):
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return x * stats.norm.cdf(x)


def silu(x):
    return x * special.expit(x)


def softplus(x, beta=1, threshold=20):
    return np.where(x * beta > threshold, x, np.logaddexp(0, beta * x) / beta)


def prelu(x, weight, data_format="NCHW"):
    slope = weight.item() if weight.size == 1 else weight[:, None, None] if data_format == "NCHW" else weight
    return np.where(x > 0, x, slope * x)


def glu(x, axis=-1):
    a, b = np.split(x, 2, axis)
    return a * special.expit(b)


def swiglu(x, y=None):
    a, b = np.split(x, 2, -1) if y is None else (x, y)
    return silu(a) * b


def maxout(x, groups, axis=1):
    return np.stack([run.max(axis) for run in np.split(x, x.shape[axis] // groups, axis)], axis)


def normalizing(function, reference):
    return Record(
        function,
        lambda x, axis=-1: reference(x, axis if x.ndim else None),
        [Call(normal(3, 5)), Call(normal(2, 3, 4), axis=1), Call(normal()), Call(normal(0, 3))],
        errors=[(Call(normal(2, 3), 2), ValueError, "axis 2")],
    )


RECORDS = [
    elementwise(F.relu, lambda x: np.maximum(x, 0)),
    elementwise(F.relu6, lambda x: np.clip(x, 0, 6)),
    elementwise(F.leaky_relu, lambda x, slope=0.01: np.where(x > 0, x, slope * x), [1.5]),
    elementwise(F.thresholded_relu, lambda x, threshold=1, value=0: np.where(x > threshold, x, value), [2, -1]),
    elementwise(F.elu, elu, [0.3]),
    elementwise(F.celu, lambda x, a=1: a * elu(x / a), [2], errors=[([0], ZeroDivisionError, "alpha")]),
    elementwise(
        F.selu,
        lambda x, scale=1.0507009873554805, alpha=1.6732632423543772: scale * elu(x, alpha),
        [1.5, 2],
        errors=[([0.5], ValueError, "got 0.5")],
    ),
    elementwise(F.gelu, gelu, [True], ["tanh"], ["none"], errors=[(["fast"], ValueError, "'fast'")]),
    elementwise(F.silu, silu),
    elementwise(F.swish, silu),
    elementwise(F.mish, lambda x: x * np.tanh(softplus(x))),
    elementwise(F.softplus, softplus, [2, 3]),
    Record(F.softplus, lambda x: np.log1p(np.exp(x)), [Call(distinct(2, 3))], dtypes=COMPLEX, name="complex_softplus"),
    elementwise(F.softsign, lambda x: x / (1 + abs(x))),
    elementwise(F.log_sigmoid, special.log_expit),
    elementwise(F.hardtanh, lambda x, a=-1, b=1: np.clip(x, a, b), [-2, 3], errors=[([2, 1], ValueError, "min 2")]),
    elementwise(F.hardsigmoid, lambda x, a=0.1666667, b=0.5: np.clip(a * x + b, 0, 1), [0.2, 0.4]),
    elementwise(F.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    elementwise(F.hardshrink, lambda x, threshold=0.5: x * (abs(x) > threshold), [2]),
    elementwise(F.softshrink, lambda x, t=0.5: x - np.clip(x, -t, t), [2], errors=[([-1], ValueError, "got -1")]),
    elementwise(F.tanhshrink, lambda x: x - np.tanh(x)),
    normalizing(F.softmax, special.softmax),
    normalizing(F.log_softmax, special.log_softmax),
    Record(
        F.prelu,
        prelu,
        [
            Call(distinct(2, 3, 2, 4), normal(3)),
            Call(distinct(2, 3, 2, 4), normal(4), "NHWC"),
            Call(distinct(), normal(1)),
        ],
        errors=[(Call(normal(2, 3), normal(2)), ValueError, r"\[2\].*\[2, 3\]")],
    ),
    Record(F.glu, glu, [Call(normal(3, 4)), Call(normal(2, 3), 0)], [(Call(normal(3)), ValueError, "halved")]),
    Record(F.swiglu, swiglu, [Call(normal(3, 4)), Call(normal(2, 3), normal(2, 3))]),
    Record(
        F.maxout,
        maxout,
        [Call(distinct(2, 6, 2, 1), 3), Call(distinct(1, 2, 2, 4), 2, -1)],
        errors=[(Call(normal(1, 4, 1, 1), 3), ValueError, "runs of 3")],
    ),
]
