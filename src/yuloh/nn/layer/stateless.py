"""Layers that only remember the arguments for a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from yuloh.core.aliases import AliasedSource, aliases_of
from yuloh.engine.source import Source
from yuloh.nn.layer.layers import Layer

_EITHER, _EMPTY = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty


def _forwarded(name: str) -> property:
    return property(lambda layer: getattr(layer, name), lambda layer, item: setattr(layer, name, item))


class Stateless(Layer):
    """`class ELU(Stateless, function=F.elu)` splits the function's parameters between `__init__` and `forward`.

    The tensors that it requires go to `forward`, under the names in `inputs` if given. The others, or those that
    `settings` lists, go to the constructor with their defaults, and become attributes that may be changed later,
    also under their aliases. A parameter named `training` follows the layer's mode.
    """

    _prefix = ""  # of those attributes, which Paddle makes private in some families
    _settings: Sequence[str] = ()

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __init_subclass__(
        cls,
        function: Callable[..., Any] | None = None,
        inputs: Sequence[str] | None = None,
        settings: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init_subclass__(**options)
        if function is None:
            return
        parameters = {name: p for name, p in inspect.signature(function).parameters.items() if name != "out"}
        tensors = [name for name, p in parameters.items() if p.annotation in ("Value", "Tensor")]
        if settings is None:
            settings = [name for name in parameters if name not in (*tensors, "training")]
        attributes = {name: f"self.{cls._prefix}{name}" for name in settings}
        cls._settings, cls.__doc__ = settings, cls.__doc__ or function.__doc__

        for alias, name in {**dict(zip(settings, settings)), **aliases_of(cls.__name__, settings)}.items():
            if alias not in (cls._prefix + name, "name") and not hasattr(cls, alias):
                setattr(cls, alias, _forwarded(cls._prefix + name))

        constructor = cls._source([parameters[name].replace(annotation=_EMPTY, kind=_EITHER) for name in settings])
        constructor.add(f"{constructor.call(super, constructor.refer(cls), 'self')}.__init__()")
        constructor.add(*(f"{attribute} = {name}" for name, attribute in attributes.items()), "self._check_settings()")
        cls._define("__init__", constructor)

        attributes |= {"training": "self.training"} if "training" in parameters else {}
        forward = cls._source([inspect.Parameter(name, _EITHER) for name in inputs or tensors])
        keywords = [f"{name}={attribute}" for name, attribute in attributes.items()]
        forward.add(f"return {forward.call(function, *(inputs or tensors), *keywords)}")
        cls._define("forward", forward)

    @classmethod
    def _source(cls, parameters: Sequence[inspect.Parameter]) -> Source:
        return AliasedSource(cls.__name__, inspect.Signature([inspect.Parameter("self", _EITHER), *parameters]))

    @classmethod
    def _define(cls, name: str, source: Source) -> None:
        function = source.build()
        function.__name__, function.__qualname__ = name, f"{cls.__qualname__}.{name}"
        function.__module__ = cls.__module__
        setattr(cls, name, function)

    def _check_settings(self) -> None:
        """Refuse at construction what the function would refuse only at the first call."""

    def extra_repr(self) -> str:
        settings = {name: getattr(self, self._prefix + name) for name in self._settings}
        return ", ".join(f"{name}={item}" for name, item in settings.items() if name != "name" or item)
