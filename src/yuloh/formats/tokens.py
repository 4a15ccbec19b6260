"""Splitting text at blanks, and reading plain numbers on the way.

This one loop is generated code. With NumPy's own parser in its place, loading took twice as long.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yuloh.engine.cpu.jit import routine
from yuloh.engine.cpu.language import Expr, Function, Variable
from yuloh.engine.dtypes import BOOL, FLOAT32, FLOAT64, INT64

_BYTE, _NATURAL = np.dtype(np.uint8), np.dtype(np.uint64)
_SAFE_DIGITS = 19  # so many always fit into 64 bits
_POWERS_OF_TEN = 10.0 ** np.arange(_SAFE_DIGITS + 1)
_DTYPES = INT64, INT64, BOOL, FLOAT32, BOOL, INT64


class Tokens(NamedTuple):
    starts: np.ndarray  # in the text, with its length after the last
    integers: np.ndarray  # those from 2**63 on are negative
    is_integer: np.ndarray  # of 64 bits, signed or not
    reals: np.ndarray
    is_real: np.ndarray  # a short decimal without an exponent; other tokens may be numbers too
    line_ends: np.ndarray  # for each line, how many tokens there are up to its end


def _is_ink(letter: Expr) -> Expr:
    return (letter != ord(" ")) & (letter - ord("\t") > ord("\r") - ord("\t"))


@routine(3 + len(_DTYPES))
def _scan(f: Function) -> None:
    """Gives the number of tokens. The text ends in a newline, which stops every inner loop."""
    size, *addresses = f.arguments
    pointers = map(Expr.as_pointer, addresses, (_BYTE, FLOAT64, *_DTYPES))
    text, powers, starts, integers, is_integer, reals, is_real, line_ends = pointers
    at, token, line = (f.variable(0) for _ in range(3))

    def read_digits(total: Variable) -> Expr:
        first = at.value
        with f.as_long_as(lambda: text[at.value] - ord("0") <= 9):
            total.value = total.value * 10 + (text[at.value] - ord("0")).to(_NATURAL)
            at.value += 1
        return at.value - first

    with f.as_long_as(lambda: at.value < size):
        with f.when(_is_ink(lead := text[at.value])):
            starts[token.value], is_negative = at.value, lead == ord("-")
            at.value += (is_negative | (lead == ord("+"))).to(INT64)
            total, places = f.variable(f.constant(0, _NATURAL)), f.variable(0)
            whole = read_digits(total)
            with f.when(has_point := text[at.value] == ord(".")):
                at.value += 1
                places.value = read_digits(total)
            digits, magnitude = whole + places.value, total.value
            is_plain = (digits > 0) & ~_is_ink(text[at.value])
            # One more digit fits if it is a 1, and the total has not wrapped around.
            is_long = (digits == _SAFE_DIGITS + 1) & (lead == ord("1")) & (magnitude >= 10**_SAFE_DIGITS)
            fits = ((digits <= _SAFE_DIGITS) | is_long) & (~is_negative | (magnitude <= 2**63))
            is_integer[token.value] = is_plain & ~has_point & fits
            integers[token.value] = is_negative.select(0 - magnitude, magnitude)
            is_real[token.value] = is_plain & (digits <= _SAFE_DIGITS)
            real = magnitude.to(FLOAT64) / powers[places.value.at_most(_SAFE_DIGITS)]
            reals[token.value] = is_negative.select(-real, real)
            token.value += 1
            with f.as_long_as(lambda: _is_ink(text[at.value])):
                at.value += 1
        with f.when(text[at.value] == ord("\n")):
            line_ends[line.value] = token.value
            line.value += 1
        at.value += 1
    starts[token.value] = size
    f.leave(token.value)


@functools.cache
def _scanner() -> Callable[..., int]:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (4 + len(_DTYPES)))(_scan())


def tokenized(text: np.ndarray) -> Tokens:
    """The tokens of whole lines, given as bytes."""
    if not (len(text) and text[-1] == ord("\n")):
        raise ValueError("the text must end in a newline")
    columns = [np.empty(len(text) // 2 + 1, dtype) for dtype in _DTYPES[:-1]]
    line_ends = np.empty(np.count_nonzero(text == ord("\n")), INT64)
    count = _scanner()(len(text), *(array.ctypes.data for array in (text, _POWERS_OF_TEN, *columns, line_ends)))
    return Tokens._make([columns[0][: count + 1], *(column[:count] for column in columns[1:]), line_ends])
