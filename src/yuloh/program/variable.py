"""The names in a program. A Variable is a Tensor without elements, so every operator and method applies to it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from yuloh.core.mode import CaptureError, current_mode, recording_tape
from yuloh.core.parameter import Trainable
from yuloh.core.place import current_device
from yuloh.core.spec import Spec, spec_for
from yuloh.core.tensor import EagerTensor, Size, Tensor
from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Shape

if TYPE_CHECKING:
    from yuloh.program.ir import Block, OpDesc

# An unknown size stands as each of these in turn. Both survive many halvings and thirdings.
EXAMPLE_SIZES = (384, 576)


class Kind(enum.IntEnum):
    """What a variable holds, numbered as in Paddle's files."""

    DENSE_TENSOR = LOD_TENSOR = 7
    SELECTED_ROWS = 8
    DENSE_TENSOR_ARRAY = LOD_TENSOR_ARRAY = 13


class Example(NamedTuple):
    """A variable in one of two imagined runs, which differ in every size that is not known.

    Operators are tried on both, and the sizes that come out different are the unknown ones.
    """

    shape: Shape
    value: np.ndarray | None = None  # of a small integer tensor that follows from shapes and constants alone


def examples_of(shape: Sequence[int | None]) -> tuple[Example, ...]:
    """For a shape with None or -1 for each unknown size."""
    return tuple(Example(tuple(guess if n is None or n < 0 else n for n in shape)) for guess in EXAMPLE_SIZES)


def desc_of(subject: Any) -> Any:
    from yuloh.program import descs  # it builds on this module

    return descs.desc_of(subject)


class Variable(Tensor):
    """A named value in a block."""

    desc = property(desc_of)

    _is_variable = True
    kind = Kind.DENSE_TENSOR
    lod_level = 0
    _offsets: tuple[str, ...] = ()
    is_data = False
    is_constant = False  # its tensor is read-only and always the same, so the compiler may fold it
    op: OpDesc | None = None  # the last that writes it
    tensor: Tensor | None = None  # an eager tensor that the program reads and writes under this name
    layout: tuple[int, ...] | None = None  # the order of axes in memory that a stored value should get
    initial: Variable | None = None  # its twin in the startup program
    override: Callable[[], float | None] | None = None  # may give a number to store in it before a run

    examples: tuple[Example, ...] = ()  # none while the shape is unknown
    varies = False  # some unknown size went into it, even if its own examples agree
    is_faithful = True  # the first example holds in a real run, and is not a guess
    may_be_unset = False  # only one side of a branch writes it, or only the body of a loop
    blocks_gradient = False  # `stop_gradient` was asked for, rather than inherited from the inputs

    def __new__(cls, block: Block, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(block.program.variable_class if cls is Variable else cls)

    def __init__(self, block: Block, name: str, dtype: DType, examples: Sequence[Example] = ()) -> None:
        self.block, self._name, self._dtype, self._tracked = block, name, dtype, False
        self.describe(dtype, examples)

    def describe(self, dtype: DType, examples: Sequence[Example]) -> None:
        self._dtype, self.examples = dtype, tuple(examples)
        self.varies = self.varies or -1 in self.sizes

    def describe_as_any_of(self, choices: Sequence[Variable]) -> None:
        """For the result of a branch or loop: sizes on which the choices differ are unknown."""
        first, shapes = choices[0], [choice.sizes for choice in choices]
        if any(choice._dtype != first._dtype or len(choice.sizes) != first.ndim for choice in choices):
            listed = " and ".join(f"{choice.name} is {choice._spec.type}" for choice in choices)
            raise ValueError(f"(InvalidArgument) the alternatives must agree in dtype and rank, but {listed}")
        alike = all(
            choice.examples and [e.shape for e in choice.examples] == [e.shape for e in first.examples]
            for choice in choices
        )
        merged = examples_of([sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes)])
        self.kind, self._tracked = first.kind, any(choice._tracked for choice in choices)
        self.varies = any(choice.varies for choice in choices)
        self.offsets = first.offsets if all(choice.offsets == first.offsets for choice in choices) else ()
        self.is_faithful = alike and all(choice.is_faithful for choice in choices)
        self.describe(first._dtype, [Example(example.shape) for example in first.examples] if alike else merged)

    def twin(self, block: Block, name: str) -> Variable:
        """A temporary, not yet declared, for values like this one's."""
        twin = Variable(block, name, self._dtype, self.examples)
        for setting in ("kind", "varies", "is_faithful", "blocks_gradient", "_tracked", "offsets"):
            setattr(twin, setting, getattr(self, setting))
        return twin

    @property
    def offsets(self) -> tuple[str, ...]:
        """The name of each level of its sequence offsets. Variables that have the same rows share them."""
        if len(self._offsets) != self.lod_level:
            self._offsets = tuple(f"{self.name}@LOD{level}" for level in range(self.lod_level))
        return self._offsets

    @offsets.setter
    def offsets(self, names: Sequence[str]) -> None:
        self._offsets, self.lod_level = tuple(names), len(names)

    @property
    def sizes(self) -> Shape:
        """The shape, with -1 for each unknown size."""
        return tuple(a if a == b else -1 for a, b in zip(*(example.shape for example in self.examples)))

    @property
    def _spec(self) -> Spec:  # type: ignore[override]
        return spec_for(self.sizes, self._dtype, current_device(), self._tracked)

    @property
    def shape(self) -> Size:
        return self.block.program.recorder.shape_of(self)

    @property
    def size(self) -> Any:
        return self.numel() if -1 in self.sizes else self.shape.numel()

    @property
    def type(self) -> Kind:
        return self.kind

    @property
    def name(self) -> str:
        assert self._name is not None
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self.block.rename_var(self.name, name)

    @property
    def stop_gradient(self) -> bool:
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if recorder := current_mode().recorder:
            recorder.changing_stop_gradient(self, stop)
        self._tracked, self.blocks_gradient = not stop, bool(stop)

    @property
    def is_leaf(self) -> bool:
        return self.op is None

    @property
    def is_stored(self) -> bool:
        """Whether it outlives a run, and so is written in place."""
        return self.persistable or self.tensor is not None

    @property
    def is_parameter(self) -> bool:
        return isinstance(self, Trainable)

    def admits(self, tensor: Tensor) -> bool:
        """Whether a tensor has the declared dtype and shape."""
        sizes, shape = (-1, *self.sizes[1:]) if self.lod_level else self.sizes, tensor._spec.shape
        fits = len(shape) == len(sizes) and all(size in (-1, given) for size, given in zip(sizes, shape))
        return not self.examples or (fits and tensor._spec.dtype == self._dtype)

    def get_value(self, scope: Any = None) -> Tensor:
        """A copy of the elements that a persistable variable has in a scope."""
        from yuloh.program.state import value_of  # it builds on this module

        return value_of(self, scope)

    def set_value(self, value: Any, scope: Any = None) -> None:
        """Set the elements that a persistable variable has in a scope. Anywhere else, this is an operator."""
        from yuloh.program.state import set_value

        recorder = current_mode().recorder
        if self.is_stored and (recorder is None or recorder.is_static):
            set_value(self, value, scope)
        else:
            super().set_value(value)  # type: ignore[misc]

    @property
    def grad_name(self) -> str:
        return f"{self.name}@GRAD"

    def is_selected_rows(self) -> bool:
        return self.kind is Kind.SELECTED_ROWS

    def is_dense_tensor_type(self) -> bool:
        return self.kind is Kind.DENSE_TENSOR

    def get_defining_op(self) -> Any:
        return self.op

    def is_dense_tensor_array_type(self) -> bool:
        return self.kind is Kind.DENSE_TENSOR_ARRAY

    def _receive(self, result: Tensor) -> None:
        self.block.program.recorder.assign(result, self)

    def detach(self) -> Tensor:
        return self.block.program.recorder.detached(self)

    def _no_elements(self) -> NoReturn:
        if recording_tape():
            raise CaptureError(f"Python reads the elements of {self.name}, which are not known until the program runs")
        raise CaptureError(
            f"the elements of variable {self.name} are not known until its program runs. Fetch it from an Executor, "
            "or use paddle.static.nn.cond or while_loop if it is to steer the program"
        )

    @property
    def _data(self) -> np.ndarray:  # type: ignore[override]
        # Static-mode code hands the result of `to_tensor` to initializers, as data.
        if self.op is None or self.op.type != "constant" or not self.block.program.recorder.is_static:
            self._no_elements()
        return self.op.attrs["values"].array.copy()

    def _take_layout(self, order: tuple[int, ...]) -> None:
        self.layout = order
        if self.initial is not None:
            self.initial.layout = order

    def item(self, *args: int) -> Any:
        return self.block.program.recorder.value_of(self).item(*args)

    def tolist(self) -> Any:
        return self.block.program.recorder.value_of(self).tolist()

    def __index__(self) -> int:
        return self.item().__index__()

    def __len__(self) -> int:
        if not self.sizes:
            raise TypeError("a 0-D tensor has no length")
        if (length := int(self.shape[0])) < 0:
            raise CaptureError(f"the length of variable {self.name} is not known; use paddle.shape(x)[0]")
        return length

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"variable {self.name} has no elements to copy or save; copy its Program, or fetch it")

    def __repr__(self) -> str:
        role = "persist " * self.persistable + ("param" if isinstance(self, Trainable) else "var")
        described = f"{self.kind.name}.shape{self.sizes}.dtype({self._dtype}).stop_gradient({self.stop_gradient})"
        return f"{role} {self.name} : {described}"

    __str__ = __repr__

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class CapturedVariable(Variable, EagerTensor):
    """What code written for eager mode is given under `to_static`, and must take for a `paddle.Tensor`."""


class StaticParameter(Variable, Trainable):
    """A parameter of a program. Its elements are in a Scope, once the startup program has run."""

    def __init__(self, block: Block, name: str, dtype: DType, examples: Sequence[Example] = ()) -> None:
        super().__init__(block, name, dtype, examples)
        self.optimize_attr = {"learning_rate": 1.0}
        self.stop_gradient = False
