"""The table of operator test records. Each module here lists those of one family as `RECORDS`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

FLOATS = ("float64", "float32", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int8", "uint8")
COMPLEX = ("complex128", "complex64")


class Call:
    """Arguments for an operator and its reference. Arrays, also inside lists, reach the operator as tensors.

    A float64 array is a variable: the tests cast it to each of the record's dtypes, and differentiate by it.
    Wrap one in `Fixed` to cast it but not differentiate by it.
    """

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def map(self, change):
        def visit(item):
            if isinstance(item, np.ndarray):
                return change(item)
            if type(item) in (list, tuple):
                return type(item)(map(visit, item))
            return item

        return Call(*map(visit, self.args), **{key: visit(item) for key, item in self.kwargs.items()})

    def arrays(self):
        found = []
        self.map(found.append)
        return found

    def __call__(self, function):
        return function(*self.args, **self.kwargs)

    def __repr__(self):
        shown = self.map(lambda array: f"{array.dtype}{list(array.shape)}")
        return f"Call{shown.args}{shown.kwargs or ''}"


class Fixed(np.ndarray):
    def __new__(cls, values):
        return np.array(values, "float64").view(cls)


@dataclass
class Record:
    """How to test one operator."""

    function: Callable
    reference: Callable  # the same arguments as arrays, in NumPy or SciPy; gives an array or a list of them
    samples: list[Call]
    errors: list[tuple[Call, type, str]] = field(default_factory=list)  # a call, its exception, a message pattern
    dtypes: tuple[str, ...] = FLOATS
    # The dtypes of the results where the variables have a given one. By default a result that the reference gives as
    # float64 or complex128 must have the variables' dtype, and any other must have the reference's.
    result_dtypes: Callable[[str], str | list[str]] | None = None
    derivatives: int = 2  # how many orders to check by finite differences
    tolerance: float = 1  # scales the tolerances, for a formula that is ill-conditioned
    name: str = ""

    def __post_init__(self):
        self.name = self.name or self.function.__name__


_rng = np.random.default_rng(0)


def seed(text):
    """Make a module's samples independent of the other modules'."""
    global _rng
    _rng = np.random.default_rng(list(text.encode()))


def normal(*shape):
    return np.asarray(_rng.standard_normal(shape))


def uniform(low, high, *shape):
    return np.asarray(_rng.uniform(low, high, shape))


def distinct(*shape):
    """Values far enough apart, and from zero, that neither rounding nor a finite difference reorders them."""
    count = int(np.prod(shape))
    return np.asarray(((_rng.permutation(count) - count // 2 + 0.5) / 8).reshape(shape))


def integers(low, high, *shape, dtype="int64"):
    return np.asarray(_rng.integers(low, high, shape), dtype)


def booleans(*shape):
    return np.asarray(_rng.random(shape) < 0.5)


def all_records():
    records = []
    for module in pkgutil.iter_modules(__path__):
        seed(module.name)
        records += importlib.import_module(f"{__name__}.{module.name}").RECORDS
    return records
