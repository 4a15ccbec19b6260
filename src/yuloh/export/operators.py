"""The operators that are written as themselves, since runtimes fuse them and fine-tuning must recognise them.

Each function gets an operator's arguments and its formula, and gives None to leave a call to that formula.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from typing import Any

from yuloh import engine as E
from yuloh.core.dtype import numpy_dtype
from yuloh.core.operator import Operator
from yuloh.engine import Type, Value
from yuloh.engine.sizes import is_static
from yuloh.export.neutral import NEUTRAL, fixed, neutral, neutrals, vector
from yuloh.export.unknowns import PinnedSizeError
from yuloh.ops.array.arguments import as_ints
from yuloh.ops.math.sorting import ranking
from yuloh.ops.neural.lookup import padding_row
from yuloh.ops.spatial.geometry import as_tuple, channels_first, in_format, per_axis, sliding_windows
from yuloh.program.definitions import Definition
from yuloh.program.ir import OpDesc, Slots


class Call:
    """The arguments as attributes."""

    def __init__(self, operator: Operator, arguments: dict[str, Any], kinds: Collection[str]) -> None:
        defaults = {name: parameter.default for name, parameter in operator.parameters.items()}
        vars(self).update(defaults | arguments)
        self.type, self.kinds, self.formula = operator.type, kinds, lambda: operator.body(**arguments)

    def __getattr__(self, name: str) -> Any:
        return None


_WRITTEN: dict[str, Callable[[Call], Any]] = {}


def apply(operator: Operator, arguments: dict[str, Any], kinds: Collection[str]) -> Any:
    result = write(Call(operator, arguments, kinds)) if (write := _WRITTEN.get(operator.type)) else None
    return operator.body(**arguments) if result is None else result


def writes(*types: str, needs: str = "") -> Callable[[Callable[[Call], Any]], Any]:
    """`needs` is a neutral operation, without which a format is left the formula."""

    def register(function: Callable[[Call], Any]) -> None:
        _WRITTEN.update(
            dict.fromkeys(types, lambda call: None if needs and needs not in call.kinds else function(call))
        )

    return register


def _alike(x: Value, *others: Value | None) -> bool:
    return E.is_floating(x.dtype) and all(other is not None and other.dtype == x.dtype for other in others)


def _activation(type: str, kind: str, *attributes: str) -> None:
    def write(call: Call) -> Value | None:
        if kind not in call.kinds or not _alike(call.x):
            return None
        return neutral(kind, call.formula(), call.x, **{name: float(getattr(call, name)) for name in attributes})

    _WRITTEN[type] = write


_activation("hard_swish", "hardswish")
_activation("hard_sigmoid", "hardsigmoid", "slope", "offset")
_activation("leaky_relu", "leaky_relu", "negative_slope")
_activation("elu", "elu", "alpha")
_activation("swish", "silu")


@writes("gelu")
def _gelu(call: Call) -> Value | None:
    if "gelu" not in call.kinds or not _alike(call.x):
        return None
    return neutral("gelu", call.formula(), call.x, approximate=call.approximate in (True, "tanh"))


class RestingDropout(Definition):
    """It does nothing until the loaded model is trained."""

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        (x,) = inputs["X"]
        return {"Out": [neutral("dropout", x, x, **attrs) if "dropout" in tracer.kinds and _alike(x) else x]}

    @classmethod
    def replace(cls, op: OpDesc) -> None:
        if op.type != "dropout":
            return
        p, upscales = op.attrs.get("p"), op.attrs.get("upscale") and op.attrs.get("axis") is None
        if op.attrs.get("dropout_implementation") == "upscale_in_train":
            p, upscales = op.attrs.get("dropout_prob"), True
        if upscales and isinstance(p, int | float):
            op.definition, op.inputs, op.attrs = cls(), {"X": op.inputs["X"]}, {"p": float(p)}


@writes("linear", "matmul_v2")
def _product(call: Call) -> Value | None:
    """The formula folds the leading axes together, which would cost the file two reshapes."""
    x, weight = call.x, call.weight if call.type == "linear" else call.y
    if x.ndim < 3 or weight.ndim != 2 or call.transpose_x or not _alike(x, weight):
        return None
    call.formula()
    weight = E.swap_axes(weight) if call.transpose_y else weight
    product = neutral("matmul", Type((*x.shape[:-1], weight.shape[1]), x.dtype), x, weight)
    return product if call.bias is None else product + call.bias


@writes("lookup_table_v2")
def _embedding(call: Call) -> Value | None:
    if "embedding" not in call.kinds or call.scale_grad_by_freq or not call.x.ndim or not _alike(call.weight):
        return None
    rows, padding = call.formula(), call.padding_idx
    padding = -1 if padding is None else padding_row(padding, call.weight.shape[0])
    return neutral("embedding", rows, E.cast(call.x, E.INT64), call.weight, padding_idx=padding)


@writes("batch_norm")
def _batch_norm(call: Call) -> tuple[Value, None, None] | None:
    vectors = call.weight, call.bias, call.running_mean, call.running_var
    frozen = not call.training if call.use_global_stats is None else call.use_global_stats
    if not frozen or not _alike(call.x, *vectors) or call.x.ndim > 5 or any(item.ndim != 1 for item in vectors):
        return None
    call.formula()
    x = channels_first(call.x, call.data_format)
    settings = {
        "momentum": float(call.momentum),
        "epsilon": float(call.epsilon),
        "use_global_stats": bool(call.use_global_stats),
    }
    y = neutral("batch_norm", x, x, *vectors, **settings)
    return in_format(y, call.data_format), None, None


@writes("layer_norm")
def _layer_norm(call: Call) -> Value | None:
    if not _alike(call.x, call.weight, call.bias) or call.epsilon > 1e-3:  # Paddle refuses a larger one
        return None
    y, axis = call.formula(), call.x.ndim - len(as_tuple(call.normalized_shape))
    return neutral("layer_norm", y, call.x, call.weight, call.bias, axis=axis, epsilon=float(call.epsilon))


def as_image(x: Value) -> Value:
    """A sequence as an image of one row, since Paddle has no operators for a single spatial axis."""
    return E.expand_dims(x, 2) if x.ndim == 3 else x


def as_image_windows(windows: Collection[E.Sliding]) -> list[E.Sliding]:
    return [E.Sliding(1)] * (len(windows) == 1) + list(windows)


def geometry(windows: Collection[E.Sliding]) -> dict[str, Any]:
    return dict(zip(("kernel", "strides", "dilations", "before", "after"), zip(*as_image_windows(windows))))


def pooled(x: Value, like: Value, windows: Collection[E.Sliding], **how: Any) -> Value:
    settings = {"ceil_mode": False, "exclusive": True} | how | geometry(windows)
    del settings["dilations"]
    return E.reshape(neutral("pool", as_image(like), as_image(x), **settings), like.shape)


@writes(*(f"{how}_pool{dims}d" for how in ("max", "avg") for dims in (1, 2, 3)))
def _pool(call: Call) -> Value | None:
    if call.return_mask or call.divisor_override or not _alike(call.x):
        return None
    layout, stride = call.data_format or "NC", call.kernel_size if call.stride is None else call.stride
    x, y = (channels_first(value, layout) for value in (call.x, call.formula()))
    windows = sliding_windows(x.shape[2:], call.kernel_size, stride, call.padding, 1, layout)
    # Runtimes disagree on windows that may lie wholly in the padding.
    if not all(is_static(*w) and w.before == w.after < w.size for w in windows):
        return None
    if call.ceil_mode and (call.exclusive is False or any(w.after + w.stride > w.size for w in windows)):
        return None
    how = {"how": call.type[:3], "ceil_mode": bool(call.ceil_mode), "exclusive": call.exclusive is not False}
    return in_format(pooled(x, y, windows, **how), layout)


@writes("adaptive_avg_pool2d")
def _adaptive_pool(call: Call) -> Value | None:
    x, y = (channels_first(value, call.data_format) for value in (call.x, call.formula()))
    if not _alike(x) or not is_static(*(bins := y.shape[2:])):
        return None
    if "adaptive_pool" in call.kinds:
        return in_format(neutral("adaptive_pool", y, x, bins=bins), call.data_format)
    return in_format(neutral("global_pool", y, x), call.data_format) if bins == (1, 1) else None


@writes("interpolate")
def _interpolate(call: Call) -> Value | None:
    mode, layout = str(call.mode).lower(), call.data_format or "NC"
    if mode not in ("nearest", "bilinear") or call.x.ndim != 4 or call.antialias or call.recompute_scale_factor:
        return None
    x = channels_first(call.x, layout)
    if x.dtype != E.FLOAT32:
        return None
    how = {"mode": mode, "align_corners": bool(call.align_corners), "align_mode": int(call.align_mode)}
    scales = () if call.scale_factor is None else tuple(map(float, per_axis(call.scale_factor, 2, "scale_factor")))
    if call.size is None and not is_static(*x.shape[2:]) and any(scale % 1 for scale in scales):
        # The sizes are no polynomials of the input's, so they are read from the result, which nothing may touch.
        y = neutral(
            "resize", Type((*x.shape[:2], E.DATA_DEPENDENT, E.DATA_DEPENDENT), x.dtype), x, scales=scales, **how
        )
        return y if x is call.x else neutral("transpose", in_format(y, layout), y, axes=(0, 2, 3, 1))
    y = channels_first(call.formula(), layout)
    sizes = [] if scales else [vector(y.shape[2:])]
    return in_format(neutral("resize", y, x, *sizes, scales=scales, **how), layout)


@writes("uniform_random", "gaussian_random")
def _random(call: Call) -> Value | None:
    if fixed(call.seed) is not None or not E.is_floating(dtype := numpy_dtype(call.dtype)):
        return None
    shape = as_ints(call.shape)
    unit = neutral(call.type.removesuffix("_random"), Type(shape, E.FLOAT32), vector(shape))
    start, width = (call.min, call.max - call.min) if call.type == "uniform_random" else (call.mean, call.std)
    return E.cast(start + unit * width, dtype)


def _chances(call: Call, shape: E.Shape) -> Value | None:
    """Uniform in [0, 1). A seed of the user's own cannot be honoured by another runtime."""
    is_fresh = call.seed.node is not None and call.seed.node.primitive is NEUTRAL
    return neutral("uniform", Type(shape, E.FLOAT32), vector(shape)) if is_fresh else None


@writes("row_chances")
def _row_chances(call: Call) -> Value | None:
    return _chances(call, call.x.shape[:1])


@writes("multinomial")
def _multinomial(call: Call) -> Value | None:
    """Each category waits an exponential time at the rate of its weight, and the first to arrive are drawn."""
    *rows, count = call.formula().shape
    weights = E.cast(E.expand_dims(call.x, -2), E.FLOAT32)
    if (chances := _chances(call, (*rows, count if call.replacement else 1, weights.shape[-1]))) is None:
        return None
    speeds = E.where(weights > 0, weights / -E.log(E.maximum(chances, 1e-30)), -1)
    return E.reshape(ranking(speeds, -1, True, 1 if call.replacement else count), (*rows, count))


@writes("squeeze2")
def _squeeze(call: Call) -> None:
    for axis in as_ints(() if call.axis is None or not call.x.ndim else call.axis):
        if not is_static(size := call.x.shape[E.normalize_axis(axis, call.x.ndim)]):
            raise PinnedSizeError(f"the rank of its result depends on the unknown size {size}")


@writes("cross")
def _cross(call: Call) -> None:
    if call.axis not in range(-call.x.ndim, call.x.ndim):
        for size in itertools.takewhile(lambda size: size != 3, call.x.shape):
            if not is_static(size):
                raise PinnedSizeError(f"without `axis`, which axis it takes depends on the unknown size {size}")


@writes("equal_all")
def _equal_all(call: Call) -> Value | None:
    if call.x.ndim != call.y.ndim or is_static(*call.x.shape, *call.y.shape):
        return None
    shared = [E.Span(0, E.smaller(m, n)) for m, n in zip(call.x.shape, call.y.shape)]
    alike = E.reduce_min(E.equal(E.strided_slice(call.x, shared), E.strided_slice(call.y, shared)))
    return alike & E.reduce_min(E.equal(vector(call.x.shape), vector(call.y.shape)))


@writes("rnn")
def _rnn(call: Call) -> list[Value] | None:
    """Any other recurrent operator becomes a loop."""
    weights, lengths = (call.weight_ih, call.weight_hh, call.bias_ih, call.bias_hh), call.sequence_length
    if call.x.dtype != E.FLOAT32 or not _alike(call.x, *weights) or call.weight_ho is not None:
        return None
    if lengths is not None and (call.is_reverse or not call.zero_padding):
        return None
    _, *last = call.formula()
    x = call.x if call.time_major else E.swap_axes(call.x, 0, 1)
    x = E.flip(x, 0) if call.is_reverse else x
    states = [E.full((1, *y.shape), 0 if given is None else given, x.dtype) for given, y in zip((call.h, call.c), last)]
    types = [Type((*x.shape[:2], last[0].shape[1]), x.dtype), *(state.type for state in states)]
    extra = [] if lengths is None else [E.cast(lengths, E.INT32)]
    y, *last = neutrals("rnn", types, x, *weights, *states, *extra, mode=call.mode, states=len(states))
    y = E.flip(y, 0) if call.is_reverse else y
    return [y if call.time_major else E.swap_axes(y, 0, 1), *(E.squeeze(state, 0) for state in last)]
