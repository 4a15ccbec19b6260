"""A table of a network's layers."""

from __future__ import annotations

import collections
from typing import Any

from yuloh import nn
from yuloh.hapi.probe import count_elements, observe, print_table, sample_inputs, shapes_in, tensors_in


def _megabytes(nest: Any) -> float:
    return sum(tensor.size * tensor.dtype.itemsize for tensor in tensors_in(nest)) / 2**20


def summary(net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Print each layer's shapes and parameter count, for an `input` or one of `input_size`. Gives the totals."""
    if input is None and input_size is None:
        raise ValueError("summary needs an input_size or an input")
    arguments = sample_inputs(input_size, dtypes) if input is None else [input]
    rows: list[list[str | int]] = []
    calls: collections.Counter[str] = collections.Counter()
    activations: list[float] = []

    def note(layer: nn.Layer, inputs: Any, outputs: Any) -> None:
        calls[kind := type(layer).__name__] += 1
        own = count_elements(layer.parameters(include_sublayers=False))
        rows.append([f"{kind}-{calls[kind]}", shapes_in(inputs), shapes_in(outputs), own])
        activations.append(_megabytes(outputs))

    layers = [layer for layer in net.sublayers() if not isinstance(layer, nn.Sequential | nn.LayerList)]
    observe(net, arguments, layers or [net], note)
    parameters = net.parameters()
    total, trainable = count_elements(parameters), count_elements(p for p in parameters if not p.stop_gradient)
    print_table(["Layer (type)", "Input Shape", "Output Shape", "Param #"], rows)
    print(f"Total params: {total:,}\nTrainable params: {trainable:,}\nNon-trainable params: {total - trainable:,}")
    sizes = {
        "Input size": _megabytes(arguments),
        "Forward/backward pass size": 2 * sum(activations),  # each output and its gradient
        "Params size": _megabytes(parameters),
    }
    for title, size in (sizes | {"Estimated Total Size": sum(sizes.values())}).items():
        print(f"{title} (MB): {size:.2f}")
    return {"total_params": total, "trainable_params": trainable}
