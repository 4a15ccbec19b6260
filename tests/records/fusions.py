"""The operators that fusion passes make."""

import numpy as np

from records import Call, Record, normal
from yuloh.ops import fused


def fc(input, w, bias=None, in_num_col_dims=1, activation_type=""):
    y = input.reshape(*input.shape[:in_num_col_dims], len(w)) @ w + (0 if bias is None else bias.ravel())
    return np.maximum(y, 0) if activation_type else y


def skip_layernorm(x, y, scale=None, bias=None, epsilon=1e-5, begin_norm_axis=-1):
    total, shape = x + y, x.shape[begin_norm_axis:]
    axes = tuple(range(-len(shape), 0))
    normalized = (total - total.mean(axes, keepdims=True)) / np.sqrt(total.var(axes, keepdims=True) + epsilon)
    return normalized if scale is None else normalized * scale.reshape(shape) + bias.reshape(shape)


def residual_layer_norm(x, residual, bias=None, *more):
    biased = x if bias is None else x + bias
    return [skip_layernorm(biased, residual, *more), biased + residual]


RECORDS = [
    Record(
        fused.fc,
        fc,
        [
            Call(normal(2, 3, 2), normal(6, 4)),
            Call(normal(2, 3, 2), normal(2, 4), normal(1, 4), 2, "relu"),
            Call(normal(0, 3), normal(3, 2), normal(2)),
        ],
        [
            (Call(normal(2, 3), normal(3, 2), None, 2), ValueError, "in_num_col_dims=2"),
            (Call(normal(2, 3), normal(3, 2), None, 1, "gelu"), ValueError, "gelu"),
        ],
    ),
    Record(
        fused.skip_layernorm,
        skip_layernorm,
        [Call(normal(2, 5), normal(2, 5)), Call(normal(2, 2, 3), normal(2, 2, 3), normal(6), normal(6), 0.5, 1)],
        [(Call(normal(2, 5), normal(2, 5), normal(4)), ValueError, r"\[4\]")],
        tolerance=4,
    ),
    Record(
        fused.residual_layer_norm,
        residual_layer_norm,
        [Call(normal(2, 5), normal(2, 5)), Call(normal(2, 4), normal(2, 4), normal(4), normal(4), normal(4), 0.5)],
        [(Call(normal(2, 5), normal(2, 5), dropout_rate=0.5), ValueError, "dropout_rate")],
        tolerance=4,
    ),
]
