"""Operators that run Python in the middle of a program: checks, printing, and the user's own functions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from yuloh.autograd.py_layer import PyLayer
from yuloh.core import tape
from yuloh.core.conversion import to_tensor
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor
from yuloh.engine.device import on_host
from yuloh.lists import as_list
from yuloh.ops.array import zeros_like
from yuloh.program.definitions import Definition
from yuloh.program.execution import Frame, compiled
from yuloh.program.ir import Block, OpDesc, Slots
from yuloh.program.regions import outer_names
from yuloh.program.steering import as_condition, current_recorder
from yuloh.program.variable import Variable


class HostCall(Definition):
    """Calls a function with the tensors of slot `X`, for those of `Out`."""

    on_host = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def infer(self, op: OpDesc) -> None:
        """Whoever adds the operator declares its results."""

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": as_list(self.function(*inputs["X"]))}


def _append(type: str, definition: Definition, inputs: dict[str, Any], outputs: Any, **attrs: Any) -> OpDesc:
    recorder = current_recorder()
    sources = {slot: list(map(recorder.variable, items)) for slot, items in inputs.items()}
    for var in outputs:
        recorder.overwritten(var, any(source._tracked for items in sources.values() for source in items))
    names = {slot: [var.name for var in items] for slot, items in sources.items()}
    return recorder.append(recorder.new_op(type, definition, names, {"Out": [var.name for var in outputs]}, attrs))


def call_when_run(type: str, function: Callable[..., Any], inputs: Sequence[Tensor], outputs: Any = ()) -> OpDesc:
    """Record an operator that calls `function` with these tensors, and writes what it returns to `outputs`."""
    return _append(type, HostCall(function), {"X": inputs}, outputs)


def _like(var: Tensor) -> Variable:
    recorder = current_recorder()
    (twin := recorder.temporary("host")).describe_as_any_of(
        [var if isinstance(var, Variable) else recorder.variable(var)]
    )
    return twin


def _first_elements(x: Tensor, count: int) -> str:
    return f"[{' '.join(map(str, on_host(x._data).ravel()[: None if count < 0 else count]))}]"


def Assert(cond: Tensor, data: Sequence[Tensor] | None = None, summarize: int = 20, name: str | None = None) -> Any:
    """Raise ValueError when the program runs, unless `cond` holds. The message shows the start of each of `data`."""

    def check(holds: Tensor, *shown: Tensor) -> None:
        if not holds:
            details = "".join(f"\n  {label}: {_first_elements(x, summarize)}" for label, x in zip(labels, shown))
            raise ValueError(f"(InvalidArgument) Assert: the condition {name or cond.name} is false{details}")

    labels = [tensor.name for tensor in as_list(data)]
    if current_mode().recorder is None:
        return check(cond, *as_list(data))
    return call_when_run("assert", check, [as_condition(cond), *as_list(data)])


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """A copy of `input` that is printed when it is computed, as is its gradient, each at most `first_n` times."""
    if not isinstance(input, Tensor):
        raise TypeError(f"(InvalidType) Print: expected a tensor, got {type(input).__name__}")
    if (phase := print_phase.lower()) not in ("forward", "backward", "both"):
        raise ValueError(f"(InvalidArgument) Print: the phase must be forward, backward or both, got {print_phase!r}")
    counts = {"forward": itertools.count(), "backward": itertools.count()}

    def show(x: Any, now: str) -> Any:
        if phase in (now, "both") and not 0 < first_n <= next(counts[now]):
            fields = {
                "message": message,
                "lod": print_tensor_lod and "{}",
                "place": x.place,
                "shape": print_tensor_shape and str(list(x.shape)),
                "layout": print_tensor_layout and "NCHW",
                "dtype": print_tensor_type and str(x._spec.dtype),
                "data": _first_elements(x, summarize),
            }
            title = [f"Variable: {input.name}{'@GRAD' * (now == 'backward')}"] * print_tensor_name
            print(*title, *(f"  - {key}: {text}" for key, text in fields.items() if text), sep="\n")
        return x

    def shown(x: Tensor) -> Tensor:
        copy = clone(show(x, "forward").detach())
        tape.record("print", [x], [copy], lambda gradients: [show(gradients[0], "backward")])
        return copy

    if current_mode().recorder is None:
        return shown(input)
    call_when_run("print", shown, [input], [out := _like(input)])
    return out


def _returned(results: Any, like: Sequence[Tensor], giver: str) -> list[Any]:
    """What a user's function gave, as tensors of the declared types."""
    if len(results := as_list(results)) != len(like):
        raise ValueError(f"py_func: {giver} returned {len(results)} values where {len(like)} are expected")
    tensors = [None if item is None else to_tensor(item, var.dtype) for item, var in zip(results, like)]
    for index, (tensor, var) in enumerate(zip(tensors, like)):
        sizes = var._spec.shape
        if tensor is None or not getattr(var, "examples", True):
            continue
        if tensor.size == 1 and set(sizes) <= {1}:
            tensors[index] = tensor.reshape(sizes)
        elif tensor.ndim != len(sizes) or any(size not in (-1, got) for size, got in zip(sizes, tensor.shape)):
            raise ValueError(f"py_func: {giver} returned the shape {list(tensor.shape)} for one of {list(sizes)}")
    return tensors


def py_func(
    func: Callable[..., Any],
    x: Tensor | Sequence[Tensor] | None,
    out: Any,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Tensor | Sequence[Tensor] | None = None,
) -> Any:
    """Compute `out`, variables declared by the caller, as `func(*x)`. The function may work on NumPy arrays.

    `backward_func` takes `x` and `out`, less those that are skipped, and then the gradients of `out`.
    """
    inputs, outputs, skipped = as_list(x), as_list(out), set(as_list(skip_vars_in_backward_input))
    if not all(isinstance(item, Tensor) for item in inputs + outputs):
        raise TypeError("(InvalidType) py_func: x and out must be tensors, lists of them, or None")
    if not skipped <= {*inputs, *outputs}:
        raise ValueError("(InvalidArgument) py_func: only variables of x and out can be skipped")

    def forward(*tensors: Tensor) -> list[Tensor]:
        with using_mode(grad=False):
            given = [clone(tensor) for tensor in tensors]
            returned = func(*given)
        results = _returned(returned, outputs, "func") if outputs else []
        if backward_func is not None:
            passed = [t.detach() for t, var in zip(given + results, inputs + outputs) if var not in skipped]
            tape.record(
                "py_func",
                tensors,
                results,
                lambda gradients: _returned(backward_func(*passed, *gradients), given, "backward_func"),
            )
        return results

    if current_mode().recorder:
        call_when_run("py_func", forward, inputs, outputs)
    else:
        for target, result in zip(outputs, forward(*inputs)):
            target._receive(result)
    return out


def _run_block(block: Block, values: dict[str, Any], results: Sequence[str | None]) -> list[Any]:
    compiled(block, filter(None, results)).run(Frame(values))
    return [name and values[name] for name in results]


class _CustomGradient(Definition):
    """Runs one block on `Input`, and for the gradient another, which also sees the first one's variables."""

    on_host = True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        forward, backward = attrs["blocks"]
        values = dict(zip(op.inputs["Input"] + op.inputs["Outer"], inputs["Input"] + inputs["Outer"]))
        outer, kept = dict(values), [name for name in outer_names(backward)[0] if name in forward.vars]
        with using_mode(grad=False):
            results = _run_block(forward, values, [*attrs["results"], *kept])[: len(attrs["results"])]
            results = [clone(result) for result in results]
        types = [result.detach() for result in results]

        def pull_back(gradients: list[Any]) -> list[Any]:
            seeds = [zeros_like(like) if given is None else given for given, like in zip(gradients, types)]
            return _run_block(backward, values | outer | dict(zip(attrs["seeds"], seeds)), attrs["gradients"])

        if attrs["gradients"]:
            tape.record("static_pylayer", inputs["Input"], results, pull_back)
        return {"Out": results}


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """`forward_fn(*inputs)`, whose gradient is `backward_fn` of the results' gradients. Without one there is none."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"(InvalidType) static_pylayer: inputs must be a list, got {type(inputs).__name__}")
    if backward_fn is None:
        with using_mode(grad=False):
            return forward_fn(*inputs)
    if current_mode().recorder is None:
        methods = {"forward": lambda _, *xs: forward_fn(*xs), "backward": lambda _, *dys: backward_fn(*dys)}
        layer: Any = type("static_pylayer", (PyLayer,), methods)
        return layer.apply(*inputs)

    recorder, tensors = current_recorder(), [item for item in inputs if isinstance(item, Tensor)]
    with recorder.program.in_new_block() as forward:
        results = list(map(recorder.variable, as_list(returned := forward_fn(*inputs))))
        with recorder.program.in_new_block() as backward:
            seeds = list(map(_like, results))
            gradients = [None if item is None else recorder.variable(item) for item in as_list(backward_fn(*seeds))]
    if len(gradients) != len(tensors):
        raise ValueError(f"(InvalidArgument) static_pylayer: {len(gradients)} gradients for {len(tensors)} inputs")
    groups: dict[str, Any] = {"results": results, "seeds": seeds, "gradients": gradients}
    names = {key: tuple(None if var is None else var.name for var in items) for key, items in groups.items()}
    used = dict.fromkeys([*outer_names(forward)[0], *outer_names(backward)[0], *names["results"], *names["gradients"]])
    outer = [
        var for key in used if key and (var := recorder.program.current_block()._find_var_recursive(key)) is not None
    ]
    outputs = list(map(_like, results))
    _append(
        "pylayer", _CustomGradient(), {"Input": tensors, "Outer": outer}, outputs, blocks=(forward, backward), **names
    )
    return outputs if isinstance(returned, list | tuple) else outputs[0] if outputs else None
