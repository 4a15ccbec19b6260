"""A pass declared as pairs of tensor functions: what to look for, and what to put in its place."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from yuloh.core.mode import using_mode
from yuloh.lists import as_list
from yuloh.program.definitions import Formula
from yuloh.program.execution import needed_ops
from yuloh.program.ir import OpDesc, Program, Slots
from yuloh.program.passes import Match, Op, Pattern, register_patterns
from yuloh.program.passes.dataflow import is_pure
from yuloh.program.variable import Variable
from yuloh.static.input_spec import InputSpec

__all__ = ["RegisterPass"]

_ANY_VECTOR = InputSpec([-1], "float32")


def _like(op: OpDesc) -> Op:
    """Matches an operator of this type that computes the same, even if it spells its attributes another way."""
    if op.references or not is_pure(op):
        raise ValueError(f"(InvalidArgument) a pattern cannot hold {op.type}, which depends on more than its inputs")

    def means(inputs: Slots) -> Slots:
        assert isinstance(op.definition, Formula)
        return op.definition.by_slot(op.definition.apply(inputs, op.attrs, None).results, {})

    inputs, outputs = ({slot: " ".join(names) for slot, names in side.items()} for side in (op.inputs, op.outputs))
    return Op(op.type, inputs, outputs, means=means)


def _suits(var: Variable, spec: InputSpec) -> bool:
    sizes = zip(spec.shape, var.sizes)
    return var.dtype == spec.dtype and var.ndim == len(spec.shape) and all(a in (-1, b) for a, b in sizes)


def _pattern(wanted: Callable[..., Any], replacement: Callable[..., Any], specs: Mapping[str, InputSpec]) -> Pattern:
    program, names = Program(), list(inspect.signature(wanted).parameters)
    block = program.global_block()
    arguments = [
        block.create_var(name, (spec := specs.get(name, _ANY_VECTOR)).shape, spec.dtype, is_data=True) for name in names
    ]
    with using_mode(recorder=program.recorder, casting=None):
        results = [var.name for var in as_list(wanted(*arguments))]
    ops = needed_ops(block, results)
    read = {name for op in ops for name in op.reads}
    if strays := [*(set(names) - read), *(set(names) & set(results)), *(n for n in read if block.var(n).is_stored)]:
        raise ValueError(f"(InvalidArgument) a pattern must compute from all its arguments and nothing else: {strays}")

    def replace(match: Match) -> dict[str, Variable] | None:
        if not all(_suits(match[name], specs[name]) for name in names if name in specs):
            return None
        return dict(zip(results, as_list(replacement(*(match[name] for name in names))), strict=True))

    return Pattern(list(map(_like, ops)), replace)


def RegisterPass(function: Callable[[], Any] | None = None, input_specs: Mapping[str, InputSpec] | None = None) -> Any:
    """Register a pass under the name of a function that gives `(pattern, replacement)`, or a list of such pairs.

    Both take the same tensors. The pattern is recorded on float32 vectors, except for the arguments named in
    `input_specs`, which then match only variables of that dtype and shape.
    """
    if function is None:
        return functools.partial(RegisterPass, input_specs=input_specs)
    pairs = function()
    patterns = [_pattern(*pair, input_specs or {}) for pair in ([pairs] if callable(pairs[0]) else pairs)]  # type: ignore[call-arg]
    register_patterns(function.__name__, patterns, function.__doc__)
    return function
