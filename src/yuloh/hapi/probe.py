"""Watching one forward pass, and tabulating what was seen."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import yuloh
from yuloh import nn
from yuloh.core.tensor import Tensor
from yuloh.lists import as_list, leaves
from yuloh.static import InputSpec


def sample_inputs(sizes: Any, dtypes: Any = None) -> list[Any]:
    """A network's arguments for a shape or an InputSpec, or for nested lists of them. An unknown size becomes 1."""
    spare = list(dtypes) if isinstance(dtypes, list | tuple) else [dtypes]

    def make(size: Any) -> Any:
        if not isinstance(size, InputSpec):
            parts = list(size) if isinstance(size, list | tuple) else [size]
            if any(isinstance(part, list | tuple | InputSpec) for part in parts):
                return list(map(make, parts))
            size = InputSpec(parts, None)
        dtype = (spare.pop(0) if len(spare) > 1 else spare[0]) or size.dtype or yuloh.get_default_dtype()
        return yuloh.zeros([1 if length < 0 else length for length in size.shape], dtype)

    return as_list(make(sizes))


def observe(
    network: nn.Layer, inputs: list[Any], layers: Iterable[nn.Layer], hook: Callable[[nn.Layer, Any, Any], None]
) -> None:
    """Run the network for inference, calling `hook(layer, inputs, outputs)` after `layers`, and leave it as it was."""
    with contextlib.ExitStack() as undo, yuloh.no_grad():
        for layer in network.sublayers(include_self=True):
            undo.callback(setattr, layer, "training", layer.training)
        for layer in layers:
            undo.callback(layer.register_forward_post_hook(hook).remove)
        network.eval()
        network(*inputs)


def tensors_in(nest: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, Tensor)]


def shapes_in(nest: Any) -> str:
    return ", ".join(str(list(tensor.shape)) for tensor in tensors_in(nest))


def count_elements(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.size for tensor in tensors)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD)
    for title, *cells in zip(header, *rows):
        table.add_column(title, justify="right" if cells and isinstance(cells[0], int) else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else cell for cell in row))
    Console(markup=False).print(table)
