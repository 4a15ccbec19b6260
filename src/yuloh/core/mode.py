"""The per-thread settings that decide what a call to an operator does."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from yuloh.engine.dtypes import DType
from yuloh.engine.forking import lazy_property

if TYPE_CHECKING:
    import numpy as np

    from yuloh.core.operator import Operator
    from yuloh.core.tensor import Tensor
    from yuloh.engine.device import Device

# From an operator's registered name and the dtypes of its floating inputs, the dtype to compute in. Hashable.
CastPolicy: TypeAlias = Callable[[str, tuple[DType, ...]], DType | None]
Result = TypeVar("Result")


class CaptureError(RuntimeError):
    """Code that is being recorded did something that a program cannot hold, such as reading a tensor's elements."""


class Live:
    """A number in a program that is asked for anew at each run, like a seed or a learning rate."""

    def __init__(self, get: Callable[[], Any], type: type = float) -> None:
        self.get, self.type = get, type

    def __mul__(self, factor: float) -> Live:
        return Live(lambda: self.get() * factor, self.type)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"<{self.type.__name__} at run time>"


class Recorder(abc.ABC):
    """Takes the calls of operators while a program is being built."""

    tape: Any = None  # takes `backward`, `.grad` and hooks, where those are to mean what they do in eager mode

    def __init__(self) -> None:
        self.modes: dict[Any, Mode] = {}

    @property
    def is_static(self) -> bool:
        """Whether this is static mode, where new parameters belong to the program and have no elements yet."""
        return False

    def fixed_seed(self) -> int | None:
        """The seed for the next random operator, if it is to draw the same numbers in every run."""
        return None

    def training_only(self) -> contextlib.AbstractContextManager[None]:
        """What is recorded meanwhile is left out of a copy of the program for inference."""
        return contextlib.nullcontext()

    def inspecting(self, tensor: Tensor) -> None:  # noqa: B027
        """Note that Python is reading the elements of an eager tensor."""

    def changing_stop_gradient(self, var: Any, stop: bool) -> None:  # noqa: B027
        """Note that a variable's `stop_gradient` is about to be set."""

    @abc.abstractmethod
    def record(self, operator: Operator, arguments: dict[str, Any]) -> Any: ...

    @abc.abstractmethod
    def constant(self, array: np.ndarray) -> Tensor: ...

    @abc.abstractmethod
    def stacked(self, tensors: list[Tensor]) -> Tensor: ...

    @abc.abstractmethod
    def detached(self, tensor: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def rebind(self, target: Tensor, result: Tensor) -> Tensor: ...


class Mode:
    """There is one object per combination of settings, so a mode is a cheap part of a cache key."""

    def __init__(
        self,
        grad: bool,
        tracing: bool,
        packing: bool,
        casting: CastPolicy | None,
        device: Device | None,
        recorder: Recorder | None,
    ) -> None:
        self.device = device  # where new tensors go, if not where `set_device` said
        self.grad, self.tracing, self.packing, self.casting, self.recorder = grad, tracing, packing, casting, recorder

    def but(self, **changes: Any) -> Mode:
        get = changes.get
        settings = (
            get("grad", self.grad),
            get("tracing", self.tracing),
            get("packing", self.packing),
            get("casting", self.casting),
            get("device", self.device),
            get("recorder", self.recorder),
        )
        known = settings[-1].modes if settings[-1] else _modes  # so that a recorder's modes go when it does
        return known.get(settings) or known.setdefault(settings, Mode(*settings))

    @lazy_property
    def in_backward(self) -> dict[bool, Mode]:
        """The mode of a backward pass, by whether that has a history of its own."""
        return {grad: self.but(grad=grad, casting=None) for grad in (False, True)}


_modes: dict[Any, Mode] = {}
_current = ContextVar("mode", default=Mode(True, False, False, None, None, None).but())  # noqa: B039 - a Mode never changes
current_mode, set_mode = _current.get, _current.set


def recording_tape() -> Any:
    """What stands in for the eager tape, while `to_static` captures a function."""
    return (recorder := current_mode().recorder) and recorder.tape


def training_only() -> contextlib.AbstractContextManager[None]:
    """For the updates that a layer makes to its state in training mode alone."""
    return recorder.training_only() if (recorder := current_mode().recorder) else contextlib.nullcontext()


def change_mode(**changes: Any) -> Mode:
    """Change some settings until further notice, and return the mode as it was."""
    before = current_mode()
    _current.set(before.but(**changes))
    return before


def interruptible(function: Callable[..., Result]) -> Callable[..., Result]:
    """For what every training step calls. Ctrl-C can strike as a `with` block ends, and leave its settings in force."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        before = copy_context()
        try:
            return function(*args, **kwargs)
        except KeyboardInterrupt:
            for variable in copy_context():
                with contextlib.suppress(LookupError):  # it had no value, and cannot be given none
                    variable.set(before.run(variable.get))
            raise

    return call


class using_mode:
    """Change some settings inside a `with` block or a decorated function. Others that change meanwhile stay changed."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with using_mode(**self._changes):
                return function(*args, **kwargs)

        return call

    def __enter__(self) -> None:
        self._before = current_mode()
        self._inside = self._before.but(**self._changes)
        _current.set(self._inside)

    def __exit__(self, *exception: object) -> None:
        if current_mode() is self._inside:
            _current.set(self._before)
        else:
            change_mode(**{name: getattr(self._before, name) for name in self._changes})
