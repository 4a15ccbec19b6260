"""The operator registry: one formula over engine values becomes the public function, in every mode."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import AliasedSource
from yuloh.core.conversion import as_tensor, plain
from yuloh.core.errors import USER_ERRORS, blame
from yuloh.core.mode import CastPolicy, Live, Mode, current_mode, using_mode
from yuloh.core.packing import packing
from yuloh.core.place import Place, common_device, is_pinned
from yuloh.core.plan import Traced, build_plan
from yuloh.core.spec import Spec
from yuloh.core.tensor import EagerTensor, Tensor
from yuloh.core.watching import Watched, Watcher, watchers
from yuloh.engine.dtypes import NUMBER_TYPES, USUAL, category
from yuloh.engine.families import Family
from yuloh.engine.graph import Graph, Type, Value
from yuloh.engine.source import listed

OPERATORS: dict[str, Operator] = {}
MAX_PLANS = 2048  # per operator; the older half goes when it is reached

# While set, this is called with an operator and its arguments in place of the operator's formula.
stand_in: ContextVar[Callable[[Operator, dict[str, Any]], Any] | None] = ContextVar("stand_in", default=None)

_INPUT_ANNOTATIONS = {"Value": False, "Operand": False, "Sequence[Value]": True}  # whether it is a list
# Mixed precision narrows their data, and never their weights or statistics.
NORMS = {"batch_norm", "instance_norm", "layer_norm", "group_norm", "rms_norm"}
_SCALAR_ANNOTATIONS = {"bool", "int", "float", "str", "None"}


class Applied(NamedTuple):
    """What a formula gave."""

    results: list[Value | None]
    updates: dict[str, Value]  # new values for inputs, by parameter
    container: type | None  # list or tuple, if the results come in one

    def pack(self, items: Sequence[Any]) -> Any:
        """One item per result, put together as the caller gets them."""
        return self.container(items) if self.container else items[0] if items else None


class Operator:
    """An operator's name, slots and formula, and the plans made from it so far. See `operator`."""

    has_effects = False  # a program runs it even if nothing reads its results
    is_twin = False  # where a gradient is wanted, it also returns its updated input, with a history

    def __init__(
        self,
        type: str,
        body: Callable[..., Any],
        names: Mapping[str, str],
        outputs: Sequence[str],
        updates: Sequence[str],
        view: bool,
        run: Callable[..., Any] | None,
        sparse: Sequence[str] = (),
    ) -> None:
        self.run, self.sparse = run, sparse
        self.type, self.body, self.outputs, self.updates, self.view = type, body, outputs, updates, view
        self.name = body.__name__.strip("_")
        self.signature = inspect.signature(body)
        self.parameters = self.signature.parameters
        annotations = {name: str(p.annotation).removesuffix(" | None") for name, p in self.parameters.items()}
        self.is_list = {
            name: _INPUT_ANNOTATIONS[text] for name, text in annotations.items() if text in _INPUT_ANNOTATIONS
        }
        # From parameter names to Paddle's names for the slots and attributes.
        self.inputs = {name: names.get(name, name.title().replace("_", "")) for name in self.is_list}
        self.attributes = {
            name: names.get(name, name) for name in self.parameters if name not in (*self.inputs, "name", "out")
        }
        self.scalars = {name for name in self.attributes if set(annotations[name].split(" | ")) <= _SCALAR_ANNOTATIONS}
        self.plans: dict[Any, Callable[..., Any]] = {}
        self.family = Family()
        self.twin: Operator | None = None  # the same formula, written into its first input

    def dispatcher(self) -> Callable[..., Any]:
        """The public function: one dictionary lookup, then the plan. Anything unusual goes to `call`."""
        source = AliasedSource(self.body.__name__, self.signature)
        spec = f"{{0}}._spec if {source.call(isinstance, '{0}', source.refer(EagerTensor))} else {{0}}.__class__"
        as_tuple, key = source.refer(tuple), [source.call(current_mode)]
        for name, is_list in self.is_list.items():
            key.append(source.call(_specs, name) if is_list else spec.format(name))
        for name in self.attributes:
            frozen = f"{as_tuple}({name}) if {source.call(isinstance, name, source.refer(list))} else {name}"
            key.append(name if name in self.scalars else frozen)
        key += ["out"] if "out" in self.parameters else []
        source.add(
            f"try: _plan = {source.refer(self.plans)}[{listed(key)}]",
            f"except {source.refer((KeyError, TypeError, AttributeError))}: pass",
            f"else: return _plan({', '.join(self.inputs)})",
            "return " + source.call(self.call, "{" + ", ".join(f"{name!r}: {name}" for name in self.parameters) + "}"),
        )
        function: Any = functools.wraps(self.body)(source.build())
        function.__code__ = function.__code__.replace(co_name=self.body.__name__)
        function.operator = self
        return function

    def call(self, arguments: dict[str, Any]) -> Any:
        mode = current_mode()
        if mode.tracing:
            return self._formula({name: self._traced(name, item) for name, item in arguments.items()})
        out = arguments.get("out")
        try:
            beside = next((item for name in self.inputs if isinstance(item := arguments[name], EagerTensor)), None)
            for name in self.inputs:
                arguments[name] = self._input(name, arguments[name], beside)
            if mode.recorder:
                return delivered_to(mode.recorder.record(self, arguments), out)
            for name in self.attributes:
                arguments[name] = self.attribute(name, arguments[name])
            if self.run:
                return self.run(**arguments)
            inputs = [arguments[name] for name in self.inputs]
            key = (mode, *map(_signature, inputs), *(arguments[name] for name in self.attributes))
            key += (None,) if "out" in arguments else ()
            if (plan := self.plans.get(key)) is None:
                plan = self._plan(mode, arguments | {"out": None} if out is not None else arguments)
                if len(self.plans) >= MAX_PLANS:
                    for old in list(self.plans)[: MAX_PLANS // 2]:
                        self.plans.pop(old, None)
                plan = self.plans[key] = self._as_watched(plan)
        except USER_ERRORS as error:
            blame(self.name, error)
            raise
        return delivered_to(plan(*inputs), out)

    def _as_watched(self, plan: Callable[..., Any]) -> Callable[..., Any]:
        """The plan, reporting its calls just if someone is watching."""
        bare = plan.function if isinstance(plan, Watched) else plan
        if not watchers:
            return bare
        updated = [index for index, name in enumerate(self.inputs) if name in self.updates]
        return Watched(self.name, bare, lambda inputs: [inputs[index] for index in updated])

    def _formula(self, arguments: dict[str, Any]) -> Any:
        return other(self, arguments) if (other := stand_in.get()) else self.body(**arguments)

    def _traced(self, name: str, item: Any) -> Any:
        """An argument as one formula passes it to another."""
        return E.as_value(item) if self.is_list.get(name) is False and item is not None else item

    def _input(self, name: str, item: Any, beside: Tensor | None) -> Any:
        if item is None:
            if not str(self.parameters[name].annotation).endswith("None"):
                raise TypeError(f"{name} must be a tensor, got None")
            return None
        if self.is_list[name] and not (isinstance(item, Tensor) and item.is_dense_tensor_array_type()):
            return [as_tensor(element, beside) for element in item]
        item = item.item() if isinstance(item, np.generic) else item
        return item if type(item) in NUMBER_TYPES or type(item) is Live else as_tensor(item, beside)

    def attribute(self, name: str, item: Any) -> Any:
        if isinstance(item, Tensor) and item.size == 1 and name in self.scalars:
            return item.item()
        return plain(item)

    def apply(self, arguments: dict[str, Any], casting: CastPolicy | None = None) -> Applied:
        """Run the formula on values."""
        arguments = {name: self._traced(name, item) for name, item in arguments.items()}
        with using_mode(tracing=True):
            returned = self._formula(self._cast(arguments, casting) if casting else arguments)
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        shown = len(results) - len(self.updates)
        updates = {
            name: _fitted(value, name, arguments[name])
            for name, value in zip(self.updates, results[shown:])
            if value is not None
        }
        many = isinstance(returned, list | tuple) and (shown > 1 or not self.updates)
        container = None if not many else list if isinstance(returned, list) else tuple
        return Applied([None if value is None else _strong(value) for value in results[:shown]], updates, container)

    def _cast(self, arguments: dict[str, Any], casting: CastPolicy) -> dict[str, Any]:
        """The inputs in the precision that mixed-precision training asks of this operator."""
        given = {
            name: arguments[name] for name in self.inputs if arguments[name] is not None and name not in self.updates
        }
        values = [value for name, item in given.items() for value in (item if self.is_list[name] else [item])]
        floats = [value for value in values if value.dtype in (E.FLOAT32, *E.HALVES)]
        if not (floats and (dtype := casting(self.type, tuple(value.dtype for value in floats)))):
            return arguments
        if self.type in NORMS and dtype in E.HALVES:
            floats = floats[:1]

        def cast(item: Any) -> Any:
            return list(map(cast, item)) if isinstance(item, list) else E.cast(item, dtype) if item in floats else item

        return arguments | {name: cast(item) for name, item in given.items()}

    def _plan(self, mode: Mode, arguments: dict[str, Any]) -> Callable[..., Any]:
        items: dict[str, Any] = {}  # each tensor and number, by the expression that finds it among the arguments
        found: dict[str, Any] = {}  # for each input, that expression or a tuple of them
        for name in self.inputs:
            if isinstance(item := arguments[name], list):
                found[name] = tuple(f"{name}[{index}]" for index in range(len(item)))
                items.update(zip(found[name], item))
            elif item is not None:
                items[name], found[name] = item, name
        specs = {index: item._spec for index, item in enumerate(items.values()) if isinstance(item, Tensor)}
        devices = [spec.device for spec in specs.values()]
        # What is written or viewed in pinned memory must stay there.
        device = devices[0] if (self.view or self.updates) and len(set(devices)) == 1 else common_device(devices)
        if any(other is not device for other in devices):
            return self._moving_to(Place(device), arguments)
        tracked = [index for index, spec in specs.items() if mode.grad and spec.requires_grad]

        def planned(types: Sequence[Type], attributes: Sequence[Any]) -> Callable[..., Any]:
            values = dict(zip(items, map(Value, types)))
            given = dict.fromkeys(self.inputs) | {
                name: [values[each] for each in where] if isinstance(where, tuple) else values[where]
                for name, where in found.items()
            }
            applied = self.apply(arguments | given | dict(zip(self.attributes, attributes)), mode.casting)
            outputs = [*(value for value in applied.results if value is not None), *applied.updates.values()]
            updates = [list(items).index(name) for name in applied.updates]
            graph = Graph(list(values.values()), outputs)

            def pack(names: list[str]) -> str:
                remaining = iter(names)
                packed = applied.pack(["None" if value is None else next(remaining) for value in applied.results])
                return str(packed).replace("'", "")

            traced = Traced(self.name, graph, device, list(items), tracked, updates, self.view)
            if self.is_twin and tracked:
                return build_plan(replace(traced, updates=(), in_place=True), list(self.inputs), "".join)
            return build_plan(traced, list(self.inputs), pack)

        key = (mode, device, *map(found.get, self.inputs), *tracked)
        types, attributes = tuple(map(_type_of, items.values())), tuple([arguments[name] for name in self.attributes])
        plan = self.family.planned(planned, key, types, attributes)
        return packing(plan) if mode.packing else plan

    def _moving_to(self, place: Place, arguments: dict[str, Any]) -> Callable[..., Any]:
        """The plan for inputs of which some are in pinned memory."""
        attributes = {name: item for name, item in arguments.items() if name not in self.inputs}

        def moved(item: Any) -> Any:
            if isinstance(item, list | tuple):
                return list(map(moved, item))
            return item.to(place) if isinstance(item, Tensor) else item

        def run(*inputs: Any) -> Any:
            given = dict(zip(self.inputs, inputs))
            copies = {name: moved(item) for name, item in given.items()}
            result = self.call(attributes | copies)
            for name in self.updates:
                if copies[name] is not given[name]:
                    given[name].set_value(copies[name])
            return result

        return run


@contextlib.contextmanager
def casting_formulas(casting: CastPolicy | None) -> Iterator[None]:
    """Mixed precision for the operators that a formula calls, where the formula is not itself an operator."""
    token = casting and stand_in.set(lambda operator, arguments: operator.body(**operator._cast(arguments, casting)))
    try:
        yield
    finally:
        if token:
            stand_in.reset(token)


def delivered_to(result: Any, out: Any) -> Any:
    if out is None:
        return result
    for target, tensor in zip(out, result, strict=True) if isinstance(out, list | tuple) else [(out, result)]:
        target._receive(tensor)
    return out


def _specs(tensors: Any) -> Any:
    return tuple([tensor._spec for tensor in tensors]) if isinstance(tensors, list | tuple) else type(tensors)


def _signature(item: Any) -> Any:
    if isinstance(item, list):
        return _specs(item)
    return item._spec if isinstance(item, Tensor) else type(item)


def _type_of(item: Any) -> Type:
    return item._spec.type if isinstance(item, Tensor) else Type((), NUMBER_TYPES[type(item)], weak=True)


def _strong(value: Value) -> Value:
    return E.cast(value, USUAL[category(value.dtype)]) if value.type.weak else value


def _fitted(value: Value, name: str, target: Value) -> Value:
    if target.type.weak:
        raise TypeError(f"{name} is updated in place, so it must be a tensor")
    return E.broadcast_to(E.cast(value, target.dtype), target.shape)


def operator(
    type: str,
    *,
    names: Mapping[str, str] | None = None,
    outputs: Sequence[str] = ("Out",),
    updates: Sequence[str] = (),
    view: bool = False,
    run: Callable[..., Any] | None = None,
    sparse: Sequence[str] = (),
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a formula under Paddle's name for the operator, and give back the public function.

    Parameters annotated `Value`, `Operand` or `Sequence[Value]`, each perhaps `| None`, are inputs: callers pass
    tensors or numbers, and the formula sees a Value of their type. `name` and `out` are dealt with here. Any other
    parameter is an attribute: the formula sees it as hashable Python data, and runs again for each new value, so
    what changes from step to step must be an input. Attributes that compare equal, like 1 and 1.0, share a plan.

    A formula returns a Value, or a tuple or list of them. Called from another formula, it is simply inlined.

    `names` gives Paddle's names for slots and attributes where they differ from the parameter's (`x` is `X`).
    `updates` lists inputs that the last results overwrite in place; those results are not returned, and a None
    among them leaves its input alone. With `view`, the results share the first input's memory.

    `run`, a function on tensors with the same parameters, does what no formula can, such as giving a sparse
    gradient. The formula then only tells a program the types of the results, and `sparse` lists the slots that hold
    selected rows: outputs, or gradients like "W@GRAD".
    """

    def register(body: Callable[..., Any]) -> Callable[..., Any]:
        if type in OPERATORS:
            raise ValueError(f"there is already an operator named {type}")
        OPERATORS[type] = Operator(type, body, names or {}, outputs, updates, view, run, sparse)
        return OPERATORS[type].dispatcher()

    return register


def forget_plans() -> None:
    """For when a setting changes that formulas read, such as the default dtype."""
    for registered in _with_twins():
        registered.plans.clear()
        registered.family.clear()


def forget_placeless_plans() -> None:
    """For when the default device changes. That decides where an operator runs if none of its inputs does."""

    def names_device(key: Any) -> bool:
        return any(map(names_device, key)) if type(key) is tuple else type(key) is Spec and not is_pinned(key.device)

    for registered in _with_twins():
        for key in [key for key in list(registered.plans) if not names_device(key)]:
            registered.plans.pop(key, None)


def _with_twins() -> list[Operator]:
    return [each for registered in OPERATORS.values() for each in (registered, registered.twin) if each]


def watch(watcher: Watcher, unfused: bool = False) -> None:
    """Call `watcher` after each operator, in any thread. With `unfused`, programs run an operator at a time."""
    watchers[watcher] = unfused
    _rewrap_plans()


def unwatch(watcher: Watcher) -> None:
    if watchers.pop(watcher, None) is not None:
        _rewrap_plans()


def _rewrap_plans() -> None:
    for registered in _with_twins():
        registered.plans.update({key: registered._as_watched(plan) for key, plan in list(registered.plans.items())})
