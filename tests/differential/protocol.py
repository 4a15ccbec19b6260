"""What passes between the test and its observers. It imports neither implementation."""

import hashlib
from typing import NamedTuple

import numpy as np

from records import Call


def is_in_place(name):
    return name.endswith("__setitem__") or (name.endswith("_") and not name.endswith("__"))


class Case(NamedTuple):
    name: str  # the function's path below `paddle`
    variation: str
    call: Call
    dtypes: tuple[str, ...]  # of the tensor that each array becomes
    variables: tuple[int, ...]  # the positions of the arrays to differentiate by
    aspects: tuple[str, ...]

    def given(self, items):
        """The call with these items in place of its arrays."""
        remaining = iter(items)
        return self.call.map(lambda _: next(remaining))

    def digest(self):
        elements = b"".join(array.tobytes() for array in self.call.arrays())
        return hashlib.sha256(f"{self}{self.variables}{self.aspects}".encode() + elements).hexdigest()

    def __str__(self):
        call = self.given(f"{dtype}{list(array.shape)}" for array, dtype in zip(self.call.arrays(), self.dtypes))
        arguments = [*map(str, call.args), *(f"{name}={item}" for name, item in call.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})".replace("'", "")


class Array(NamedTuple):
    dtype: str
    values: np.ndarray


class Failure(NamedTuple):
    kinds: tuple[str, ...]  # the built-in classes of the exception, the narrowest first
    message: str


CRASH = Failure(("crash",), "the process died or ran out of time")
