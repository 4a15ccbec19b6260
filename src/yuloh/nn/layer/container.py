"""Layers that hold other layers, or parameters, by position or by name."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from yuloh.core.aliases import aliased
from yuloh.core.parameter import Parameter
from yuloh.nn.layer.layers import Layer

__all__ = ["Sequential", "LayerList", "LayerDict", "ParameterList", "ParameterDict"]


class _Container(Layer):
    @property
    def _registry(self) -> dict[str, Any]:
        return self._sub_layers

    def _put(self, name: str, item: Any) -> None:
        self.add_sublayer(name, item)

    def __len__(self) -> int:
        return len(self._registry)


class _OfParameters(_Container):
    @property
    def _registry(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, item: Any) -> None:
        self.add_parameter(name, item)


class _List(_Container):
    """Items are named by their positions, unless they were given names."""

    def _key_at(self, index: Any) -> str:
        if isinstance(index, str):
            return index
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of length {len(self)}")
        return list(self._registry)[index]

    def _renumber(self, entries: list[tuple[str, Any]]) -> None:
        self._registry.clear()
        for position, (name, item) in enumerate(entries):
            self._put(str(position) if name.isdigit() else name, item)

    def _new_list(self, items: list[Any]) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        return self._new_list(list(self)[index]) if isinstance(index, slice) else self._registry[self._key_at(index)]

    def __setitem__(self, index: Any, item: Any) -> None:
        self._put(self._key_at(index), item)

    def __delitem__(self, index: Any) -> None:
        for name in list(self._registry)[index] if isinstance(index, slice) else [self._key_at(index)]:
            del self._registry[name]
        self._renumber(list(self._registry.items()))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._registry.values())

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._new_list([*self, *other])

    def _append(self, item: Any) -> Self:
        position = len(self)
        while str(position) in self._registry:  # a name that the user chose
            position += 1
        self._put(str(position), item)
        return self

    def _insert(self, index: int, item: Any) -> Self:
        if not -len(self) <= index <= len(self):
            raise IndexError(f"cannot insert at {index} in a {type(self).__name__} of length {len(self)}")
        *entries, last = self._append(item)._registry.items()
        entries.insert(index, last)
        self._renumber(entries)
        return self

    def extend(self, sublayers: Iterable[Any]) -> Self:
        for item in list(sublayers):
            self._append(item)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        item = self[key]
        del self[key]
        return item


class Sequential(_List):
    """Layers applied one after another. They may come as (name, layer) pairs, or in one dictionary."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for entry in layers[0].items() if len(layers) == 1 and isinstance(layers[0], Mapping) else layers:
            if isinstance(entry, list | tuple):
                self._put(*entry)
            else:
                self._append(entry)

    def _new_list(self, items: list[Any]) -> Sequential:
        return Sequential(*items)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def append(self, module: Layer) -> Self:
        return self._append(module)

    def insert(self, index: int, module: Layer) -> Self:
        return self._insert(index, module)

    def extend(self, sequential: Iterable[Layer]) -> Self:
        return super().extend(sequential)


class LayerList(_List):
    """A list whose layers are registered."""

    @aliased
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def _new_list(self, items: list[Any]) -> LayerList:
        return LayerList(items)

    def append(self, sublayer: Layer) -> Self:
        return self._append(sublayer)

    def insert(self, index: int, sublayer: Layer) -> None:
        self._insert(index, sublayer)


class ParameterList(_OfParameters, _List):
    """A list whose parameters are registered."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(parameters or ())

    def _new_list(self, items: list[Any]) -> ParameterList:
        return ParameterList(items)

    def append(self, parameter: Parameter) -> Self:
        return self._append(parameter)


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._registry[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._registry[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._registry)

    def __contains__(self, key: str) -> bool:
        return key in self._registry

    def keys(self) -> KeysView[str]:
        return self._registry.keys()

    def values(self) -> ValuesView[Any]:
        return self._registry.values()

    def items(self) -> ItemsView[str, Any]:
        return self._registry.items()

    def clear(self) -> None:
        self._registry.clear()

    def pop(self, key: str) -> Any:
        return self._registry.pop(key)

    def update(self, sublayers: Any) -> None:
        """Add the entries of a mapping, or a sequence of pairs."""
        for key, item in dict(sublayers).items():
            self._put(key, item)


class LayerDict(_Dict):
    """An ordered dictionary whose layers are registered."""

    @aliased
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(sublayers or ())


class ParameterDict(_OfParameters, _Dict):
    """An ordered dictionary whose parameters are registered."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, parameters: Any) -> None:
        super().update(parameters)
