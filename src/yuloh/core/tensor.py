"""The Tensor: an array, its spec and its place in the history. Operators add their own methods to it."""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from yuloh.core.dtype import BY_NUMPY, dtype
from yuloh.core.errors import Mistyped, Unmet
from yuloh.core.history import ZEROS, Node, new_leaf, writes
from yuloh.core.mode import CaptureError, current_mode, recording_tape
from yuloh.core.place import Place, current_device
from yuloh.core.spec import Spec, spec_for
from yuloh.engine.cpu import CPU
from yuloh.engine.device import Device, DeviceArray, on_host
from yuloh.engine.dtypes import BFLOAT16, FLOAT8S, DType
from yuloh.engine.graph import Shape

Function = TypeVar("Function", bound=Callable[..., Any])

_BIT_PATTERNS = {BFLOAT16: np.uint16, **dict.fromkeys(FLOAT8S, np.int8)}
_serial_numbers = itertools.count()


class Size(list[int]):
    """A tensor's shape."""

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = list.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Any:
        return Size([*self, *other])

    def __radd__(self, other: Any) -> Any:
        return (*other, *self) if isinstance(other, tuple) else [*other, *self]

    def __eq__(self, other: object) -> bool:
        return list(self) == (list(other) if isinstance(other, list | tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"


class Sharers:
    """The tensors that hold one piece of memory, so that they can move to another together."""

    _room = 128  # members, beyond which the dead ones are dropped

    def __init__(self, first: Tensor) -> None:
        self.whole, self.pinned = first._data, False  # pinned: something that is not a tensor holds it too
        self._members, first._sharers = [weakref.ref(first)], self

    def add(self, tensor: Tensor) -> None:
        tensor._sharers, members = self, self._members
        members.append(weakref.ref(tensor))
        if len(members) > self._room:
            members[:] = [member for member in members if member() is not None]
            self._room = 2 * len(members) + 64

    def tensors(self) -> list[Tensor]:
        alive = {id(tensor): tensor for member in self._members if (tensor := member()) is not None}
        return [tensor for tensor in alive.values() if tensor._sharers is self]


class Tensor:
    """What operators take: an `EagerTensor`, or a variable of a program. All methods are attached here."""

    _is_variable = False
    _data: np.ndarray
    _spec: Spec
    _node: Node | None = None
    _base: Tensor | None = None  # the tensor whose memory and history this view shares
    _sharers: Sharers | None = None  # None if nothing else has ever held this memory
    _name: str | None = None
    persistable = False

    __array_priority__ = 1000  # ndarray + Tensor comes to us

    if TYPE_CHECKING:  # attached by the modules that define the operators

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

        __getitem__: Any
        __setitem__: Any
        __iter__: Any
        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any
        __truediv__: Any
        __rtruediv__: Any
        __floordiv__: Any
        __mod__: Any
        __pow__: Any
        __matmul__: Any
        __neg__: Any
        __invert__: Any
        __and__: Any
        __or__: Any
        __eq__: Any
        __ne__: Any
        __lt__: Any
        __le__: Any
        __gt__: Any
        __ge__: Any

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._spec.shape)

    @property
    def dtype(self) -> dtype:
        """The type of the elements."""
        return BY_NUMPY[self._spec.dtype]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._spec.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._spec.shape)

    @property
    def place(self) -> Place:
        """The device that holds the elements."""
        return Place(self._spec.device)

    @property
    def name(self) -> str:
        """The name that it was given, or else a unique one made when first asked for."""
        if self._name is None:
            self._name = f"generated_tensor_{next(_serial_numbers)}"
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def stop_gradient(self) -> bool:
        """Whether `backward` leaves out this tensor and what it was computed from."""
        return not self._spec.requires_grad

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) == self._spec.requires_grad:
            self._spec = self._spec.tracked(not stop)
            self._base = None  # a view's history now parts from its base's
            if not stop and self._node is None:
                self._node = new_leaf(self._spec)

    @property
    def is_leaf(self) -> bool:
        """Whether it has no history, so that gradients go no further back."""
        return self._node is None or self._node.rule is None

    @property
    def grad_fn(self) -> Node | None:
        """The tape's record of the operator that made it, or None for a leaf."""
        return None if self.is_leaf else self._node

    @property
    def inplace_version(self) -> int:
        """How many times its memory has been written in place."""
        return writes.count(self._data)

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated, or None."""
        if (recorder := current_mode().recorder) and recorder.tape:
            return recorder.tape.grad(self)
        if (node := self._node) is None:
            return None
        if node.grad is ZEROS:
            node.grad = wrap(np.zeros_like(self._data, np.float32 if node.widens_grad else None), self._spec.device)
        return node.grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        dtypes = (self._spec.dtype, np.float32) if self._node and self._node.widens_grad else (self._spec.dtype,)
        fits = isinstance(grad, Tensor) and grad._spec.shape == self._spec.shape and grad._spec.dtype in dtypes
        if grad is not None and not fits:
            got = grad._spec.type if isinstance(grad, Tensor) else type(grad).__name__
            raise ValueError(f"(InvalidArgument) the gradient of a {self._spec.type} tensor cannot be {got}")
        if tape := recording_tape():
            tape.set_grad(self, grad)
            return
        if grad is not None and grad._spec.device is not self._spec.device:
            raise ValueError(f"(InvalidArgument) a tensor on {self.place} cannot have a gradient on {grad.place}")
        if self._node is None:
            self._node = new_leaf(self._spec)
        self._node.grad = grad

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Reset the gradient to zeros, or drop it."""
        if (recorder := current_mode().recorder) and recorder.tape:
            recorder.tape.clear_gradient(self, set_to_zero)
        elif (node := self._node) is not None and node.grad is not None:
            node.grad = ZEROS if set_to_zero and (node.grad is ZEROS or not node.grad.is_selected_rows()) else None

    def clear_grad(self) -> None:
        """The same as `clear_gradient()`."""
        self.clear_gradient()

    def is_selected_rows(self) -> bool:
        """Whether it holds only some rows of a table, as a sparse gradient does."""
        return False

    def is_dense_tensor_array_type(self) -> bool:
        """Whether it is an array of tensors, which a tensor never is."""
        return False

    def detach(self) -> Tensor:
        """The same memory, without the history."""
        if recorder := current_mode().recorder:
            return recorder.detached(self)
        return self._share_with(wrap(self._data, self._spec.device))

    def _share_with(self, other: Tensor) -> Tensor:
        """Note that `other` holds some of this tensor's memory."""
        (self._sharers or Sharers(self)).add(other)
        return other

    def _shared_data(self) -> np.ndarray:
        """The array, for someone who will keep it. From now on this tensor stays in that memory."""
        (self._sharers or Sharers(self)).pinned = True
        return self._data

    def _writable_data(self) -> np.ndarray:
        if not self._data.flags.writeable:
            raise ValueError("the tensor's memory is read-only")
        return self._data

    def _replace_data(self, array: np.ndarray, device: Device | None = None) -> None:
        """Move to other memory, perhaps of another type or device, staying the same tensor to layers and optimizers."""
        if recording_tape():
            raise CaptureError(f"a program cannot move {self.name} to other memory; use set_value")
        before, device = self._spec, device or self._spec.device
        self._data = device.adopt(array)
        self._spec = spec_for(array.shape, array.dtype, device, before.requires_grad)
        self._base = self._sharers = None
        if self._node is not None and self._spec is not before:
            former, self._node = self._node, new_leaf(self._spec)
            self._node.hooks, self._node.on_grad = former.hooks, former.on_grad

    def _take_layout(self, order: tuple[int, ...]) -> None:
        self._replace_data(copied(self._data.transpose(order), self._spec.device).transpose(np.argsort(order)))

    def _inspected(self) -> np.ndarray:
        """The array, for Python to read. A capture must learn that it depends on these elements."""
        if recorder := current_mode().recorder:
            recorder.inspecting(self)
        return self._data if self._spec.device is CPU else on_host(self._data)

    def numpy(self) -> np.ndarray:
        """A copy of the elements. As in Paddle, bfloat16 comes as its bit patterns in uint16, and float8 in int8."""
        array = np.array(self._inspected(), order="C")
        return array.view(_BIT_PATTERNS[array.dtype]) if array.dtype in _BIT_PATTERNS else array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor converts to NumPy by copying; use numpy.from_dlpack to share its memory")
        return self.numpy() if dtype is None else np.array(self._inspected(), dtype, order="C")

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers, or one number if it has no axes."""
        return self._inspected().tolist()

    def item(self, *args: int) -> Any:
        """One element as a Python number: the only one, or the one at a flat position or at coordinates."""
        if not args and self._data.size != 1:
            raise Unmet(f"(InvalidArgument) a tensor of shape {list(self._spec.shape)} is not a single number")
        return self._inspected().item(*args)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self._data.size != 1:
            raise TypeError(f"a tensor of shape {list(self._spec.shape)} is not an index")
        return int(operator.index(self.item()))

    def __len__(self) -> int:
        if not self._spec.shape:
            raise Mistyped("a 0-D tensor has no length")
        return self._spec.shape[0]

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles hold the elements and the attributes, but no history."""
        skipped = ("_data", "_spec", "_node", "_base", "_sharers")
        state = {key: item for key, item in vars(self).items() if key not in skipped}
        elsewhere = () if self._spec.device is current_device() else (self._spec.device,)
        return _restore, (type(self), self._data, self.stop_gradient, *elsewhere), state


if TYPE_CHECKING:  # operators are annotated with the base, and their results must pass for `paddle.Tensor`
    EagerTensor = Tensor
else:

    class EagerTensor(Tensor):
        """An n-dimensional array that can record how it was computed."""


# This is `paddle.Tensor`. Libraries test for it to tell tensors with elements from the variables of static mode.
EagerTensor.__module__, EagerTensor.__name__, EagerTensor.__qualname__ = "yuloh", "Tensor", "Tensor"


def device_of(array: Any) -> Device:
    return array.device if isinstance(array, DeviceArray) else CPU


def copied(array: np.ndarray, device: Device | None = None) -> np.ndarray:
    """A row-major copy in memory from a device's allocator, by default the array's own."""
    twin = (device or device_of(array)).empty(array.shape, array.dtype)
    twin[...] = array
    return twin


def zeroed(shape: Shape, dtype: DType, device: Device | None, order: Sequence[int] | None = None) -> Tensor:
    """A tensor of zeros for state that lasts, with its axes in a given order in memory. It is never recorded."""
    order = range(len(shape)) if order is None else order
    array = (device or current_device()).empty(tuple(shape[axis] for axis in order), dtype)
    array[...] = 0
    return wrap(array.transpose(np.argsort(order)), device)


def wrap(array: np.ndarray, device: Device | None = None, kind: type[Tensor] = EagerTensor) -> Tensor:
    """A tensor that takes over `array`, which must be aligned and have a dtype of `core.dtype`.

    An array on another device is copied. By default one on a GPU stays there, and any other goes to the current device.
    """
    if isinstance(array, DeviceArray):
        array = (device := device or device_of(array)).adopt(array)
    elif (device := device or current_device()) is not CPU:
        array = device.adopt(array)
    tensor = object.__new__(kind)
    tensor._data = array
    tensor._spec = spec_for(array.shape, array.dtype, device, False)
    return tensor


def _restore(kind: type[Tensor], array: np.ndarray, stop_gradient: bool, device: Device | None = None) -> Tensor:
    tensor = wrap(array, device, kind)
    tensor.stop_gradient = stop_gradient
    return tensor


def set_history(tensor: Tensor, node: Node | None) -> Tensor:
    tensor._node, tensor._spec = node, tensor._spec.tracked(node is not None)
    return tensor


def method(function: Function) -> Function:
    """Also offer a function as a method of Tensor."""
    setattr(Tensor, function.__name__, function)
    return function
