"""Activations, dropout, normalization, lookups and losses."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops import math as M
from yuloh.ops import neural as N
from yuloh.ops import spatial as S
from yuloh.program.vocabulary.attributes import FRESH_SEED, attribute
from yuloh.program.vocabulary.entry import defines, entry, registered, unused

entry("relu", "X -> Out", N.relu)
entry("softmax", "X -> Out", N.softmax, axis=-1, data_format=unused("AnyLayout"))

_drop, _expectation = registered("dropout"), registered("dropout_expectation")


@defines(
    "dropout",
    "X Seed? -> Out Mask",
    dropout_prob=attribute(0.5, within=(0, 1), to="p"),
    dropout_implementation=attribute("downgrade_in_infer", among=("downgrade_in_infer", "upscale_in_train"), to="mode"),
    fresh_seed=FRESH_SEED,
)
def _dropout(
    x: Value,
    given: Value | None,
    p: float,
    mode: str,
    fresh_seed: Value,
    *,
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
) -> tuple[Value, ...]:
    upscale = mode == "upscale_in_train"
    if is_test:
        return (x if upscale else _expectation(x, p),)
    chosen = E.cast(E.reshape(given, ()), E.INT64) if given is not None else seed if fix_seed else fresh_seed
    return _drop(x, chosen, p, None, upscale), M.cast(
        _drop(E.full(x.shape, 1, E.FLOAT32), chosen, p, None, False), "uint8"
    )


@defines("layer_norm", "X Scale? Bias? -> Y Mean Variance", epsilon=attribute(1e-5, within=(0, math.inf)))
def _layer_norm(
    x: Value, scale: Value | None, bias: Value | None, epsilon: float, *, begin_norm_axis: int = 1
) -> tuple[Value, ...]:
    y = S.layer_norm(x, x.shape[begin_norm_axis:], scale, bias, epsilon)
    return y, *_moments(x, math.prod(x.shape[:begin_norm_axis]), math.prod(x.shape[begin_norm_axis:]))


def _moments(x: Value, count: int, length: int) -> tuple[Value, Value]:
    rows = E.reshape(x, (count, length))
    return M.mean(rows, 1), M.var(rows, 1, unbiased=False)
