"""Paddle's fusion passes, as patterns. Each keeps the results to within rounding, and their gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from yuloh import engine as E
from yuloh.ops.fused import fc, residual_layer_norm, skip_layernorm
from yuloh.program.passes.patterns import Match, Op, Pattern, register_patterns


def _add(x: str, y: str, out: str, **options: Any) -> Op:
    def plain_sum(slots: Any) -> Any:
        return {"Out": [slots["X"][0] + slots["Y"][0]]}

    return Op("elementwise_add", {"X": x, "Y": y}, {"Out": out}, means=plain_sum, commutes=True, **options)


def _fully_connected(match: Match) -> Any:
    x, w, bias, product = match["x"], match["w"], match["bias"], match.ops[0]
    assert product is not None
    if w.ndim != 2 or bias.sizes not in (w.sizes[1:], (1, w.sizes[1])) or not x.dtype == w.dtype == bias.dtype:
        return None
    leading = product.attrs.get("x_num_col_dims", 1) if product.type == "mul" else x.ndim - 1
    return {"out": fc(x, w, bias, leading, "relu" if match.ops[-1] else "")}


_MUL = Op("mul", {"X": "x", "Y": "w"}, {"Out": "product"})
_MATMUL = replace(_MUL, types="matmul matmul_v2", means=lambda slots: {"Out": [E.matmul(*slots["X"], *slots["Y"])]})
_LINEAR = Op("linear", {"X": "x", "Weight": "w", "Bias": "bias"}, {"Out": "affine"})
_BIAS = _add("product", "bias", "affine")
_RELU = Op("relu", {"X": "affine"}, {"Out": "out"}, optional=True)

register_patterns(
    "fc_fuse_pass",
    [Pattern([*ops, _RELU], _fully_connected) for ops in ([_MUL, _BIAS], [_MATMUL, _BIAS], [_LINEAR])],
    "Fold a product with a matrix, the addition of a bias and an optional ReLU into `fc`.",
)


def _norm_arguments(match: Match) -> tuple[Any, ...]:
    """The scale, the offset, epsilon and the first normalized axis."""
    attrs, rank = match.writer("out").attrs, match["sum"].ndim
    if (shape := attrs.get("normalized_shape")) is None:
        begin = attrs.get("begin_norm_axis", 1)
    else:
        begin = rank - (len(shape) if isinstance(shape, tuple) else 1)
    return match["scale"], match["offset"], attrs.get("epsilon", 1e-5), begin


def _skip(match: Match) -> Any:
    if match["x"].sizes != match["residual"].sizes:
        return None
    return {"out": skip_layernorm(match["x"], match["residual"], *_norm_arguments(match))}


def _residual(match: Match) -> Any:
    x, residual, bias = match["x"], match["residual"], match["bias"]
    if x.sizes != residual.sizes or (bias is not None and bias.sizes != x.sizes[-1:]):
        return None
    return dict(zip(["out", "sum"], residual_layer_norm(x, residual, bias, *_norm_arguments(match))))


_NORM = Op("layer_norm", {"X": "sum", "Scale": "scale?", "Bias": "offset?"}, {"Y": "out"})

register_patterns(
    "skip_layernorm_fuse_pass",
    [Pattern([_add("x", "residual", "sum"), _NORM], _skip)],
    "Fold the sum of two tensors of one shape, and a layer norm of it, into `skip_layernorm`.",
)
register_patterns(
    "preln_residual_bias_fuse_pass",
    [Pattern([_add("x", "bias", "biased", optional=True), _add("biased", "residual", "sum"), _NORM], _residual)],
    "Fold an optional bias, a residual and a layer norm into `fused_bias_dropout_residual_layer_norm`. The sum stays.",
)
