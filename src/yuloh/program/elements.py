"""The attributes that are variables, such as a shape made from `paddle.shape`, when sizes are symbolic."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import Value
from yuloh.engine.cpu import CPU
from yuloh.engine.sizes import FUNCTIONS, is_static
from yuloh.engine.varying import is_varying
from yuloh.program.ir import Reference
from yuloh.program.tracing import Tracer, UnknownValueError, evaluated

_MOVEMENTS = ("reshape", "broadcast", "transpose", "slice", "concat", "split")
_IDENTITIES = ("alias", "stop_gradient", "copy", "cast", "in_range")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal")
_MOST_ELEMENTS = 64


class Elements:
    """Works out small tensors as arrays of Python objects, which may be symbolic sizes."""

    def __init__(self) -> None:
        self._known: dict[Value, np.ndarray] = {}

    def fix(self, value: Value, array: np.ndarray) -> None:
        self._known[value] = array.astype(object)

    def of(self, value: Value) -> np.ndarray:
        if value not in self._known:
            found = self._computed(value) if E.is_integer(value.dtype) else None
            self._known[value] = np.asarray(self._opaque(value) if found is None else found, object)
        return self._known[value]

    def tensor(self, value: Value) -> Tensor:
        """It has the value's own dtype, unless an element is symbolic."""
        elements = self.of(value)
        return wrap(elements.astype(value.dtype) if _is_plain(*elements.flat) else elements, CPU)

    def _computed(self, value: Value) -> Any:
        if (node := value.node) is None or not all(map(is_small_and_whole, [value, *node.inputs])):
            return None
        name, params = node.primitive.name, node.params
        if name == "constant":
            return params["value"] if not _is_plain(params["value"]) else node.primitive.compute(**params).tolist()
        if name in _IDENTITIES:
            return self.of(node.inputs[0])
        if name in FUNCTIONS:
            return np.frompyfunc(FUNCTIONS[name], 2, 1)(*map(self.of, node.inputs))
        if name == "negative":
            return -self.of(node.inputs[0])
        if name in ("reduce_sum", "reduce_prod"):
            fold = np.sum if name == "reduce_sum" else np.prod
            return functools.reduce(
                lambda x, axis: fold(x, axis, keepdims=True), params["axes"], self.of(node.inputs[0])
            )
        if name in _MOVEMENTS and _is_plain(*(n for span in params.get("spans", ()) for n in span)):
            results = node.primitive.compute(*map(self.of, node.inputs), **params)
            return results[node.outputs.index(value)] if node.primitive.multiple else results
        return None

    def _opaque(self, value: Value) -> Any:
        """What cannot be worked out symbolically. Computing it pins the sizes that it depends on."""
        if (array := evaluated(value)) is None:
            raise UnknownValueError
        return array.tolist()


class _VaryingElements(Elements):
    """Varying numbers can also be compared, and whatever would wrap around or raise is left to plain ones."""

    def _computed(self, value: Value) -> Any:
        found = super()._computed(value)
        low, high = E.extremes(value.dtype)
        if value.node and value.node.primitive.name == "in_range":
            low, high = value.node.params["low"], value.node.params["high"] - 1
        fits = found is not None and all(int(low) <= n <= int(high) for n in np.asarray(found, object).flat)
        return found if fits else None

    def _opaque(self, value: Value) -> Any:
        node = value.node
        if node and node.primitive.name in _COMPARISONS and all(map(is_small_and_whole, node.inputs)):
            return node.primitive.compute(*map(self.of, node.inputs)).tolist()
        return super()._opaque(value)


class VaryingTracer(Tracer):
    """For when the sizes are varying numbers."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._elements = _VaryingElements()

    def _tensor(self, reference: Reference) -> Tensor:
        if reference.name not in self.written and reference.name in self._tensors:
            return self._tensors[reference.name]
        return self._elements.tensor(self.value(reference.name))


def _is_plain(*numbers: Any) -> bool:
    return is_static(*numbers) and not is_varying(*numbers)


def is_small_and_whole(value: Value) -> bool:
    return E.is_integer(value.dtype) and _is_plain(*value.shape) and math.prod(value.shape) <= _MOST_ELEMENTS
