"""Arithmetic, elementary and special functions, comparisons and complex numbers."""

import operator

import numpy as np
import scipy.special as sp

import paddle
from records import COMPLEX, FLOATS, INTEGERS, Call, Fixed, Record, booleans, distinct, integers, normal, uniform

WIDE = ("float64", "float32")
REAL = (*FLOATS, "int32")
NUMBERS = (*REAL, *COMPLEX)
EDGES = Fixed([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5])
MISMATCH = [(Call(normal(2, 3), normal(4)), ValueError, r"\[4\].* cannot be broadcast")]


def real_part(dtype):
    return {"complex128": "float64", "complex64": "float32"}.get(dtype, dtype)


def complex_of(dtype):
    return {"float64": "complex128", "float32": "complex64"}[dtype]


def unary(name, reference, low=-2, high=2, *more, **options):
    samples = [Call(uniform(low, high, 2, 3)), Call(uniform(low, high)), *more]
    return Record(getattr(paddle, name), reference, samples, **options)


def binary(name, reference, *more, **options):
    samples = [Call(distinct(2, 3), distinct(3) * 1.3), Call(distinct(), distinct(2) * 1.3), *more]
    return Record(getattr(paddle, name), reference, samples, **{"errors": MISMATCH} | options)


def predicate(name, reference, *samples, dtypes=FLOATS, **options):
    return Record(getattr(paddle, name), reference, list(samples), dtypes=dtypes, derivatives=0, **options)


def divide(x, y, rounding_mode=None):
    return {None: np.asarray, "floor": np.floor, "trunc": np.trunc}[rounding_mode](x / y)


def scale(x, scale=1.0, bias=0.0, bias_after_scale=True, act=None):
    y = x * scale + bias if bias_after_scale else (x + bias) * scale
    return np.tanh(y) if act else y


def right_shift(x, y, is_arithmetic=True):
    return x >> y if is_arithmetic else (x.astype("int64") % 2**32 >> y).astype("int32")


ARITHMETIC = [
    binary("add", lambda x, y, alpha=1: x + alpha * y, Call(normal(0, 2), 3, alpha=2), dtypes=NUMBERS),
    binary("subtract", lambda x, y, alpha=1: x - alpha * y, Call(normal(2), normal(2), alpha=2), dtypes=NUMBERS),
    binary("multiply", np.multiply, dtypes=NUMBERS),
    binary("divide", divide, dtypes=(*FLOATS, *COMPLEX)),
    Record(
        paddle.divide,
        lambda x, y, rounding_mode: divide(x, y, rounding_mode).astype(x.dtype),
        [Call(Fixed([7, -7, 6, -1]), Fixed([[2], [-3]]), rounding_mode=mode) for mode in ("floor", "trunc")],
        errors=[(Call(normal(2), 2, rounding_mode="up"), ValueError, "rounding_mode .* 'up'")],
        dtypes=REAL,
        derivatives=0,
        name="divide_rounded",
    ),
    binary("true_divide", np.divide),
    binary(
        "floor_divide",
        np.floor_divide,
        errors=[(Call(integers(1, 5, 2), 0), ValueError, "division by zero")],
        dtypes=REAL,
        derivatives=0,
    ),
    binary("remainder", np.remainder, dtypes=REAL),
    unary("neg", np.negative, dtypes=NUMBERS),
    *(
        predicate(name, getattr(np, name), Call(normal(4) * 9, normal(2, 1) * 9), dtypes=INTEGERS)
        for name in ("gcd", "lcm")
    ),
    Record(
        paddle.pow,
        operator.pow,
        [
            Call(uniform(0.5, 2, 2, 3), normal(3)),
            *(Call(uniform(0.5, 2, 3), exponent) for exponent in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7)),
        ],
        errors=[(Call(integers(1, 3, 2), -1), ValueError, "negative integer powers")],
        dtypes=(*FLOATS, "complex128"),
    ),
    Record(
        paddle.scale,
        scale,
        [Call(normal(2, 3), 2.0, 3.0), Call(normal(), normal(), 1, False), Call(normal(3), 0.5, act="tanh")],
        errors=[(Call(normal(2), act="step"), ValueError, "'step'")],
    ),
    Record(
        paddle.add_n,
        lambda inputs: sum(inputs) if isinstance(inputs, list) else inputs,
        [Call([normal(2, 3), normal(2, 3), normal(2, 3)]), Call(normal(2))],
        errors=[(Call([normal(2), normal(1)]), ValueError, r"\[\[2\], \[1\]\]"), (Call([]), ValueError, "one or more")],
    ),
    Record(
        paddle.cast,
        np.ndarray.astype,
        [Call(normal(4) * 3, "int32"), Call(Fixed([0, 2]), "bool")],
        errors=[(Call(normal(2), "text"), TypeError, "not a tensor dtype")],
        derivatives=0,
    ),
    *(binary(name, getattr(np, name), dtypes=REAL) for name in ("maximum", "minimum", "fmax", "fmin")),
    binary("heaviside", np.heaviside, Call(Fixed([0, 1, -1]), normal(3))),
    Record(
        paddle.lerp,
        lambda x, y, weight: (1 - weight) * x + weight * y,
        [Call(normal(2, 3), normal(3), normal(2, 1)), Call(normal(2), normal(2), 0.25)],
    ),
    Record(
        paddle.clip,
        lambda x, min=None, max=None: np.clip(x, min, max),
        [Call(distinct(2, 4), -0.25, 0.25), Call(distinct(4), max=np.array(0.0)), Call(distinct(), min=1)],
        errors=[(Call(normal(2), 2, 1), ValueError, "min 2 is greater than max 1")],
    ),
]

ANALYTIC = {
    "exp": np.exp, "expm1": np.expm1, "square": np.square, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "log": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "reciprocal": np.reciprocal, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "asinh": np.arcsinh, "atanh": np.arctanh,
}  # fmt: skip
OF_REALS = {
    "deg2rad": np.deg2rad, "rad2deg": np.rad2deg, "sigmoid": sp.expit, "floor": np.floor, "ceil": np.ceil,
    "trunc": np.trunc, "frac": lambda x: np.modf(x)[0], "erf": sp.erf, "i0": sp.i0, "i0e": sp.i0e, "i1": sp.i1,
    "i1e": sp.i1e, "sinc": np.sinc,
}  # fmt: skip

FUNCTIONS = [
    *(unary(name, reference, 0.2, 0.8, dtypes=(*FLOATS, "complex128")) for name, reference in ANALYTIC.items()),
    *(unary(name, reference) for name, reference in OF_REALS.items()),
    unary("acosh", np.arccosh, 1.2, 3),
    unary("erfinv", sp.erfinv, -0.8, 0.8),
    unary("lgamma", sp.gammaln, 2.5, 5),
    unary("digamma", sp.psi, 2, 5),
    unary("abs", np.abs, dtypes=NUMBERS, result_dtypes=real_part),
    unary("sign", np.sign, dtypes=NUMBERS),
    unary("stanh", lambda x, a=0.67, b=1.7159: b * np.tanh(a * x), -2, 2, Call(normal(2), 2, 3)),
    unary("logit", lambda x, eps=0: sp.logit(x.clip(eps, 1 - eps)), 0.1, 0.4, Call(np.array([-1, 0.3, 2]), 0.125)),
    unary("round", np.round, -4, 4, Call(Fixed([0.5, 1.5, -2.5])), Call(normal(3), 1), Call(normal(3) * 50, -1)),
    unary("frexp", lambda x: [np.frexp(x)[0], np.frexp(x)[1] * 1.0], -9, 9),
    unary("nan_to_num", lambda x, *fill: np.nan_to_num(x, True, *fill), -2, 2, Call(EDGES, 1, 2, 3)),
    binary("logaddexp", np.logaddexp, Call(np.ones(2), np.ones(2)), Call(normal(2) + 200, 0)),
    binary("atan2", np.arctan2),
    binary("hypot", np.hypot),
    binary("copysign", np.copysign, Call(normal(2), Fixed([0.0, -0.0]))),
    binary("ldexp", lambda x, y: x * 2**y),
    binary("nextafter", np.nextafter, dtypes=("float64",), derivatives=0),
    Record(
        paddle.polygamma,
        lambda x, n: sp.polygamma(n, x),
        [Call(uniform(2, 4, 3), 0), Call(uniform(2, 4), 2)],
        errors=[(Call(normal(2), -1), ValueError, "got -1")],
    ),
    Record(
        paddle.multigammaln,
        sp.multigammaln,
        [Call(uniform(3, 5, 2, 2), 3)],
        errors=[(Call(normal(2), 0), ValueError, "got 0")],
    ),
    *(
        Record(getattr(paddle, name), getattr(sp, name), [Call(Fixed([0.5, 2, 3]), uniform(0.5, 3, 2, 3))])
        for name in ("gammainc", "gammaincc")
    ),
]

COMPARISONS = {
    "equal": np.equal, "not_equal": np.not_equal, "less_than": np.less, "less_equal": np.less_equal,
    "greater_than": np.greater, "greater_equal": np.greater_equal,
    "logical_and": np.logical_and, "logical_or": np.logical_or, "logical_xor": np.logical_xor,
}  # fmt: skip
CLOSE = [
    Call(EDGES, EDGES),
    Call(EDGES, EDGES, equal_nan=True),
    Call(EDGES[:, None], EDGES, 0.1, 2),
    Call(Fixed([1, 2]), Fixed([2, 1]), 0.5, 0),
]

TESTS = [
    *(predicate(name, test, Call(EDGES[:, None], EDGES), errors=MISMATCH) for name, test in COMPARISONS.items()),
    *(
        predicate(name, getattr(np, name), Call(EDGES), Call(integers(-1, 2, 3)))
        for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "logical_not")
    ),
    predicate("signbit", np.signbit, Call(EDGES[1:])),
    predicate("isclose", np.isclose, *CLOSE),
    predicate("allclose", np.allclose, *CLOSE, Call(normal(0), normal(0))),
    predicate(
        "equal_all", np.array_equal, Call(EDGES[1:], EDGES[1:]), Call(EDGES, EDGES), Call(np.ones(2), np.ones(1))
    ),
    predicate("isin", np.isin, Call(distinct(2, 3), distinct(4)), Call(distinct(6), distinct(2), invert=True)),
    *(
        predicate(
            name,
            getattr(np, name),
            Call(normal(2, 3) * 9, normal(3) * 9),
            Call(booleans(4), booleans(4)),
            dtypes=INTEGERS,
            errors=[(Call(normal(2), normal(2)), TypeError, "float32")],
        )
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
    ),
    predicate("bitwise_not", np.invert, Call(normal(3) * 9), Call(booleans(4)), dtypes=INTEGERS),
    predicate("bitwise_left_shift", np.left_shift, Call(normal(3) * 9, Fixed([0, 1, 40])), dtypes=INTEGERS),
    predicate(
        "bitwise_right_shift",
        right_shift,
        *(Call(Fixed([[-9], [9]]), Fixed([0, 1, 20]), arithmetic) for arithmetic in (True, False)),
        dtypes=("int32",),
    ),
]

COMPLEX_NUMBERS = [
    binary("complex", lambda x, y: x + 1j * y, dtypes=WIDE, result_dtypes=complex_of),
    binary("polar", lambda size, angle: size * np.exp(1j * angle), dtypes=WIDE, result_dtypes=complex_of),
    *(
        unary(name, getattr(np, name), dtypes=(*COMPLEX, "float32"), result_dtypes=real_part)
        for name in ("real", "imag", "angle")
    ),
    unary("conj", np.conj, dtypes=(*COMPLEX, "float32")),
    predicate("isreal", np.isreal, Call(Fixed([1, 0, 2])), dtypes=(*COMPLEX, "float32")),
    unary(
        "as_real",
        lambda x: np.stack([x.real, x.imag], -1),
        errors=[(Call(normal(2)), TypeError, "complex")],
        dtypes=COMPLEX,
        result_dtypes=real_part,
    ),
    Record(
        paddle.as_complex,
        lambda x: x @ [1, 1j],
        [Call(normal(3, 2)), Call(normal(2))],
        errors=[(Call(normal(3)), ValueError, "size 2")],
        dtypes=WIDE,
        result_dtypes=complex_of,
    ),
]

RECORDS = [*ARITHMETIC, *FUNCTIONS, *TESTS, *COMPLEX_NUMBERS]
