"""Counting a network's arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from yuloh import nn
from yuloh.hapi.probe import count_elements, observe, print_table, sample_inputs, shapes_in


def _operations(layer: Any, inputs: Any, outputs: Any) -> int:
    """By Paddle's conventions, so that figures compare: a multiply-add counts once, and most layers are free."""
    match layer:
        case (
            nn.Conv1D() | nn.Conv2D() | nn.Conv3D() | nn.Conv1DTranspose() | nn.Conv2DTranspose() | nn.Conv3DTranspose()
        ):
            return outputs.size * (layer.weight.size // layer._out_channels + (layer.bias is not None))
        case nn.Linear():
            return outputs.size * layer.weight.shape[0]
        case nn.BatchNorm() | nn.BatchNorm1D() | nn.BatchNorm2D() | nn.BatchNorm3D() | nn.SyncBatchNorm():
            return 2 * outputs.size
        case nn.LeakyReLU() | nn.AvgPool1D() | nn.AvgPool2D() | nn.AvgPool3D():
            return outputs.size
        case nn.AdaptiveAvgPool1D() | nn.AdaptiveAvgPool2D() | nn.AdaptiveAvgPool3D():
            window = math.prod(before // after for before, after in zip(inputs[0].shape, outputs.shape))
            return outputs.size * (window + 1)
    return 0


def flops(
    net: nn.Layer,
    input_size: Any,
    custom_ops: Mapping[type, Callable[[Any, Any, Any], None]] | None = None,
    print_detail: bool = False,
) -> int:
    """The operations in one forward pass, counted over the layers that have no sublayers.

    `custom_ops` maps a class of layer to a function of `(layer, inputs, outputs)` that adds to `layer.total_ops`.
    """
    custom = custom_ops or {}
    rows: list[list[Any]] = []

    def note(layer: Any, inputs: Any, outputs: Any) -> None:
        if type(layer) in custom:
            layer.total_ops = 0
            custom[type(layer)](layer, inputs, outputs)
            count = int(layer.total_ops)
            del layer.total_ops
        else:
            count = _operations(layer, inputs, outputs)
        rows.append(
            [layer.full_name(), shapes_in(inputs), shapes_in(outputs), count_elements(layer.parameters()), count]
        )

    layers = [layer for layer in net.sublayers(include_self=True) if not layer.sublayers()]
    observe(net, sample_inputs(input_size), layers, note)
    if print_detail:
        print_table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"], rows)
    total = sum(row[-1] for row in rows)
    print(f"Total Flops: {total}     Total Params: {count_elements(net.parameters())}")
    return total
