"""The shapes and dtypes of an operator's outputs, found by tracing its formula on two examples.

This serves only what users see while they build a program. A run traces again, with the real shapes.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.core.tensor import wrap
from yuloh.engine import Value
from yuloh.program.definitions import gather_slots, named_results
from yuloh.program.ir import OpDesc, Reference, Slots
from yuloh.program.tracing import Tracer, blaming, evaluated
from yuloh.program.variable import EXAMPLE_SIZES, Example, Variable, examples_of

_MOST_ELEMENTS = 64  # in a tensor whose value is worth following, since it may become a shape
_MOST_PINNINGS = 256
_GUESSES = ((2, 3), (1, 2), (0, 1), (1, 1), (0, 0))  # for an attribute that depends on data
_CLAMPING = (
    *("slice", "strided_slice", "subscript", "tensor_split"),  # their bounds may lie beyond a short axis
    *("lu", "lu_unpack", "qr", "svd", "svdvals"),  # their results follow the shorter side of a matrix
)


class _Attempt(NamedTuple):
    sizes: tuple[int, ...] | None  # for all unknown sizes, in place of each variable's own examples
    guesses: tuple[int, ...]
    pinned: tuple[tuple[str, int], ...] = ()  # variables whose unknown sizes have a number of their own


def _attempts(op: OpDesc, variables: dict[str, Variable]) -> Iterator[_Attempt]:
    """The examples as they are, and then others, in case an unknown size has to match a known one."""
    guessed = any(variables[name].examples[0].value is None for name in op.references)
    sizes: list[tuple[int, ...] | None] = [None]
    if any(-1 in var.sizes for var in variables.values()):
        wanted = [
            math.prod(item)
            for item in op.attrs.values()
            if isinstance(item, tuple) and all(type(n) is int for n in item)
        ]
        fitting = [abs(total) // max(abs(math.prod(var.sizes)), 1) for total in wanted for var in variables.values()]
        known = [*(size for var in variables.values() for size in var.sizes), *wanted, *fitting, *range(1, 17)]
        sizes += [EXAMPLE_SIZES, (5040, 10080), *((size, size) for size in dict.fromkeys(known) if size > 0)]
    return itertools.starmap(_Attempt, itertools.product(sizes, _GUESSES[: None if guessed else 1]))


def _pinnings(variables: dict[str, Variable]) -> Iterator[_Attempt]:
    """A last resort, for when the unknown sizes of several inputs each have to match another known one."""
    open_names = [name for name, var in variables.items() if -1 in var.sizes]
    known = dict.fromkeys([*(size for var in variables.values() for size in var.sizes if size > 0), 1])
    choices = itertools.product([0, *known], repeat=len(open_names)) if len(open_names) > 1 else ()
    for sizes in itertools.islice(choices, 1, _MOST_PINNINGS):
        yield _Attempt(None, _GUESSES[0], tuple(pair for pair in zip(open_names, sizes) if pair[1]))


def _at_size_one(var: Variable) -> np.ndarray | None:
    """Its elements if every unknown size were 1, supposing that they are linear in those sizes."""
    (low, high), (first, second) = EXAMPLE_SIZES, (example.value for example in var.examples)
    if first is None or second is None or first.shape != second.shape or first.dtype.kind != "i":
        return first
    return np.asarray(first - (second - first) * (low - 1) // (high - low))


def _in_example(op: OpDesc, variables: dict[str, Variable], attempt: _Attempt, index: int, trace: Any) -> Any:
    def read(name: str) -> Value:
        var = variables[name]
        shape, value = var.examples[index]
        if value is not None and value.shape == var.sizes:
            return E.constant(value)
        if attempt.sizes:
            shape = tuple(attempt.sizes[index] if size < 0 else size for size in var.sizes)
        if own := dict(attempt.pinned).get(name):
            shape = tuple(own if size < 0 else size for size in var.sizes)
        return Value(E.Type(shape, var._spec.dtype))

    tensors = {}
    for position, name in enumerate(op.references):
        shape, value = variables[name].examples[index]
        guess = attempt.guesses[index] ** (position % 4 + 1)  # so that the distance between two is unknown too
        if attempt.sizes == (1, 1):
            value = _at_size_one(variables[name])
        tensors[name] = wrap(np.full(shape, guess, variables[name]._spec.dtype) if value is None else value)
    tracer = Tracer(read, tensors)
    return trace(gather_slots(op.inputs, read), tracer.attributes(op), tracer)


def _second_opinions(op: OpDesc, variables: dict[str, Variable], found: _Attempt, trace: Any) -> Iterator[Any]:
    """Results at other sizes, for when the two examples may agree on a size that is not really known."""
    others = [_Attempt((1, 1), (1, 1))] if op.type in _CLAMPING else []
    if found.sizes and len(set(found.sizes)) == 1:
        others += [other for other in _attempts(op, variables) if other.sizes not in (None, found.sizes)]
    for other in others:
        with contextlib.suppress(*USER_ERRORS):
            yield _in_example(op, variables, other, 0, trace)


class Inferred(NamedTuple):
    results: list[Any]  # what the trace gave in each example, and perhaps a second opinion
    varies: bool
    is_faithful: bool


def try_examples(op: OpDesc, trace: Callable[[Slots, dict[str, Any], Tracer], Any]) -> Inferred:
    variables = {name: op.block._var_recursive(name) for name in op.reads}
    guessed = any(variables[name].examples[0].value is None for name in op.references)
    varies, faithful = (
        guessed or any(v.varies for v in variables.values()),
        not guessed and all(v.is_faithful for v in variables.values()),
    )
    errors: list[Exception] = []
    for attempt in itertools.chain(_attempts(op, variables), _pinnings(variables)):
        results: list[Any] = []
        try:
            for index in range(2):
                results.append(_in_example(op, variables, attempt, index, trace) if varies or not index else results[0])
            if varies and not faithful:
                results += itertools.islice(_second_opinions(op, variables, attempt, trace), 1)
            return Inferred(results, varies, faithful and not errors)
        except USER_ERRORS as error:
            errors.append(error)
            if faithful and results:  # it suits the real sizes alone
                return Inferred(results * 2, varies, True)
            if faithful:
                break
    if isinstance(op.attrs.get("shape"), tuple | Reference) and op.input_arg_names and guessed:
        return _reshaped(op, variables, trace)
    with blaming(op):
        raise errors[0]


def _reshaped(op: OpDesc, variables: dict[str, Variable], trace: Any) -> Inferred:
    """No guess at a shape fits the input. Let the input fit the guess instead."""
    source, shape = variables[op.input_arg_names[0]], op.attrs["shape"]
    wanted = [-1] * variables[shape.name].sizes[0] if isinstance(shape, Reference) else shape
    sizes = [source.sizes[axis] if size == 0 else size if type(size) is int else -1 for axis, size in enumerate(wanted)]
    results = []
    for example in examples_of(sizes):
        inputs = {next(iter(op.inputs)): [Value(E.Type(example.shape, source._spec.dtype))]}
        results.append(trace(inputs, op.attrs | {"shape": example.shape}, None))
    return Inferred(results, True, False)


def describe(var: Variable, values: list[Value], inferred: Inferred, follow: bool = True) -> None:
    """Give a variable the types that it had in the two examples and, with `follow`, their values if known."""
    examples = []
    for value, guess in zip(values, EXAMPLE_SIZES):
        small = follow and not E.is_inexact(value.dtype) and 0 <= value.size <= _MOST_ELEMENTS
        shape = tuple(guess if size == E.DATA_DEPENDENT else size for size in value.shape)
        examples.append(Example(shape, evaluated(value) if small and shape == value.shape else None))
    if len(examples[0].shape) != len(examples[1].shape):
        examples[1] = examples[0]
    if len(values) > 2 and values[2].ndim == values[0].ndim:
        doubted = [a == b != c for a, b, c in zip(examples[0].shape, examples[1].shape, values[2].shape)]
        for index, guess in enumerate(EXAMPLE_SIZES if any(doubted) else ()):
            examples[index] = Example(tuple(guess if doubt else n for doubt, n in zip(doubted, examples[index].shape)))
    var.varies, var.is_faithful = inferred.varies, inferred.is_faithful and E.DATA_DEPENDENT not in values[0].shape
    var.describe(values[0].dtype, examples)


def is_first_write(op: OpDesc, var: Variable) -> bool:
    return var.op is None and var.block is op.block and not var.is_stored


def infer(op: OpDesc) -> None:
    """Describe the outputs of an operator that has a formula, unless an input's shape is not known."""
    if not all(op.block._var_recursive(name).examples for name in op.reads):
        return
    inferred = try_examples(op, lambda *arguments: named_results(op, op.definition.trace(op, *arguments)))
    for name in inferred.results[0]:
        # What may be written more than once has no one value.
        if not ((var := op.block._var_recursive(name)).is_stored and var.examples):
            describe(var, [result[name] for result in inferred.results], inferred, follow=is_first_write(op, var))
