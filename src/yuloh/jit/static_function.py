"""A function that is captured at its first call, and replayed for as long as that gives the same result."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yuloh.core.conversion import to_tensor
from yuloh.core.mode import CaptureError, current_mode, interruptible, using_mode
from yuloh.core.place import common_device
from yuloh.core.tensor import Tensor
from yuloh.jit import log
from yuloh.jit.capture import ConcreteProgram, capture, is_input, users_line
from yuloh.jit.compiled_call import CompiledCall
from yuloh.jit.dy2static import convert, converted_source
from yuloh.jit.nesting import filled, leaves_of, outline
from yuloh.jit.sizes import BrokenAssumption
from yuloh.jit.watch import PLAIN, Watch
from yuloh.nn.layer.layers import Layer, stand_ins
from yuloh.program.ir import Program
from yuloh.program.variable import Variable
from yuloh.static.input_spec import InputSpec

MAX_CAPTURES = 32  # per function; calls that none of them suits then run eagerly
MAX_REFUSALS = 4
_MAX_SIGNATURES = 1024


@dataclass
class _Family:
    """The calls that differ only in the sizes of their tensors."""

    shapes: list[tuple[int, ...]]  # of the first call
    unknown: list[set[int]]  # for each tensor, the axes that have had other sizes
    calls: list[CompiledCall] = field(default_factory=list)
    refusals: list[Watch] = field(default_factory=list)  # the states in which a capture failed


class _Methods(dict["StaticFunction", "StaticFunction"]):
    """An object's own versions of the static methods of its class. A copy of the object starts without any."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


def _signature(leaf: Any) -> Any:
    kind = type(leaf)
    if kind in PLAIN:
        return kind, leaf or repr(leaf)  # which tells -0.0 from 0.0
    if is_input(leaf):
        return leaf._spec
    return id(leaf) if kind.__hash__ is None or isinstance(leaf, Tensor) else (kind, leaf)


class StaticFunction:
    """What `to_static` makes of a function or a method."""

    is_enabled = True
    tries_parts = True  # when it runs eagerly, it compiles the layers that it calls

    def __init__(
        self, function: Callable[..., Any], input_spec: Sequence[Any] | None = None, full_graph: bool = False
    ) -> None:
        functools.update_wrapper(
            self, function.dygraph_function if isinstance(function, StaticFunction) else function, updated=()
        )
        self._input_spec, self._full_graph = input_spec, full_graph
        self._proven: dict[Any, list[CompiledCall]] = {}  # by signature
        self._families: dict[Any, _Family] = {}
        self._captures: list[ConcreteProgram] = []
        self._latest: ConcreteProgram | None = None
        self._refusals = 0
        self.reasons: dict[str, None] = {}  # why calls have run eagerly
        self.parts: dict[Layer, StaticFunction] = {}  # for the layers that those calls use

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        method = types.MethodType(self.dygraph_function, instance)
        if current_mode().recorder:  # it will only be inlined
            return StaticFunction(method, self._input_spec, self._full_graph)
        methods = vars(instance).setdefault("_static_methods", _Methods())
        if self not in methods or methods[self].class_instance is not instance:
            methods[self] = StaticFunction(method, self._input_spec, self._full_graph)
        return methods[self]

    def __deepcopy__(self, memo: dict[int, Any]) -> StaticFunction:
        return StaticFunction(copy.deepcopy(self.dygraph_function, memo), self._input_spec, self._full_graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticFunction, (self.dygraph_function, self._input_spec, self._full_graph)

    @interruptible
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        if mode.recorder:
            return convert(self.dygraph_function)(*args, **kwargs)
        if not StaticFunction.is_enabled:
            return self.dygraph_function(*args, **kwargs)
        leaves: list[Any] = []
        shape = outline((args, kwargs), leaves)
        leaves = [
            to_tensor(leaf) if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc" else leaf for leaf in leaves
        ]
        inputs = list(filter(is_input, leaves))
        tensors = list(dict.fromkeys(inputs))
        if len(tensors) < len(inputs):
            shape = shape, *map(list(map(id, tensors)).index, map(id, inputs))
        key, unsuited = (mode, shape, *map(_signature, leaves)), None
        for call in self._proven.get(key, ()):
            if call.holds(tensors) and not call.aliases(tensors):
                try:
                    self._latest = call.concrete
                    return call.run(tensors, True)
                except BrokenAssumption:
                    unsuited = call
                    break
        return self._first_call(key, args, kwargs, leaves, tensors, unsuited)

    def _first_call(
        self, key: Any, args: Any, kwargs: Any, leaves: list[Any], tensors: list[Tensor], unsuited: CompiledCall | None
    ) -> Any:
        """Run a call that no program is known to suit: by one that does after all, by a new one, or eagerly."""
        arguments = filled(outline((args, kwargs), []), iter(leaves))
        objects = [leaf for leaf in leaves if not is_input(leaf)]
        family = self._family(key, arguments[0], leaves, tensors)
        known = [call for call in family.calls if call is not unsuited and call.fits(tensors) and call.holds(tensors)]
        for call in [*reversed(known), None]:
            if call is None:
                if self._refusals >= MAX_REFUSALS or any(watch.holds() for watch in family.refusals):
                    break
                if len(self._captures) >= MAX_CAPTURES:
                    self._explain(f"it has been captured {MAX_CAPTURES} times, as its arguments or state keep changing")
                    break
                try:
                    with using_mode(device=common_device(tensor._spec.device for tensor in tensors)):
                        call = self._capture(family, arguments, objects, tensors)
                except Exception as error:
                    if self._full_graph:
                        raise _located(error) from None
                    failure = f"{error}\n{users_line(error)}".rstrip()
                if call is None:
                    return self._refuse(family, failure, args, kwargs, objects)
            if call.aliases(tensors):
                self._explain("it writes to memory that one of its arguments shares")
                break
            try:
                self._latest, result = call.concrete, call.run(tensors, False)
            except BrokenAssumption as broken:
                if call not in known:
                    return self._refuse(family, f"a size read at {broken} depends on data", args, kwargs, objects)
            else:
                if len(self._proven) >= _MAX_SIGNATURES:
                    self._proven.clear()
                self._proven[key] = [call, *(other for other in self._proven.get(key, ()) if other is not call)]
                return result
        return self._eagerly(args, kwargs)

    def _family(self, key: Any, args: Any, leaves: list[Any], tensors: list[Tensor]) -> _Family:
        kinds = [(x.ndim, x.dtype, x.place, x.stop_gradient) if is_input(x) else _signature(x) for x in leaves]
        shapes = [tensor._spec.shape for tensor in tensors]
        if (family := self._families.get(name := (*key[:2], *kinds))) is None:
            pairs = (pair for both in zip(self._input_spec or (), args) for pair in zip(*map(leaves_of, both)))
            declared = {id(leaf): spec.shape for spec, leaf in pairs if isinstance(spec, InputSpec)}
            unknown = [{axis for axis, n in enumerate(declared.get(id(x), ())) if n < 0} for x in tensors]
            family = _Family(shapes, unknown)
            if len(self._families) < _MAX_SIGNATURES:
                self._families[name] = family
        for axes, first, shape in zip(family.unknown, family.shapes, shapes):
            axes.update(axis for axis, size in enumerate(shape) if size != first[axis])
        return family

    def _capture(self, family: _Family, arguments: Any, objects: list[Any], tensors: list[Tensor]) -> CompiledCall:
        # Sizes of 0 and 1 broadcast and squeeze unlike any other, so they get programs of their own.
        unknown = [
            {axis for axis in axes if axis < x.ndim and x.shape[axis] > 1} for axes, x in zip(family.unknown, tensors)
        ]
        call = None
        if any(unknown):
            with contextlib.suppress(Exception):  # the code may need real ints; if not, the same error comes again
                call = CompiledCall(self.dygraph_function, arguments, objects, unknown, self._full_graph)
        call = call or CompiledCall(self.dygraph_function, arguments, objects, (), self._full_graph)
        if family.calls:
            call.follow(family.calls[-1].watch.changed_slots() + family.calls[-1].followed)
        family.calls.append(call)
        self._captures.append(call.concrete)
        log.events.write(f"{self!r} captured for {[list(var.sizes) for var in call.concrete.inputs]}")
        log.show_code(self.dygraph_function)
        return call

    def _explain(self, reason: str) -> None:
        if reason not in self.reasons:
            log.events.write(message := f"{self!r} runs eagerly: {reason}")
            if self._full_graph:
                warnings.warn(message, stacklevel=5)
        self.reasons[reason] = None

    def _refuse(self, family: _Family, reason: str, args: Any, kwargs: Any, objects: list[Any]) -> Any:
        watch = Watch([self.dygraph_function, *objects])
        if self.tries_parts:
            for layer in watch.layers:
                if layer not in self.parts and layer is not self.class_instance and _is_worth_capturing(layer):
                    self.parts[layer] = StaticFunction(layer.forward)
        result = self._eagerly(args, kwargs)  # if this fails too, the fault is the call's and not the capture's
        self._explain(reason)
        family.refusals.append(watch)
        self._refusals += 1
        return result

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        token = stand_ins.set(self.parts)
        try:
            return self.dygraph_function(*args, **kwargs)
        finally:
            stand_ins.reset(token)

    # Inspection

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        """The function as it was written."""
        return vars(self)["__wrapped__"]

    @property
    def class_instance(self) -> Any:
        return getattr(self.dygraph_function, "__self__", None)

    @property
    def code(self) -> str:
        """The source of the function, with its control flow converted."""
        return converted_source(self.dygraph_function)

    def get_traced_count(self) -> int:
        return len(self._captures)

    def get_concrete_program(self, *args: Any, **kwargs: Any) -> tuple[ConcreteProgram, StaticFunction]:
        """The program for these InputSpecs, tensors and other arguments, and something that runs it."""
        return capture(self.dygraph_function, args, kwargs), self

    def concrete_program_specify_input_spec(self, input_spec: Sequence[Any] | None = None) -> ConcreteProgram:
        """The program for these specs, or else for those given to `to_static`, or else that of the latest call."""
        if (specs := self._input_spec if input_spec is None else input_spec) is not None:
            return capture(self.dygraph_function, specs)
        if self._latest is None:
            raise ValueError(f"{self!r} has no program yet: call it, or give to_static an input_spec")
        return self._latest

    @property
    def concrete_program(self) -> ConcreteProgram:
        if self._latest is None:
            self._latest = self.concrete_program_specify_input_spec()
        return self._latest

    @property
    def main_program(self) -> Program:
        return self.concrete_program.main_program

    @property
    def inputs(self) -> list[Variable]:
        return self.concrete_program.inputs

    @property
    def outputs(self) -> list[Variable]:
        return self.concrete_program.outputs

    def rollback(self) -> Callable[..., Any]:
        """Give back the original function. For a layer's method, also make the layer and its sublayers eager again."""
        if isinstance(owner := self.class_instance, Layer):
            for layer in owner.sublayers(include_self=True):
                for name in ("forward", getattr(self, "__name__", "forward")):
                    if isinstance(method := getattr(layer, name, None), StaticFunction):
                        setattr(layer, name, method.dygraph_function)
        return self.dygraph_function

    def __repr__(self) -> str:
        return f"to_static({getattr(self, '__qualname__', type(self.dygraph_function).__name__)})"


def _is_worth_capturing(layer: Layer) -> bool:
    """Each of our own layers without sublayers is about one operator already."""
    is_ours = type(layer).__module__.startswith("yuloh")
    return inspect.ismethod(layer.forward) and (bool(layer._sub_layers) or not is_ours)


def _located(error: Exception) -> Exception:
    if isinstance(error, CaptureError):
        error.args = (f"{error}\n{users_line(error)}\nWith full_graph=False this would run eagerly instead.",)
    return error
