"""Asking for the gradients of several tensors at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from yuloh.core import tape
from yuloh.core.drawing import draw_history
from yuloh.core.mode import current_mode
from yuloh.core.tensor import Tensor

__all__ = ["backward", "grad"]

Tensors: TypeAlias = Tensor | Iterable[Tensor]
Seeds: TypeAlias = Tensor | Iterable[Tensor | None] | None


def _listed(tensors: Any, caller: str, argument: str, may_be_empty: bool = False) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        return [tensors]
    items = list(tensors) if isinstance(tensors, Iterable) else [tensors]
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"(InvalidType) {caller}: {argument} must hold tensors, got {type(item).__name__}")
    if not (items or may_be_empty):
        raise ValueError(f"(InvalidArgument) {caller}: {argument} is empty")
    return items


def _on_tape(tensors: list[Tensor]) -> list[Tensor]:
    """The history of a sparse tensor is that of its values."""
    return [x.values() if x.is_sparse() else x for x in tensors]


def _seeds(seeds: Seeds, outputs: list[Tensor], caller: str) -> list[Tensor | None]:
    count = len(outputs)
    items: list[Tensor | None] = [] if seeds is None else [seeds] if isinstance(seeds, Tensor) else list(seeds)
    if items and len(items) != count:
        raise ValueError(f"(InvalidArgument) {caller}: got {len(items)} starting gradients for {count} tensors")
    for index, seed in enumerate(items):
        if seed is not None and outputs[index].is_sparse():
            items[index] = outputs[index].entries_of(seed)
    return items or [None] * count


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of `tensors` to `.grad` of the leaves that they depend on. Each seed defaults to ones."""
    outputs = _listed(tensors, "backward", "tensors")
    if dump_backward_graph_path is not None:
        draw_history(_on_tape(outputs), dump_backward_graph_path)
    tape.run_backward(_on_tape(outputs), _seeds(grad_tensors, outputs, "backward"), retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` with respect to each of `inputs`. No `.grad` changes.

    With `create_graph` the results can be differentiated in turn. `no_grad_vars` are treated as constants.
    An input that no gradient reaches is an error, or with `allow_unused` gets None.
    In static mode this is `static.gradients`, whose results can always be differentiated.
    """
    if not only_inputs:
        raise NotImplementedError("(Unimplemented) grad: only_inputs=False is not supported; use backward")
    ends, sources = _listed(outputs, "grad", "outputs"), _listed(inputs, "grad", "inputs")
    seeds = _seeds(grad_outputs, ends, "grad")
    barriers = () if no_grad_vars is None else _listed(no_grad_vars, "grad", "no_grad_vars", may_be_empty=True)
    results: list[Any]
    if (recorder := current_mode().recorder) and not recorder.tape:
        from yuloh.static.backward import gradients

        results = gradients(ends, sources, seeds, barriers)  # type: ignore[arg-type]
    else:
        if dump_backward_graph_path is not None:
            draw_history(_on_tape(ends), dump_backward_graph_path)
        retains = create_graph if retain_graph is None else retain_graph
        results = tape.gradients(_on_tape(ends), _on_tape(sources), seeds, retains, create_graph, barriers)
    for index, source in enumerate(sources):
        if (found := results[index]) is None and not allow_unused:
            cause = "has stop_gradient=True" if source.stop_gradient else "is not used by the outputs"
            raise ValueError(f"(InvalidArgument) grad: input {index} {cause}; with allow_unused=True it gets None")
        if found is not None and source.is_sparse():
            results[index] = source.with_values(found)
    return results
