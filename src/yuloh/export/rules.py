"""The engine's primitives in the neutral language, and the formulas for what a file has no operator for.

A rule takes a node's first result and then its inputs and parameters. It may use any primitive but its own.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.engine import Graph, Type, Value
from yuloh.engine.primitives.movement import BROADCAST
from yuloh.engine.sizes import is_static
from yuloh.export.neutral import Region, along, neutral, neutrals, now, vector
from yuloh.export.operators import as_image, geometry, pooled

Rule = Callable[..., Any]

# These always apply. One that gives None leaves the node to be written as it is.
RULES: dict[str, Rule] = dict.fromkeys(
    ["alias", "stop_gradient", "copy", "barrier", "in_range", "bounded", "require"], lambda y, x, *_, **__: x
)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _on_booleans(kind: str) -> Rule:
    return lambda y, *inputs: neutral(f"logical_{kind}", y, *inputs) if y.dtype == E.BOOL else None


RULES |= {f"bitwise_{kind}": _on_booleans(kind) for kind in ("and", "or", "xor")} | {"invert": _on_booleans("not")}
RULES |= dict.fromkeys(["floor", "ceil", "trunc"], lambda y, x: None if E.is_inexact(x.dtype) else x)
RULES |= {
    "cast": lambda y, x, dtype, weak: x if x.dtype == dtype else neutral("cast", y, x, dtype=dtype),
    "iota": lambda y, stop, dtype: E.cast(neutral("range", Type(y.shape, E.INT64), vector([stop])), dtype),
    "relu": lambda y, x: None if E.is_inexact(x.dtype) else E.maximum(x, 0),
    "relu6": lambda y, x: None if E.is_inexact(x.dtype) else E.minimum(E.maximum(x, 0), 6),
    "flat_nonzero": lambda y, x: E.reshape(_nonzero(E.reshape(x, [x.size]), y.shape[0]), y.shape),
    "argwhere": lambda y, x: _nonzero(x, y.shape[0]),
}


def _nonzero(x: Value, count: int) -> Value:
    return neutral("nonzero", Type((count, x.ndim), E.INT64), E.cast(x, E.BOOL))


@_rule("broadcast")
def _broadcast(y: Value, x: Value, shape: E.Shape) -> Value:
    """Paddle 2 expands at most six axes, so beyond that, neighbours that are treated alike become one."""
    pairs = zip((1,) * (y.ndim - x.ndim) + x.shape, shape)
    runs = [list(run) for _, run in itertools.groupby((p for p in pairs if p[1] != 1), lambda pair: pair[0] == 1)]
    if y.ndim <= 6 or len(runs) == y.ndim:
        return neutral("expand", y, x, vector(shape))
    before, after = (tuple(math.prod(pair[side] for pair in run) for run in runs) for side in (0, 1))
    return E.reshape(neutral("expand", Type(after, y.dtype), E.reshape(x, before), vector(after)), shape)


@_rule("constant")
def _constant(y: Value, value: Any, dtype: E.DType, weak: bool) -> Value | None:
    return None if is_static(value) else E.cast(E.reshape(vector([value]), ()), dtype)


@_rule("reshape")
def _reshape(y: Value, x: Value, shape: E.Shape) -> Value:
    """Without arithmetic where possible: 0 stands for the input's own size, and -1 for what is left."""
    sizes = [
        0 if not is_static(size) and axis < x.ndim and is_static(gap := size - x.shape[axis]) and not gap else size
        for axis, size in enumerate(shape)
    ]
    if any(is_static(size) and not size for size in shape):
        return E.full(shape, 0, x.dtype)
    unknown = [axis for axis, size in enumerate(sizes) if not is_static(size)]
    return neutral("reshape", y, x, vector(along(sizes, unknown[0], -1) if len(unknown) == 1 else sizes))


@_rule("slice")
def _slice(y: Value, x: Value, spans: Sequence[E.Span]) -> Value:
    if backward := [axis for axis, span in enumerate(spans) if span.step < 0]:
        forward = [E.Span(s.start + (s.length - 1) * s.step, s.length, -s.step) if s.step < 0 else s for s in spans]
        return neutral("flip", y, E.strided_slice(x, forward), axes=tuple(backward))
    cut = {axis: span for axis, span in enumerate(spans) if span != E.Span(0, x.shape[axis])}
    starts, stops = vector(s.start for s in cut.values()), vector(s.start + s.length * s.step for s in cut.values())
    return (
        neutral("slice", y, x, starts, stops, axes=tuple(cut), steps=tuple(s.step for s in cut.values())) if cut else x
    )


@_rule("split")
def _split(y: Value, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    return [E.narrow(x, axis, start, size) for start, size in zip(itertools.accumulate(sizes, initial=0), sizes)]


@_rule("update_slice")
def _update_slice(y: Value, x: Value, part: Value, spans: Sequence[E.Span]) -> Value:
    """Axis by axis: the part joins its neighbours along one, and so makes a larger part."""
    cut = [axis for axis, span in enumerate(spans) if span != E.Span(0, x.shape[axis])]
    if not cut:
        return part
    axis, whole = cut[0], x.shape[cut[0]]
    (start, length, step), spans = spans[axis], along(spans, axis, E.Span(0, whole))

    def beside(start: int, length: int) -> Value:
        block = along(spans, axis, E.Span(start, length))
        if (node := x.made_by(BROADCAST)) and not node.inputs[0].shape:
            return E.broadcast_to(node.inputs[0], [span.length for span in block])
        return E.strided_slice(x, block)

    if step == 1:
        before, after = (
            [beside(*at)] if at[1] != 0 else [] for at in ((0, start), (start + length, whole - start - length))
        )
        wider = E.concat([*before, part, *after], axis)
    else:
        wider = E.scatter(beside(0, whole), [E.iota((length,)) * step + start], part, axis)
    return _update_slice(y, x, wider, spans)


@_rule("diagonal")
def _diagonal(y: Value, x: Value) -> Value:
    return E.gather(x, [E.iota(x.shape[-1:])] * 2, x.ndim - 2)


def _flattened(x: Value, indices: Sequence[Value], axis: int) -> tuple[Value, Value]:
    """`x` with the indexed axes as one, and a vector of positions along it."""
    stop = axis + len(indices)
    index = None
    for part, size in zip(indices, x.shape[axis:stop]):
        part = E.cast(part, E.INT64)
        source = part.node.inputs[0] if part.node and part.node.primitive.view else part
        if not (source.node and source.node.primitive.name in ("iota", "ranking", "argmax", "flat_nonzero")):
            part = E.where(part < 0, part + size, part)
        index = part if index is None else index * size + part
    assert index is not None
    flat = E.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:stop]), *x.shape[stop:]))
    return flat, E.reshape(index, [index.size])


@_rule("gather")
def _gather(y: Value, x: Value, *indices: Value, axis: int) -> Value:
    flat, index = _flattened(x, indices, axis)
    return E.reshape(
        neutral("take", Type(along(flat.shape, axis, index.size), x.dtype), flat, index, axis=axis), y.shape
    )


@_rule("scatter")
def _scatter(y: Value, x: Value, updates: Value, *indices: Value, axis: int, combine: str) -> Value:
    flat, index = _flattened(x, indices, axis)
    rows, updates = (E.move_axis(v, axis, 0) for v in (flat, E.reshape(updates, along(flat.shape, axis, index.size))))
    written = neutral(f"scatter_{combine}", rows, rows, E.expand_dims(index, 1), updates)
    return E.reshape(E.move_axis(written, 0, axis), y.shape)


def _over_one_axis(kind: str) -> Rule:
    def rule(y: Value, x: Value, axes: tuple[int, ...]) -> Value | None:
        return neutral(kind, y, x, axis=axes[0]) if len(axes) == 1 else y.node.primitive.compute(x, axes=axes)  # type: ignore[union-attr]

    return rule


RULES |= {kind: _over_one_axis(kind) for kind in ("softmax", "log_softmax")}


@_rule("ranking")
def _ranking(y: Value, x: Value, count: int, descending: bool) -> Value:
    types = [Type(y.shape, x.dtype), y.type]
    if count == x.shape[-1]:
        return neutrals("argsort", types, x, descending=descending)[1]
    return neutrals("topk", types, x, vector([count]), largest=descending)[1]


def _padded(x: Value, windows: Sequence[E.Sliding], value: Any) -> tuple[Value, list[E.Sliding]]:
    x = E.pad(x, [(0, 0), (0, 0), *((w.before, w.after) for w in windows)], value)
    return x, [window._replace(before=0, after=0) for window in windows]


def _grouped_product(y: Value, x: Value, w: Value, windows: Sequence[E.Sliding], groups: int) -> Value:
    """A convolution with a group for each image, whose count an attribute cannot hold."""
    x, _ = _padded(x, windows, 0)
    whole, outputs = [E.Span(0, size) for size in x.shape[:2]], y.shape[2:]
    taps = [
        E.strided_slice(x, whole + [E.Span(i * at.dilation, n, at.stride) for i, at, n in zip(tap, windows, outputs)])
        for tap in itertools.product(*(range(window.size) for window in windows))
    ]
    depth = math.prod(w.shape[1:])
    patches = E.reshape(E.stack(taps, 2), (x.shape[0], groups, depth, math.prod(outputs)))
    return E.reshape(E.matmul(E.reshape(w, (1, groups, w.shape[0] // groups, depth)), patches), y.shape)


@_rule("convolution")
def _convolution(y: Value, x: Value, w: Value, windows: Sequence[E.Sliding], groups: int) -> Value:
    if not is_static(groups):
        return _grouped_product(y, x, w, windows, groups)
    if not all(is_static(*window) for window in windows):
        x, windows = _padded(x, [window._replace(size=int(window.size)) for window in windows], 0)
    return E.reshape(
        neutral("conv", as_image(y), as_image(x), as_image(w), groups=groups, **geometry(windows)), y.shape
    )


@_rule("convolution_input_gradient")
def _transposed(y: Value, x: Value, w: Value, windows: Sequence[E.Sliding], groups: int, extents: E.Shape) -> Value:
    """Padding that the operator cannot express is cut from, or added to, the unpadded result."""
    full = [(size - 1) * window.stride + window.reach for size, window in zip(x.shape[2:], windows)]
    afters = [size - window.before - extent for size, window, extent in zip(full, windows, extents)]
    simple = all(is_static(w.before, after) and w.before == after for w, after in zip(windows, afters))
    used = windows if simple else [window._replace(before=0) for window in windows]
    shape = y.shape if simple else (*y.shape[:2], *full)
    settings = geometry([window._replace(after=window.before) for window in used])
    image = as_image(Value(Type(shape, y.dtype)))
    result = E.reshape(neutral("conv_transpose", image, as_image(x), as_image(w), groups=groups, **settings), shape)
    return result if simple else E.pad(result, [(0, 0), (0, 0), *((-w.before, -n) for w, n in zip(windows, afters))])


def _taps(extent: int, window: E.Window) -> tuple[Value, Value]:
    """For each window and tap, the position that it reads, and the position after the window's last."""
    if isinstance(window, E.Sliding):
        grid = (window.positions(extent), window.size)
        start = E.iota(grid, 0) * window.stride - window.before
        return start + E.iota(grid, 1), E.minimum(start + window.size, extent)
    grid = (window.bins, extent // window.bins + (2 if extent % window.bins != 0 else 0))
    start, stop = E.iota(grid, 0) * extent, (E.iota(grid, 0) + 1) * extent + window.bins - 1
    return start // window.bins + E.iota(grid, 1), stop // window.bins


def _windowed(x: Value, windows: Sequence[E.Window]) -> tuple[Value, Value, Value]:
    """`x` with an axis of taps after each spatial axis, where each tap was read, and whether it is in its window.

    A tap outside repeats one that is inside.
    """
    flat, inside = E.constant(0, E.INT64), E.constant(True, E.BOOL)
    for index, (extent, window) in enumerate(zip(x.shape[2:], windows)):
        taps, stop = _taps(extent, window)
        positions, shape = E.maximum(E.minimum(taps, stop - 1), 0), taps.shape + (1, 1) * (len(windows) - index - 1)
        x, flat = E.gather(x, [positions], 2 + 2 * index), flat * extent + E.reshape(positions, shape)
        inside &= E.reshape(taps < stop, shape)
    return x, flat, inside


@_rule("sum_pool")
def _sum_pool(y: Value, x: Value, windows: Sequence[Any]) -> Value:
    if isinstance(windows[0], E.Sliding):
        x, windows = _padded(x, windows, 0)
        return pooled(x, y, windows, how="avg") * math.prod(window.size for window in windows)
    taps, _, inside = _windowed(x, windows)
    return E.reduce_sum(E.where(inside, taps, 0), range(3, taps.ndim, 2))


@_rule("max_pool")
def _max_pool(y: Value, x: Value, windows: Sequence[Any]) -> list[Value]:
    taps, positions, _ = _windowed(x, windows)
    best = E.reduce_max(taps, axes := range(3, taps.ndim, 2), True)
    first = E.cast(E.reduce_min(E.where(taps < best, 2**31 - 1, positions), axes), E.INT32)
    if not isinstance(windows[0], E.Sliding):
        return [E.squeeze(best, axes), first]
    x, windows = _padded(x, windows, E.extremes(x.dtype)[0])
    return [pooled(x, y, windows, how="max"), first]


@_rule("scan")
def _scan(y: Value, *inputs: Value, body: Graph, states: int, sequences: int, reverse: bool) -> list[Value]:
    """A loop that counts, and writes each step's results into their stacks."""
    steps, rows = inputs[states].shape[0], y.node.outputs  # type: ignore[union-attr]
    stacks = [E.full(stack.shape, 0, stack.dtype) for stack in rows]
    stacks[:states] = (E.broadcast_to(state, stack.shape) for state, stack in zip(inputs[:states], rows))
    initial, count = [E.constant(0, E.INT64), *inputs[:states], *stacks], E.constant(steps, E.INT64)
    region = Region(now(), parameters=[Value(value.type) for value in initial])
    done, *carried = region.parameters
    at = count - 1 - done if reverse else done
    items = [E.gather(sequence, [at]) for sequence in inputs[states : states + sequences]]
    results = body(*carried[:states], *items, *inputs[states + sequences :])
    written = [
        E.scatter(stack, [at + 1 if index < states and not reverse else at], result)
        for index, (stack, result) in enumerate(zip(carried[states:], results))
    ]
    region.results = [done + 1 < count, done + 1, *results[:states], *written]
    return neutrals("while", [value.type for value in initial], count > 0, *initial, body=region)[1 + states :]


def _expm1(x: Value) -> Value:
    return E.where(E.absolute(x) < 0.5, E.tanh(x / 2) * (E.exp(x) + 1), E.exp(x) - 1)


def _log1p(x: Value) -> Value:
    gap = (x + 1) - 1  # `x` as rounded, which corrects for that rounding
    return E.where(E.equal(gap, 0), x, E.where(x > 1, E.log(x + 1), E.log(x + 1) * (x / gap)))


def _remainder(a: Value, b: Value) -> Value:
    if not E.is_inexact(a.dtype):
        return neutral("modulo", a + b, a, b)
    left = neutral("fmod", a + b, a, b)
    return E.where(E.not_equal(left, 0) & ((left < 0) ^ (b < 0)), left + b, left)


def _floor_divide(a: Value, b: Value) -> Value:
    quotient = neutral("divide", a + b, a - a % b, b)
    return E.rint(quotient) if E.is_inexact(a.dtype) else quotient


def _atan2(rise: Value, run: Value) -> Value:
    angle = E.where(E.equal(rise, 0), 0, E.Primitive.named["atan"](rise / run))
    return E.where(run < 0, angle + E.where(rise < 0, E.cast(-math.pi, rise.dtype), math.pi), angle)


def _searchsorted(rows: Value, values: Value, side: str) -> Value:
    rows, values = E.expand_dims(rows, -2), E.expand_dims(values, -1)
    return E.reduce_sum(E.cast(rows < values if side == "left" else rows <= values, E.INT64), -1)


def _argsort(x: Value, descending: bool) -> list[Value]:
    return neutrals("topk", [x.type, Type(x.shape, E.INT64)], x, vector(x.shape[-1:]), largest=descending)


def _shifted(a: Value, count: Value, apply: Callable[[Value, Value], Value]) -> Value:
    """In three steps, so that no power of two overflows."""
    bits = 8 * a.dtype.itemsize
    count = E.where((count < 0) | (count > bits), bits, count)
    return functools.reduce(apply, (E.power(2, (count + part) // 3) for part in range(3)), a)


def _doubling(combine: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    """A running fold, in as many steps as the length has bits."""

    def running(x: Value, axis: int) -> Value:
        size = int(x.shape[axis])
        for gap in (2**bit for bit in range(max(size - 1, 0).bit_length())):
            head, tail = E.split(x, [gap, size - gap], axis)
            x = E.concat([head, combine(tail, E.narrow(x, axis, 0, size - gap))], axis)
        return x

    return running


# These apply where the file has no operator of that name. Composites fall back on their own formulas.
FALLBACKS: dict[str, Callable[..., Any]] = {
    "negative": lambda x: x * -1,
    "not_equal": lambda a, b: ~E.equal(a, b),
    "trunc": lambda x: E.where(x < 0, E.ceil(x), E.floor(x)),
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: E.log(x) / math.log(2),
    "log10": lambda x: E.log(x) / math.log(10),
    "hypot": lambda a, b: E.sqrt(a * a + b * b),
    "atan2": _atan2,
    "signbit": lambda x: (x < 0) | (1 / x < 0),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "left_shift": functools.partial(_shifted, apply=E.multiply),
    "right_shift": functools.partial(_shifted, apply=E.floor_divide),
    "isin": lambda x, members: E.reduce_max(E.equal(E.expand_dims(x, -1), E.reshape(members, [members.size])), -1),
    "argsort": _argsort,
    "searchsorted": _searchsorted,
    "cumprod": _doubling(E.multiply),
    "cummax": _doubling(E.maximum),
    "cummin": _doubling(E.minimum),
    "logcumsumexp": _doubling(E.Primitive.named["logaddexp"]),
}
