"""The Python state that a function can read, noted so that a change to it is seen quickly."""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import operator
import pickle
import random
import sys
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from yuloh.core.rng import default_generator
from yuloh.core.tensor import Tensor
from yuloh.nn import Layer
from yuloh.nn.layer.members import Registry
from yuloh.optimizer import Optimizer
from yuloh.program.variable import Variable

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
MISSING = object()

_MOST_ITEMS = 4096  # a longer list is data rather than settings, and only its length is watched
_OPAQUE = sys.stdlib_module_names - {"__main__"} | {"numpy", "scipy", "PIL", "ml_dtypes", "rich", "_pytest"}
_OUR_MACHINERY = ("yuloh.core", "yuloh.engine", "yuloh.program", "yuloh.jit")
_ALWAYS_READ = ("forward", "__call__", "__getattr__", "__getitem__", "__iter__", "__len__", "__enter__", "__wrapped__")
_TENSOR_INTERNALS = frozenset({"_data", "_node", "_base", "_sharers", "_name"})
# What an optimizer fills in as it goes. Only the first two hold anything that a program uses.
_MADE_ON_DEMAND = (
    "_accumulators", "_master_weights", "_prepared", "_already_create_accumulator", "_first_values", "_is_recorded",
)  # fmt: skip


class _Attributes:
    """An object without a `__dict__`, such as a closure cell, as a mapping."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)


class Slot(NamedTuple):
    """A variable, an attribute or an item, and what it held."""

    holder: Any
    key: Any
    value: Any
    name: str

    @property
    def place(self) -> tuple[int, Any]:
        return id(self.holder.owner if type(self.holder) is _Attributes else self.holder), self.key

    def get(self) -> Any:
        try:
            return self.holder[self.key]
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        if isinstance(self.holder, list) and self.key >= len(self.holder):
            self.holder.append(value)
        else:
            self.holder[self.key] = value

    def holds(self) -> bool:
        now, then = self.get(), self.value
        return now is then or (type(now) is type(then) and type(now) in PLAIN and now == then)


class _Probe(NamedTuple):
    """State that is compared by value."""

    read: Callable[[], Any]
    write: Callable[[Any], Any]
    value: Any
    name: str

    def holds(self) -> bool:
        return self.read() == self.value


def _probe(read: Callable[[], Any], write: Callable[[Any], Any], name: str) -> _Probe:
    return _Probe(read, write, read(), name)


def _numpy_state(source: Any) -> tuple[Any, ...]:
    kind, keys, *rest = source.get_state()
    return kind, keys.tolist(), *rest


def _refill(container: Any, items: Any) -> None:
    if isinstance(container, dict):
        for key in container.keys() - items.keys():
            del container[key]
        container.update(items)
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that code mentions, and the strings that it might give to `getattr`."""
    nested = [_names_in(item) for item in code.co_consts if isinstance(item, types.CodeType)]
    return frozenset(code.co_names).union(*nested, (item for item in code.co_consts if isinstance(item, str)))


@functools.lru_cache(4096)
def _globals_in(code: types.CodeType) -> frozenset[str]:
    nested = [_globals_in(item) for item in code.co_consts if isinstance(item, types.CodeType)]
    return frozenset(step.argval for step in dis.get_instructions(code) if "GLOBAL" in step.opname).union(*nested)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


class Watch:
    """All that can be reached from some objects, through the attributes and globals that reachable code mentions.

    An optimizer makes its accumulators while it is captured, so those are watched only once `settled`.
    """

    def __init__(self, roots: Iterable[Any], settled: bool = True) -> None:
        self.slots: list[Slot] = []
        self.containers: list[tuple[Any, Any, str]] = []  # each with a copy of its items, and its name
        self.probes: list[_Probe] = []
        self.layers: list[Layer] = []
        self.variables: list[Variable] = []
        self._generators = [
            _probe(random.getstate, random.setstate, "the state of random"),
            _probe(functools.partial(_numpy_state, np.random), np.random.set_state, "the state of numpy.random"),
            _probe(default_generator.get_state, default_generator.set_state, "the random seed"),
        ]
        self._settled, self._names, self._users_names = settled, set(_ALWAYS_READ), set[str]()
        self._seen: dict[int, Any] = {}
        self._in_tuples: set[int] = set()
        self._queue = [(root, "an argument") for root in roots]
        self._unread: list[tuple[Any, Any, str]] = []  # owners, holders and keys that no code has mentioned so far
        while self._queue:
            while self._queue:
                self._visit(*self._queue.pop())
            unread, self._unread = self._unread, []
            for owner, holder, key in unread:
                self._offer(owner, holder, key)
        self._unread = []
        self.forget(())

    def _note(self, holder: Any, key: Any, name: str) -> None:
        if (value := Slot(holder, key, None, name).get()) is not MISSING:
            self.slots.append(Slot(holder, key, value, name))
            self._queue.append((value, name))

    def _offer(self, owner: Any, holder: Any, key: str) -> None:
        """Watch an attribute, if some code may read it."""
        if isinstance(owner, Optimizer) and key in _MADE_ON_DEMAND:
            read = self._settled and key in _MADE_ON_DEMAND[:2]
        elif isinstance(owner, Optimizer) and key == "_learning_rate":  # a program asks for it at each run
            read = isinstance(holder[key], Tensor) or not self._users_names.isdisjoint((key, "get_lr"))
        else:
            read = key in self._names or (isinstance(owner, Layer) and "getattr" in self._users_names)
        if not read:
            self._unread.append((owner, holder, key))
        elif isinstance(owner, type) and _package(owner.__module__) == "yuloh":
            self._queue.append((vars(owner)[key], key))
        else:
            self._note(holder, key, f"attribute {key}")

    def _visit(self, item: Any, name: str) -> None:
        kind = type(item)
        if kind in PLAIN or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        if issubclass(kind, Variable):
            self.variables.append(item)
        elif issubclass(kind, Tensor):
            self._note(vars(item), "_spec", f"the type or stop_gradient of {name}")
            self._unread += [(item, vars(item), key) for key in vars(item).keys() - _TENSOR_INTERNALS - {"_spec"}]
        elif kind is np.ndarray:
            self.add_array(lambda: item, name)
        elif kind is np.random.Generator:
            state = Slot(_Attributes(item.bit_generator), "state", None, name)
            self._generators.append(
                _probe(lambda: pickle.dumps(state.get()), lambda s: state.set(pickle.loads(s)), name)
            )
        elif kind is np.random.RandomState:
            self._generators.append(_probe(functools.partial(_numpy_state, item), item.set_state, name))
        elif kind is random.Random:
            self._generators.append(_probe(item.getstate, item.setstate, name))
        elif kind is types.FunctionType:
            self._visit_function(item)
        elif issubclass(kind, tuple | list | dict | set | collections.deque):
            self._visit_container(item, name)
        elif issubclass(kind, types.MethodType | functools.partial | property | staticmethod | classmethod):
            parts = ("__func__", "__self__", "func", "args", "keywords", "fget")
            self._queue += [(getattr(item, part, None), name) for part in parts]
        elif issubclass(kind, type):
            if _package(item.__module__) not in _OPAQUE:
                self._unread += [
                    (item, _Attributes(item) if _is_data(v) else vars(item), k) for k, v in vars(item).items()
                ]
                self._queue += [(base, name) for base in item.__bases__]
        elif issubclass(kind, types.ModuleType):
            if _package(item.__name__) not in _OPAQUE | {"yuloh", "paddle"}:
                self._unread += [(item, vars(item), key) for key in vars(item)]
        else:
            self._visit_object(item, name)

    def _visit_function(self, function: types.FunctionType) -> None:
        home, names = function.__globals__.get("__name__"), _names_in(function.__code__)
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        for name, cell in cells:
            self._note(_Attributes(cell), "cell_contents", f"variable {name}")
        if _package(home) in _OPAQUE or hasattr(function, "operator"):
            return
        self._names |= names
        mentioned = {
            name: function.__globals__[name] for name in _globals_in(function.__code__) & function.__globals__.keys()
        }
        if _package(home) == "yuloh":  # its helpers may read attributes too
            self._queue += [
                (f, name) for name, f in mentioned.items() if getattr(f, "__globals__", 0) is function.__globals__
            ]
            return
        self._users_names |= names
        self._queue += [(function.__defaults__, "a default"), (function.__kwdefaults__, "a default")]
        self._unread += [(function, vars(function), key) for key in vars(function)]
        for name in mentioned:
            self._note(function.__globals__, name, f"global {name}")

    def _visit_container(self, item: Any, name: str) -> None:
        if isinstance(item, tuple):
            self._queue += [(part, name) for part in item[:_MOST_ITEMS]]
            self._in_tuples.update(map(id, item[:_MOST_ITEMS]))
            return
        self.containers.append((item, dict(item) if isinstance(item, dict) else list(item), name))
        if isinstance(item, dict) and type(item).__getitem__ is not dict.__getitem__:
            return
        if isinstance(item, set) and item:
            self.probes.append(_probe(item.copy, functools.partial(_refill, item), name))
        elif len(item) <= _MOST_ITEMS:
            holder = _Items(item) if isinstance(item, collections.defaultdict) else item
            for key in item if isinstance(item, dict) else range(len(item)):
                self._note(holder, key, f"attribute {key}" if isinstance(item, Registry) else name)

    def _visit_object(self, item: Any, name: str) -> None:
        kind, is_layer = type(item), isinstance(item, Layer)
        if kind.__module__.startswith(_OUR_MACHINERY) and not is_layer:
            self._queue.append((getattr(item, "__wrapped__", None), name))
            return
        if _package(kind.__module__) in _OPAQUE and kind.__name__ not in ("SimpleNamespace", "Namespace"):
            return
        self._queue.append((kind, name))
        self._unread += [(item, _Attributes(item), key) for key in getattr(kind, "__slots__", ())]
        if isinstance(attributes := getattr(item, "__dict__", None), dict):
            self.containers.append((attributes, dict(attributes), f"the attributes of a {kind.__name__}"))
            self._unread += [(item, attributes, key) for key in attributes]
        if is_layer:
            self.layers.append(item)
            self._names |= {"_parameters", "_buffers", "_sub_layers"}

    def add_array(self, get: Callable[[], np.ndarray], name: str) -> None:
        def write(content: bytes) -> None:
            get()[...] = np.frombuffer(content, get().dtype).reshape(get().shape)

        if not get().dtype.hasobject:
            self.probes.append(_probe(lambda: get().tobytes(), write, name))

    def forget(self, places: Iterable[tuple[int, Any]]) -> None:
        """Stop watching some slots. A key of MISSING stands for the length of the holder."""
        places = set(places)
        self.slots = list({slot.place: slot for slot in self.slots if slot.place not in places}.values())
        self.containers = [entry for entry in self.containers if (id(entry[0]), MISSING) not in places]
        self._holders, self._keys, self._values = ([slot[field] for slot in self.slots] for field in range(3))
        self._sized, self._lengths = [entry[0] for entry in self.containers], [len(e[1]) for e in self.containers]

    def holds(self) -> bool:
        """Whether all is as it was. This runs at every call, so the usual case loops in C."""
        try:
            same = all(map(operator.is_, map(operator.getitem, self._holders, self._keys), self._values))
        except (LookupError, AttributeError, ValueError):
            return False
        return (
            (same or all(map(Slot.holds, self.slots)))
            and list(map(len, self._sized)) == self._lengths
            and all(map(_Probe.holds, self.probes))
        )

    def changed_slots(self) -> list[Slot]:
        return [slot for slot in self.slots if not slot.holds()]

    def slots_of(self, tensor: Tensor, places: Collection[tuple[int, Any]]) -> list[Slot]:
        """The slots that hold a tensor, provided that it can be reached only through those at `places`."""
        slots = [slot for slot in self.slots if slot.value is tensor]
        return slots if id(tensor) not in self._in_tuples and all(slot.place in places for slot in slots) else []

    def resized(self) -> list[tuple[Any, Any, str]]:
        return [entry for entry in self.containers if len(entry[0]) != len(entry[1])]

    def changed_probes(self) -> list[_Probe]:
        return [probe for probe in self.probes + self._generators if not probe.holds()]

    def changes(self) -> list[str]:
        """The names of what has changed, random number generators included."""
        entries: list[Any] = [*self.changed_slots(), *self.resized(), *self.changed_probes()]
        return [entry[-1] for entry in entries]

    def restore(self) -> None:
        for container, items, _ in self.resized():
            _refill(container, items)
        for slot in self.changed_slots():
            with contextlib.suppress(TypeError):  # a method of a class
                slot.set(slot.value)
        for probe in self.changed_probes():
            probe.write(probe.value)


class _Items:
    """A defaultdict that is not filled by being read."""

    def __init__(self, items: dict[Any, Any]) -> None:
        self.items = items

    def __getitem__(self, key: Any) -> Any:
        return self.items.get(key, MISSING)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value


def _is_data(member: Any) -> bool:
    return not hasattr(type(member), "__get__")
