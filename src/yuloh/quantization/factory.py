"""What a quanter is, and making one for each layer."""

from __future__ import annotations

import abc
import sys
from collections.abc import Callable
from typing import Any

from yuloh.nn import Layer


class BaseQuanter(Layer, metaclass=abc.ABCMeta):
    """A layer that settles a grid for the tensors that pass through it, and may round them to it."""

    @abc.abstractmethod
    def forward(self, input: Any) -> Any: ...

    @abc.abstractmethod
    def scales(self) -> Any:
        """The value of the top level."""

    @abc.abstractmethod
    def zero_points(self) -> Any:
        """The level of zero, or None for 0."""

    @abc.abstractmethod
    def quant_axis(self) -> int | None:
        """The axis along which the scales vary, if they do."""

    @abc.abstractmethod
    def bit_length(self) -> int: ...


class BaseObserver(BaseQuanter):
    """A quanter that only looks."""

    @abc.abstractmethod
    def cal_thresholds(self) -> None:
        """Settle the scales from what has been seen."""


class QuanterFactory:
    """Holds the arguments that follow the layer in a quanter's constructor."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def _get_class(self) -> Callable[..., BaseQuanter]:
        raise NotImplementedError(f"{type(self).__name__} must define _get_class")

    def _instance(self, layer: Layer) -> BaseQuanter:
        return self._get_class()(layer, *self.args, **self.kwargs)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        return f"{type(self).__name__}({', '.join(arguments)})"


ObserverFactory = QuanterFactory


def quanter(class_name: str) -> Callable[[type], type]:
    """Decorate a quanter's class, to give its module a factory of this name."""

    def declare(kind: type) -> type:
        factory = type(class_name, (QuanterFactory,), {"_get_class": lambda _: kind, "__module__": kind.__module__})
        setattr(sys.modules[kind.__module__], class_name, factory)
        return kind

    return declare
