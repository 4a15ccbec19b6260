"""What a layer owns: registering parameters, buffers and sublayers, and walking the tree that they form."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, Self

from yuloh.core.aliases import aliased
from yuloh.core.errors import Mistyped
from yuloh.core.parameter import Parameter, Trainable
from yuloh.core.tensor import Tensor

_ABSENT = object()
_REGISTRIES = ("_parameters", "_sub_layers", "_buffers")


class Registry(dict[str, Any]):
    """A layer's members of one kind. Each is mirrored as an ordinary attribute, so reading it runs no Python code.

    Libraries edit these dictionaries directly, which is why the mirroring is here and not in the layer.
    """

    def __init__(self, owner: Members, members: Any = ()) -> None:
        self._owner = weakref.ref(owner)  # a cycle would keep a discarded model's memory until the next collection
        self.update(members)

    def _attributes(self, name: str) -> dict[str, Any]:
        """Where to mirror `name`: nowhere, if that would hide something else, such as a method."""
        if (owner := self._owner()) is None or not isinstance(name, str):
            return {}
        attributes = vars(owner)
        is_free = attributes[name] is self.get(name, _ABSENT) if name in attributes else not hasattr(type(owner), name)
        return attributes if is_free else {}

    def __setitem__(self, name: str, member: Any) -> None:
        self._attributes(name)[name] = member
        super().__setitem__(name, member)

    def __delitem__(self, name: str) -> None:
        self._attributes(name).pop(name, None)
        super().__delitem__(name)

    def pop(self, name: str, *default: Any) -> Any:
        self._attributes(name).pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name = next(reversed(self), "")
        return name, self.pop(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    # dict's own versions bypass the methods above.
    update: Any = MutableMapping.update
    setdefault: Any = MutableMapping.setdefault
    clear: Any = MutableMapping.clear


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    """The part of `Layer` that holds other things. Assigning a parameter, a layer or a tensor registers it."""

    _parameters: dict[str, Any]
    _sub_layers: dict[str, Any]
    _buffers: dict[str, Any]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self) -> None:
        self._parameters, self._sub_layers, self._buffers = {}, {}, {}
        self._non_persistable_buffer_names_set: set[str] = set()

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if name in _REGISTRIES:
            members = dict(value)
            attributes.get(name, {}).clear()
            value = Registry(self, members)
        elif (kind := self._registry_for(name, value)) is not None:
            self._require_init()
            if name not in attributes[kind]:
                self._forget_member(name)
                if kind == "_buffers":
                    self._non_persistable_buffer_names_set.add(name)
            attributes[kind][name] = value
        object.__setattr__(self, name, value)

    def _registry_for(self, name: str, value: Any) -> str | None:
        """Which registry an assignment goes to, if any."""
        if isinstance(getattr(type(self), name, None), property):
            return None
        if isinstance(value, Trainable):
            return "_parameters"
        if isinstance(value, Members) and name not in vars(self).get("_parameters", ()):
            return "_sub_layers"
        for kind, wanted in zip(_REGISTRIES, (Trainable, Members, Tensor)):
            if name in vars(self).get(kind, ()):
                if not isinstance(value, wanted | None):
                    raise TypeError(f"{name!r} is one of the layer's {kind[1:]} and cannot be a {type(value).__name__}")
                return kind
        return "_buffers" if isinstance(value, Tensor) else None

    def _require_init(self) -> None:
        if "_buffers" not in vars(self):
            raise ValueError(f"{type(self).__name__} must call super().__init__() before it is given members")

    def _forget_member(self, name: str) -> None:
        for kind in _REGISTRIES:
            vars(self)[kind].pop(name, None)
        self._non_persistable_buffer_names_set.discard(name)
        vars(self).pop(name, None)

    def __delattr__(self, name: str) -> None:
        if any(name in vars(self).get(kind, ()) for kind in _REGISTRIES):
            self._forget_member(name)
        else:
            object.__delattr__(self, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({kind: Registry(self, state[kind]) for kind in _REGISTRIES})

    def _register_tensor(self, kind: str, name: str, tensor: Any, wanted: type) -> None:
        self._require_init()
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name cannot be empty or contain a dot, got {name!r}")
        if hasattr(self, name) and name not in vars(self)[kind]:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        if not isinstance(tensor, wanted | None):
            raise TypeError(f"{name!r} must be a {wanted.__name__} or None, got {type(tensor).__name__}")
        vars(self)[kind][name] = tensor

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Register a parameter, and return it."""
        self._register_tensor("_parameters", name, parameter, Trainable)
        return parameter

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self.add_parameter(name, param)

    @aliased
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. If `persistable`, it is part of the state dict."""
        self._register_tensor("_buffers", name, tensor, Tensor)
        transient = self._non_persistable_buffer_names_set
        (transient.discard if persistable else transient.add)(name)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Register a layer, and return it."""
        self._require_init()
        if not isinstance(sublayer, Members | None):
            raise Mistyped(f"sublayer {name!r} must be a Layer or None, got {type(sublayer).__name__}")
        self._sub_layers[name] = sublayer
        return sublayer

    def add_module(self, name: str, module: Any) -> None:
        self.add_sublayer(name, module)

    register_module = add_module

    @property
    def _modules(self) -> dict[str, Any]:
        return self._sub_layers

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """The direct sublayers, each once."""
        seen = {id(None)}
        for name, layer in list(self._sub_layers.items()):
            if id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Any]:
        """`named_children` without the names."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """All the layers below this one, parents first, with dotted names. Those in `layers_set` are left out."""
        layers_set = set() if layers_set is None else layers_set
        if include_self:
            if self in layers_set:
                return
            if remove_duplicate:
                layers_set.add(self)
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                yield from layer.named_sublayers(joined(prefix, name), True, layers_set, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """All the layers below this one, parents first, each once."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Any]:
        return iter(self.sublayers(include_self=True))

    def _named_tensors(self, kind: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = {id(None)}
        for path, layer in self.named_sublayers(prefix, True, None, once) if deep else [(prefix, self)]:
            for name, tensor in list(vars(layer)[kind].items()):
                if id(tensor) not in seen:
                    if once:
                        seen.add(id(tensor))
                    yield joined(path, name), tensor

    @aliased
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """`parameters`, each after its dotted name."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @aliased
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """`buffers`, each after its dotted name."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @aliased
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """The parameters of this layer and those below it, each once."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @aliased
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """The buffers of this layer and those below it, each once."""
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def _find_member(self, kind: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_sublayer(path)
        if name not in vars(owner)[kind]:
            raise AttributeError(f"{type(owner).__name__} has no {name!r} among its {kind[1:]}")
        return vars(owner)[kind][name]

    def get_sublayer(self, target: str) -> Any:
        """The layer with a dotted name. The empty name means this one."""
        return self._find_member("_sub_layers", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        return self._find_member("_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        return self._find_member("_buffers", target)

    @aliased
    def set_sublayer(self, target: str, layer: Any, strict: bool = False) -> None:
        """Put a layer at a dotted name. With `strict`, there must be one there already."""
        if not target or not isinstance(layer, Members):
            raise ValueError(f"set_sublayer needs a name and a Layer, got {target!r} and {type(layer).__name__}")
        if strict:
            self.get_sublayer(target)
        path, _, name = target.rpartition(".")
        setattr(self.get_sublayer(path), name, layer)

    get_submodule, set_submodule = get_sublayer, set_sublayer

    def apply(self, fn: Any) -> Self:
        """Call `fn` on every layer, children before their parent."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self
