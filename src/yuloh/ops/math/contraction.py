"""Sums of products over labelled axes, as a chain of matrix products."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value

__all__ = ["einsum", "tensordot"]

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    """A value with a label for each axis."""

    value: Value
    labels: list[str]

    def arranged(self, labels: Sequence[str]) -> Value:
        return E.transpose(self.value, [self.labels.index(label) for label in labels])

    def summed_to(self, wanted: Collection[str]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(E.reduce_sum(self.value, axes), [label for label in self.labels if label in wanted])


def _label_sizes(terms: Sequence[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for value, labels in terms:
        own: dict[str, int] = {}
        for label, size in zip(labels, value.shape):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (known != size and 1 not in (known, size)):
                shapes = [list(term.value.shape) for term in terms]
                raise Unmet(f"axis '{label}' has sizes {known} and {size}, in shapes {shapes}")
            sizes[label] = size if known == 1 else known
    return sizes


def _simplified(term: _Term, sizes: dict[str, int]) -> _Term:
    """The term without repeated labels, and without the axes along which it broadcasts."""
    value, labels = term
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(value.ndim) if axis not in pair]
        value, labels = E.diagonal(E.transpose(value, others + pair)), [labels[axis] for axis in others + pair[:1]]
    stretched = [axis for axis, label in enumerate(labels) if value.shape[axis] != sizes[label]]
    return _Term(E.squeeze(value, stretched), [label for axis, label in enumerate(labels) if axis not in stretched])


def _multiply(a: _Term, b: _Term, wanted: set[str], sizes: dict[str, int]) -> _Term:
    """The product of two terms, summed over the labels that are not wanted later."""
    a, b = a.summed_to(wanted.union(b.labels)), b.summed_to(wanted.union(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    inner = [label for label in a.labels if label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: _Term, down: list[str], across: list[str]) -> Value:
        sides = (math.prod(sizes[label] for label in side) for side in (down, across))
        return E.reshape(term.arranged(batch + down + across), [*(sizes[label] for label in batch), *sides])

    if not inner:
        product = matrices(a, rows, []) * matrices(b, [], columns)
    elif rows or columns:
        product = E.matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    else:  # a batch of dot products is cheaper as a reduction
        product = E.reduce_sum(matrices(a, [], inner) * matrices(b, [], inner), -1)
    labels = batch + rows + columns
    return _Term(E.reshape(product, [sizes[label] for label in labels]), labels)


def _contract(terms: list[_Term], result: list[str]) -> Value:
    """Multiply the terms two at a time, always those that leave the smallest intermediate result."""
    sizes = _label_sizes(terms)
    terms = [_simplified(term, sizes) for term in terms]
    while len(terms) > 1:
        choices = []
        for i, j in itertools.combinations(range(len(terms)), 2):
            rest = [term for k, term in enumerate(terms) if k not in (i, j)]
            wanted = set(result).union(*(term.labels for term in rest))
            choices.append([_multiply(terms[i], terms[j], wanted, sizes), *rest])
        terms = min(choices, key=lambda choice: E.estimate(choice[0].value.size))
    return terms[0].summed_to(result).arranged(result)


def _labels(subscripts: str, rank: int | None, spread: Sequence[str] = ()) -> list[str]:
    """An ellipsis stands for the unlabelled axes of `rank`, numbered from the right, or else for `spread`."""
    if not (match := _SUBSCRIPTS.fullmatch(subscripts)):
        raise Unmet(f"subscripts are letters and at most one '...', got {subscripts!r}")
    before, ellipsis, after = match.groups()
    if rank is not None:
        unlabelled = rank - len(before) - len(after)
        if unlabelled < 0 or (unlabelled and not ellipsis):
            raise Unmet(f"subscripts {subscripts!r} do not fit a tensor of rank {rank}")
        spread = [f"...{-place}" for place in range(unlabelled, 0, -1)]
    return [*before, *(spread if ellipsis else ()), *after]


@operator("einsum")
def _einsum(operands: Sequence[Value], equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(inputs := left.split(",")) != len(operands):
        raise Unmet(f"{equation!r} is for {len(inputs)} operands, got {len(operands)}")
    terms = [_Term(value, _labels(text, value.ndim)) for value, text in zip(E.promote(*operands), inputs)]
    counts = collections.Counter(label for term in terms for label in term.labels)
    spread = max(([label for label in term.labels if not label.isalpha()] for term in terms), key=len)
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    result = _labels(right, None, spread)
    if len(set(result)) < len(result) or not set(result) <= counts.keys():
        raise ValueError(f"the result of {equation!r} must name axes of the operands, each at most once")
    return _contract(terms, result)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """A sum of products in Einstein's notation, such as "bij,bjk->bik". Axes of size 1 broadcast."""
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        return _einsum(operands[0], equation)
    return _einsum(operands, equation)


def _paired_axes(axes: Any, x: Value, y: Value) -> tuple[list[int], list[int]]:
    if isinstance(axes, int):
        if not 0 <= axes <= min(x.ndim, y.ndim):
            raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} do not have {axes} axes to sum over")
        return list(range(x.ndim - axes, x.ndim)), list(range(axes))
    if not axes or isinstance(axes[0], int):
        axes = [axes]
    first, second = axes[0], axes[1] if len(axes) > 1 else ()
    return (
        [E.normalize_axis(axis, x.ndim) for axis in (*first, *second[len(first) :])],
        [E.normalize_axis(axis, y.ndim) for axis in (*second, *first[len(second) :])],
    )


@method
@operator("tensordot")
def tensordot(x: Value, y: Value, axes: Any = 2, name: str | None = None) -> Value:
    """The sum of products over pairs of axes.

    `axes` is a count, of the last axes of `x` and the first of `y`; a list for both; or a list for each, of which
    the shorter is completed from the longer.
    """
    of_x, of_y = _paired_axes(axes, x, y)
    if len(set(of_x)) < len(of_x) or len(set(of_y)) < len(of_y):
        raise ValueError(f"axes {axes} name an axis twice")
    x_labels = [f"x{axis}" for axis in range(x.ndim)]
    y_labels = [f"x{of_x[of_y.index(axis)]}" if axis in of_y else f"y{axis}" for axis in range(y.ndim)]
    result = [label for label in x_labels + y_labels if (label in x_labels) != (label in y_labels)]
    return _contract(list(map(_Term, E.promote(x, y), (x_labels, y_labels))), result)
