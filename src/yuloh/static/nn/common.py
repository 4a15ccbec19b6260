"""Layers as functions: each call makes its own parameters, sized to fit its input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Constant
from yuloh.ops import array, neural, spatial
from yuloh.ops.spatial.geometry import is_channels_last
from yuloh.static.layer_helper import LayerHelper

__all__ = ["fc", "embedding", "bilinear_tensor_product", "prelu", "row_conv"]


def known_sizes(layer: str, x: Tensor, axes: int | slice) -> list[int]:
    """The sizes of the axes that a layer's parameters must match."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{layer} takes a Variable, got {type(x).__name__}")
    sizes = x._spec.shape[axes if isinstance(axes, slice) else slice(axes, axes + 1 or None)]
    if not sizes or min(sizes) < 0:
        raise ValueError(f"(InvalidArgument) {layer} cannot size its parameters for {x.name}, which is {x._spec.type}")
    return list(sizes)


def channel_count(layer: str, x: Tensor, data_format: str) -> int:
    return known_sizes(layer, x, -1 if is_channels_last(data_format) else 1)[0]


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A fully connected layer over the axes from `num_flatten_dims` on. Several inputs each get a weight."""
    helper = LayerHelper("fc", input=x, param_attr=weight_attr, bias_attr=bias_attr, act=activation, name=name)
    products = []
    for part, attr in helper.iter_inputs_and_params():
        features = known_sizes("fc", part, slice(num_flatten_dims, None))
        weight = helper.create_parameter(attr, [math.prod(features), size], helper.input_dtype())
        attrs = {"x_num_col_dims": part.ndim - len(features), "y_num_col_dims": 1}
        products.append(helper.apply("mul", {"X": part, "Y": weight}, attrs))
    total = products[0] if len(products) == 1 else helper.apply("sum", {"X": products})
    return helper.append_activation(helper.append_bias_op(total, total.ndim - 1))


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """The rows of a new table of shape `size` that the ids name. The id `padding_idx` gives zeros."""
    table = LayerHelper("embedding").create_parameter(param_attr, size, dtype)
    return neural.embedding(input, table, padding_idx, sparse=is_sparse or is_distributed)


def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:
    """For each row and each of `size` outputs, `x @ weight[k] @ y + bias[k]`."""
    helper = LayerHelper("bilinear_tensor_product", act=act, name=name)
    features = [known_sizes(helper.layer_type, side, 1)[0] for side in (x, y)]
    weight = helper.create_parameter(param_attr, [size, *features], x.dtype)
    bias = helper.create_parameter(bias_attr, [1, size], x.dtype, is_bias=True)
    return helper.append_activation(neural.bilinear(x, y, weight, bias))


def prelu(x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """A leaky ReLU with a learnt slope for "all" elements, for each "channel" or for each "element" of a sample."""
    if mode == "channel":
        channels = channel_count("prelu", x, data_format)
        shape = [1, 1, 1, channels] if is_channels_last(data_format) else [1, channels, 1, 1]
    elif mode in ("all", "element"):
        shape = [1] if mode == "all" else [1, *known_sizes("prelu", x, slice(1, None))]
    else:
        raise ValueError(f"(InvalidArgument) prelu: mode must be 'all', 'channel' or 'element', got {mode!r}")
    slope = LayerHelper("prelu", name=name).create_parameter(param_attr, shape, x.dtype, False, Constant(0.25))
    if mode == "element":
        return array.where(x > 0, x, x * slope)
    return neural.prelu(x, slope.flatten(), data_format)


def row_conv(input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None) -> Tensor:
    """Each step of [batch, time, features] or of sequences as a weighted sum of itself and those ahead, by feature."""
    helper, (features,) = LayerHelper("row_conv", act=act), known_sizes("row_conv", input, -1)
    weight = helper.create_parameter(param_attr, [future_context_size + 1, features], input.dtype)
    if getattr(input, "lod_level", 0):
        return helper.append_activation(helper.apply("sequence_row_conv", {"X": input, "Filter": weight}, {}))
    filters, padding = weight.t().unsqueeze(1), [0, future_context_size]
    return helper.append_activation(spatial.conv1d(input, filters, padding=padding, groups=features, data_format="NLC"))
