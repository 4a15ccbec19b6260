"""The operators of `append_op`, as functions: `matmul_v2(x, y, "trans_y", True)`.

The inputs come in the order of their slots, and then each attribute's name and value. The results are those of all
output slots, with None for any that only Paddle's own gradient kernels read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.conversion import plain
from yuloh.core.operator import Operator
from yuloh.engine import Value
from yuloh.program.definitions import definition_of
from yuloh.program.vocabulary.attributes import FRESH_SEED, check_extra
from yuloh.program.vocabulary.entry import Entry


def _attributes(entry: Entry, pairs: Sequence[Any]) -> dict[str, Any]:
    given = dict(zip(pairs[::2], map(plain, pairs[1::2]), strict=True))
    for name in given.keys() - entry.attributes.keys():
        check_extra(name, given.pop(name), entry.attributes)
    if missing := [name for name, item in entry.attributes.items() if item.default is None and name not in given]:
        raise ValueError(f"(InvalidArgument) attribute {missing[0]} is required")
    return {name: entry.attributes[name].stored(name, item) for name, item in given.items()}


def _function(type: str, entry: Entry) -> Callable[..., Any]:
    counts: dict[Any, dict[str, int]] = {}  # of the results in each slot, which only tracing tells

    def formula(values: Sequence[Value], slots: Any, attrs: Any) -> list[Value]:
        remaining = iter(values)
        inputs = {slot: [next(remaining) for _ in range(count)] for slot, count in slots}
        outputs = entry.call(entry.formula, inputs, dict(attrs))
        counts[slots, attrs] = {slot: len(items) for slot, items in outputs.items()}
        return [item for items in outputs.values() for item in items]

    formula.__name__ = type
    compiled = Operator(type, formula, {}, ["Out"], (), False, None).dispatcher()

    def call(*args: Any) -> Any:
        start = next((index for index, item in enumerate(args) if isinstance(item, str)), len(args))
        given = zip(entry.inputs, args[:start])  # the lengths of any lists of results follow, and are not needed
        inputs = {slot.name: list(item) if slot.is_list else [item] for slot, item in given if item is not None}
        attrs = _attributes(entry, args[start:])
        if entry.host:
            outputs = entry.call(entry.host, inputs, attrs)
        else:
            key = tuple((slot, len(items)) for slot, items in inputs.items()), tuple(attrs.items())
            remaining = iter(compiled([item for items in inputs.values() for item in items], *key))
            outputs = {slot: [next(remaining) for _ in range(count)] for slot, count in counts[key].items()}
        results = [
            outputs.get(slot.name, []) if slot.is_list else outputs.get(slot.name, [None])[0] for slot in entry.outputs
        ]
        return results[0] if len(results) == 1 else tuple(results)

    call.__name__ = call.__qualname__ = type
    return call


def __getattr__(name: str) -> Callable[..., Any]:
    try:
        entry = definition_of(name)
    except ValueError:
        entry = None
    # One that draws a seed or writes into its inputs needs a program around it.
    if not isinstance(entry, Entry) or FRESH_SEED in entry.attributes.values() or _updates(entry):
        raise AttributeError(f"module 'paddle._legacy_C_ops' has no attribute {name!r}")
    return globals().setdefault(name, _function(name, entry))


def _updates(entry: Entry) -> bool:
    return any(f"{input.name}Out" == output.name for input in entry.inputs for output in entry.outputs)
