"""Recording one call of a function as a program."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import is_not
from pathlib import Path
from typing import Any

from yuloh.core.dtype import numpy_dtype
from yuloh.core.mode import CaptureError, using_mode
from yuloh.core.parameter import Trainable
from yuloh.core.tensor import Tensor
from yuloh.jit.dy2static import convert
from yuloh.jit.dy2static.forking import forking
from yuloh.jit.nesting import filled, leaves_by_key, leaves_of, outline
from yuloh.jit.recorder import CaptureRecorder
from yuloh.jit.watch import PLAIN, Watch
from yuloh.nn import Layer
from yuloh.program.ir import Program
from yuloh.program.variable import Example, Variable, examples_of
from yuloh.static.input_spec import InputSpec

_PACKAGE = str(Path(__file__).parents[1])


def is_input(leaf: Any) -> bool:
    """A parameter among the arguments is bound, as it would be if the function had found it in a layer."""
    return isinstance(leaf, Tensor | InputSpec) and not isinstance(leaf, Trainable)


def users_line(error: BaseException) -> str:
    """The innermost line of the user's that an error passed through, as a traceback shows it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((_PACKAGE, "<generated>"))]
    return "".join(traceback.format_list(theirs[-1:])).rstrip()


def _argument_names(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    """A name for each leaf of the arguments."""
    try:
        parameters = inspect.signature(function.forward if isinstance(function, Layer) else function).parameters
    except ValueError:
        parameters = {}  # type: ignore[assignment]
    positional = [name for name, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    positional += [f"x{index}" for index in range(len(positional), len(args))]
    names = []
    for name, argument in (*zip(positional, args), *kwargs.items()):
        count = len(leaves_of(argument))
        names += [name] if count == 1 else [f"{name}_{index}" for index in range(count)]
    return names


class ConcreteProgram:
    """A function as a program.

    `inputs` and `outputs` are its variables for the tensors among the arguments and the results, in order.
    `parameters` are the eager tensors that it uses; each is the `tensor` of a variable in the global block.
    """

    def __init__(self, function: Callable[..., Any], checked: bool) -> None:
        self.function, self.main_program, self.startup_program = function, Program(), Program()
        self.recorder = CaptureRecorder(self.main_program, checked)
        self.inputs: list[Variable] = []
        self.outputs: list[Variable] = []
        self.results: list[Any] = []  # the leaves of what the function returned
        self.outline: Any = None
        self.changed_arguments = False

    @property
    def parameters(self) -> list[Tensor]:
        return [var.tensor for var in self.main_program.global_block().vars.values() if var.tensor is not None]

    def packed(self, outputs: Sequence[Any]) -> Any:
        """What the function returns, given an item for each of `outputs`."""
        remaining = iter(outputs)
        return filled(self.outline, (next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in self.results))

    def signature_in_files(self) -> tuple[list[Variable], list[Variable]]:
        """`inputs` and `outputs`, in the order in which Paddle writes them."""
        args, kwargs = self._arguments
        given = leaves_by_key([*args, *kwargs.values()])
        inputs = {id(leaf): leaf for leaf in given if isinstance(leaf, Variable)}
        return [*inputs.values()], [
            leaf for leaf in leaves_by_key(self.packed(self.outputs)) if isinstance(leaf, Variable)
        ]

    def _input(self, given: Tensor | InputSpec, name: str, unknown: Collection[int]) -> Variable:
        block = self.main_program.global_block()
        if isinstance(given, InputSpec):
            name, dtype, examples = given.name or name, numpy_dtype(given.dtype), examples_of(given.shape)
        else:  # doubling keeps the sums and multiples among sizes
            shape, dtype = given._spec.shape, given._spec.dtype
            examples = Example(shape), Example(tuple(2 * n if axis in unknown else n for axis, n in enumerate(shape)))
        var = Variable(block, self.main_program.unused_name(name) if block.has_var(name) else name, dtype, examples)
        var.is_data, var._tracked = True, not given.stop_gradient and dtype.kind not in "biu"
        if isinstance(given, InputSpec):
            var.is_faithful = not var.varies
        else:
            self.recorder.tape.given[var.name] = given
        self.inputs.append(block.declare(var))
        return var

    def record(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        unknown: Sequence[Collection[int]] = (),
        undo: Callable[[], None] | None = None,
    ) -> None:
        """Call the function on variables. `unknown` has, for each input, the axes whose sizes are to stay unknown.

        Given `undo`, which puts Python's state back, it may be called several times: see `forking`.
        """
        leaves: list[Any] = []
        shape, variables, axes = outline((args, kwargs), leaves), dict[int, Variable](), iter(unknown)
        for index, (leaf, name) in enumerate(zip(leaves, _argument_names(self.function, args, kwargs))):
            if is_input(leaf):
                repeated = isinstance(leaf, Tensor) and id(leaf) in variables and self.recorder.checked
                variables[id(leaf)] = variables[id(leaf)] if repeated else self._input(leaf, name, next(axes, ()))
                leaves[index] = variables[id(leaf)]
        self._arguments = filled(shape, iter(leaves))  # a copy that the function cannot change

        def call() -> Any:
            args, kwargs = filled(shape, iter(leaves))
            result, after = convert(self.function)(*args, **kwargs), list[Any]()
            self.changed_arguments = outline((args, kwargs), after) != shape or any(map(is_not, after, leaves))
            return result

        with using_mode(recorder=self.recorder):
            self.outline = outline(forking(call, undo) if undo else call(), self.results)
            self.outputs = [self.recorder.variable(leaf) for leaf in self.results if isinstance(leaf, Tensor)]
        for leaf in self.results:
            if type(leaf) not in PLAIN and not isinstance(leaf, Tensor) and _holds_variables(leaf):
                raise CaptureError(
                    f"the result holds a {type(leaf).__name__}, but tensors can be returned only in lists, tuples, "
                    "dicts and dataclasses"
                )

    def finish(self) -> None:
        """From now on the program is like any other."""
        del self.main_program.recorder


def _holds_variables(item: Any) -> bool:
    if inspect.isgenerator(item):
        return True
    return not isinstance(item, Layer) and bool(Watch([item, *getattr(item, "__dict__", {}).values()]).variables)


def capture(
    function: Callable[..., Any], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
) -> ConcreteProgram:
    """Record a function or a layer, to export or inspect it.

    Each InputSpec or tensor among the arguments, at any depth, becomes an input; a size of -1 stays unknown. Other
    arguments are passed as they are. What the function changes in the Python objects around it is undone.
    """
    concrete, kwargs = ConcreteProgram(function, checked=False), dict(kwargs or {})
    before = Watch([function, args, kwargs], settled=False)
    try:
        concrete.record(tuple(args), kwargs, undo=before.restore)
    except CaptureError as error:
        raise CaptureError(f"{error}\n{users_line(error)}").with_traceback(error.__traceback__) from None
    finally:
        before.restore()
    concrete.finish()
    return concrete
