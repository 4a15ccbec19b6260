"""Writing Paddle 2's `.pdmodel` programs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Type, Value
from yuloh.export import paddle_names
from yuloh.export.neutral import Region, Stored, declared, fixed, neutral, vector
from yuloh.export.tracing import ProgramTracer
from yuloh.export.verbatim import PRIMITIVES, shared_out
from yuloh.export.writer import ALL_DTYPES, Step, Writer
from yuloh.formats import pdmodel
from yuloh.formats.pdmodel import Attr, AttrKind
from yuloh.formats.tensor_record import TYPE_CODES
from yuloh.program.vocabulary.pir import TERMS

_KINDS = {bool: "BOOL", int: "INT", np.int64: "LONG", float: "FLOAT", np.float64: "DOUBLE", str: "STRING"}


def _attr(item: Any) -> Attr:
    if isinstance(item, Attr):
        return item
    if isinstance(item, np.dtype):
        return Attr(AttrKind.INT, TYPE_CODES[item.name])
    if isinstance(item, np.ndarray):
        return Attr(AttrKind[_KINDS[item.dtype.type] + "S"], item.tolist())
    if isinstance(item, tuple | list):
        return Attr(AttrKind.INTS, list(item))
    return Attr(AttrKind[_KINDS[type(item)]], item.item() if isinstance(item, np.generic) else item)


def _op(type: str, outputs: str | Mapping[str, Any] = "Out", /, **items: Any) -> Step:
    """Capitalized keywords are input slots. An output is a count of the node's results, a type, or an input."""
    inputs: Any = {key: [] if item is None else item for key, item in items.items() if key[0].isupper()}
    attrs = {key: item for key, item in items.items() if key[0].islower()}
    return Step(type, inputs, attrs, dict.fromkeys(outputs.split(), 1) if isinstance(outputs, str) else outputs)


def _named(type: str, slots: str = "X Y", **attrs: Any) -> Callable[..., Step]:
    return lambda *inputs, **given: _op(type, **dict(zip(slots.split(), inputs)), **attrs, **given)


def _ints(value: Value, attribute: str, slot: str) -> dict[str, Any]:
    """An attribute if the numbers are constant, and otherwise an input."""
    return {attribute: (), slot: value} if fixed(value) is None else {attribute: fixed(value)}


def _constant(array: np.ndarray) -> Step | Value:
    if array.ndim:
        return _op("assign_value", shape=array.shape, dtype=array.dtype, int64_values=array)
    with np.errstate(over="ignore"):
        rounded = float(np.float32(array))
    if rounded == array.item() or rounded != rounded:
        return _op("fill_constant", shape=np.zeros(0, np.int64), dtype=array.dtype, value=rounded, force_cpu=False)
    # The attribute has single precision.
    return E.reshape(E.constant(array.astype(E.INT64 if E.is_integer(array.dtype) else array.dtype)[None]), ())


def _expand(x: Value, shape: Value) -> Step:
    if 0 in (sizes := fixed(shape) or ()):  # which Paddle 2 cannot expand to
        return _op("fill_constant", shape=np.array(sizes, np.int64), dtype=x.dtype, value=0.0, force_cpu=False)
    if not x.ndim and not sizes and fixed(x) == 0:  # padding, whose width a run may find to be 0
        return _op("fill_constant", ShapeTensor=shape, shape=np.zeros(0, np.int64), dtype=x.dtype, value=0.0)
    return _op("expand_v2", X=x, **_ints(shape, "shape", "Shape"))


def _slice(x: Value, starts: Value, stops: Value, axes: Sequence[int], steps: Sequence[int]) -> Step:
    bounds = _ints(starts, "starts", "StartsTensor") | _ints(stops, "ends", "EndsTensor")
    bounds |= {"axes": axes, "infer_flags": [1 if len(bounds) == 2 else -1] * len(axes), "decrease_axis": ()}
    return (
        _op("slice", Input=x, **bounds) if set(steps) == {1} else _op("strided_slice", Input=x, strides=steps, **bounds)
    )


def _conv(x: Value, w: Value, **settings: Any) -> Step:
    name = paddle_names.conv_name(x, w, settings["groups"])
    return _op(name, "Output", Input=x, Filter=w, **paddle_names.conv_attrs(x, **settings))


def _conv_transpose(x: Value, w: Value, **settings: Any) -> Step:
    attrs = paddle_names.conv_attrs(x, **settings) | {"output_padding": (), "output_size": ()}
    return _op(f"conv{x.ndim - 2}d_transpose", "Output", Input=x, Filter=w, **attrs)


def _pool(x: Value, kernel: Sequence[int], **settings: Any) -> Step:
    return _op(f"pool{x.ndim - 2}d", X=x, ksize=kernel, **paddle_names.pool_attrs(x, **settings))


def _batch_norm(x: Value, weight: Value, bias: Value, mean: Value, variance: Value, **attrs: float) -> Step:
    outputs = {"Y": 1, "MeanOut": mean, "VarianceOut": variance, "SavedMean": mean.type, "SavedVariance": mean.type}
    attrs |= paddle_names.FROZEN_STATISTICS
    return _op(
        "batch_norm", outputs, X=x, Scale=weight, Bias=bias, Mean=mean, Variance=variance, data_layout="NCHW", **attrs
    )


def _layer_norm(x: Value, weight: Value, bias: Value, axis: int, epsilon: float) -> Step:
    weight, bias = (E.reshape(item, [item.size]) for item in (weight, bias))
    outputs = {"Y": 1, **dict.fromkeys(["Mean", "Variance"], Type(x.shape[:axis], x.dtype))}
    return _op("layer_norm", outputs, X=x, Scale=weight, Bias=bias, epsilon=epsilon, begin_norm_axis=axis)


def _resize(x: Value, sizes: Value | None = None, *, mode: str, scales: Sequence[float], **how: Any) -> Step:
    sizes, attrs = paddle_names.resize_attrs(sizes, mode)
    scale = Attr(AttrKind.FLOATS, list(scales))
    return _op(f"{mode}_interp_v2", X=x, OutSize=sizes, data_layout="NCHW", scale=scale, **attrs, **how)


def _rnn(x: Value, *others: Value, mode: str, states: int) -> Step:
    weights, initial, (lengths, *_) = others[:4], others[4 : 4 + states], (*others[4 + states :], None)
    outputs = {"Out": 1, "State": states, **dict.fromkeys(["Reserve", "DropoutState"], Type((), np.dtype("uint8")))}
    slots = {"Input": x, "PreState": list(initial), "WeightList": list(weights), "SequenceLength": lengths}
    return _op("rnn", outputs, **slots, **paddle_names.rnn_attrs(x, weights[1], mode))


def _sequence(*inputs: Value, type: str, slots: Mapping[str, int], outputs: Sequence[str], attrs: Any) -> Step:
    unread = {"MaxIndex": Type((), E.INT32)} if type == "sequence_pool" else {}
    return Step(type, shared_out(slots, inputs), attrs, dict.fromkeys(outputs, 1) | unread)


def _reduction(type: str) -> Callable[..., Step]:
    return lambda x, axes: _op(type, X=x, dim=axes, keep_dim=True, reduce_all=False, in_dtype=-1, out_dtype=x.dtype)


def _topk(x: Value, count: Value, largest: bool) -> Step:
    k = {"k": known[0]} if (known := fixed(count)) else {"k": 1, "K": E.cast(count, E.INT32)}
    return _op("top_k_v2", "Out Indices", X=x, axis=-1, largest=largest, sorted=True, **k)


def _random(type: str, **attrs: float) -> Callable[..., Step]:
    def row(shape: Value) -> Step:
        sizes = _ints(shape, "shape", "ShapeTensor")
        return _op(type, seed=0, dtype=E.FLOAT32, **sizes | {"shape": np.array(sizes["shape"], np.int64)}, **attrs)

    return row


TABLE: dict[str, Callable[..., Any]] = {
    **{kind: _named(TERMS[name].type) for kind, name in paddle_names.NAMES.items()},
    **{kind: _named(TERMS[name].type, axis=-1) for kind, name in paddle_names.ARITHMETIC.items()},
    **PRIMITIVES,
    "verbatim": lambda *inputs, op: Step(op.type, shared_out(op.inputs, inputs), op.attrs, op.outputs),
    "rint": _named("round"),
    "complex": lambda *parts: _named("complex")(*paddle_names.broadcast_together(*parts)),
    **{name: _reduction(name) for name in ("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")},
    **{
        f"arg{which}": _named(f"arg_{which}", axis=np.int64(-1), keepdims=True, flatten=False, dtype=E.INT64)
        for which in ("max", "min")
    },
    "constant": _constant,
    "atan2": lambda *inputs: _named("atan2", "X1 X2")(*paddle_names.broadcast_together(*inputs)),
    "rnn": _rnn,
    "cast": lambda x, dtype: _op("cast", X=x, in_dtype=x.dtype, out_dtype=dtype, use_mkldnn=False),
    "shape": lambda x: E.cast(neutral("shape32", Type((x.ndim,), E.INT32), x), E.INT64),
    "shape32": _named("shape", "Input"),
    "where": lambda *inputs: _named("where", "Condition X Y")(*paddle_names.broadcast_together(*inputs)),
    "range": lambda stop: _op("range", Start=vector([0]), End=stop, Step=vector([1])),
    "reshape": lambda x, shape: _op(
        "reshape2", {"Out": 1, "XShape": Type((0, *x.shape), x.dtype)}, X=x, **_ints(shape, "shape", "Shape")
    ),
    "expand": _expand,
    "transpose": lambda x, axes: _op("transpose2", X=x, axis=axes),
    "flip": lambda x, axes: _op("flip", X=x, axis=axes),
    "slice": _slice,
    "concat": lambda *parts, axis: _op("concat", X=list(parts), axis=axis),
    "take": _named("gather", "X Index"),
    "scatter_set": _named("scatter", "X Ids Updates", overwrite=True),
    "scatter_add": _named("scatter_nd_add", "X Index Updates"),
    "nonzero": _named("where_index", "Condition"),
    "matmul": _named("matmul_v2", trans_x=False, trans_y=False),
    "cumsum": _named("cumsum", flatten=False, exclusive=False, reverse=False),
    "cumprod": lambda x, axis: _op("cumprod", X=x, dim=axis),
    "topk": _topk,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "pool": _pool,
    "adaptive_pool": lambda x, bins: _pool(x, bins, adaptive=True),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "resize": _resize,
    "sequence": _sequence,
    "embedding": lambda ids, w, padding_idx: _op("lookup_table_v2", Ids=ids, W=w, padding_idx=np.int64(padding_idx)),
    "leaky_relu": lambda x, negative_slope: _op("leaky_relu", X=x, alpha=negative_slope),
    "hardswish": _named("hard_swish", threshold=6.0, scale=6.0, offset=3.0),
    "dropout": lambda x, p: _op(
        "dropout",
        {"Out": 1, "Mask": Type(x.shape, np.dtype("uint8"))},
        **{"X": x, "dropout_prob": p, "is_test": True, "dropout_implementation": "upscale_in_train"},
    ),
    "uniform": _random("uniform_random", min=0.0, max=1.0),
    "gaussian": _random("gaussian_random", mean=0.0, std=1.0),
}


class LegacyWriter(Writer):
    """Blocks share variables by name, so a region copies its results into variables of the block around it."""

    name, table = "Paddle's .pdmodel format", TABLE
    dtypes = ALL_DTYPES

    def __init__(self, tracer: ProgramTracer) -> None:
        super().__init__(tracer)
        self._blocks, self._numbers = [pdmodel.Block()], itertools.count()

    def _declare(self, like: Value | Type, name: str = "", **flags: Any) -> str:
        name = name or f"exported_{next(self._numbers)}"
        flags = {"stop_gradient": not E.is_inexact(like.dtype)} | flags
        self.block.vars.append(pdmodel.Var(name, dtype=like.dtype, shape=declared(like.shape), **flags))
        return name

    def _add(self, type: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], **attrs: Any) -> None:
        inputs, outputs = (
            {slot: names if isinstance(names, list) else [names] for slot, names in slots.items()}
            for slots in (inputs, outputs)
        )
        self.block.ops.append(pdmodel.Op(type, inputs, outputs, {key: _attr(item) for key, item in attrs.items()}))

    def _copy(self, source: str, target: str) -> str:
        self._add("assign", {"X": source}, {"Out": target})
        return target

    def parameter(self, stored: Stored) -> str:
        flags = {"persistable": True, "is_parameter": stored.is_parameter, "stop_gradient": not stored.is_trainable}
        self._blocks[0].vars.append(
            pdmodel.Var(stored.name, dtype=stored.array.dtype, shape=stored.array.shape, **flags)
        )
        return stored.name

    def step(self, step: Step, results: Sequence[Value]) -> list[str]:
        inputs = {
            slot: list(map(self.handle, item if isinstance(item, list) else [item]))
            for slot, item in step.inputs.items()
        }
        remaining = iter(names := list(map(self._declare, results)))

        def output(item: int | Type | Value) -> list[str]:
            if isinstance(item, int):
                return list(itertools.islice(remaining, item))
            return [self.handle(item) if isinstance(item, Value) else self._declare(item)]

        outputs = {slot: output(item) for slot, item in step.extra.items()}
        self._add(step.name, inputs, outputs, **step.attrs)
        return names

    def _region(self, region: Region, parameters: Sequence[str], targets: Sequence[str]) -> tuple[Attr, list[str], str]:
        """The block, the variables that it reads from outside, and the variable that Paddle keeps its scope in."""
        parent = next(index for index, block in enumerate(self._blocks) if block is self.block)
        index, block = len(self._blocks), pdmodel.Block(parent)
        self._blocks.append(block)
        with self.inside(block, region.start, dict(zip(region.parameters, parameters))):
            names = list(map(self.handle, region.results))
            spared = [self._copy(n, self._declare(v)) if n in targets else n for n, v in zip(names, region.results)]
            for name, target in zip(spared, targets):
                self._copy(name, target)
        own = {var.name for var in block.vars}
        reads = [name for op in block.ops for names in op.inputs.values() for name in names if name not in own]
        self.block.vars.append(pdmodel.Var(scope := f"exported_{next(self._numbers)}", pdmodel.SCOPES))
        return Attr(AttrKind.BLOCK, index), list(dict.fromkeys(reads)), scope

    def branch(self, condition: Value, regions: Sequence[Region], results: Sequence[Value]) -> list[str]:
        cases = []
        for test, region in zip((condition, ~condition), regions):
            name, targets = self.handle(test), list(map(self._declare, region.results))
            block, reads, scope = self._region(region, (), targets)
            slots = {"Cond": name, "Input": reads}, {"Out": targets, "Scope": scope}
            self._add("conditional_block", *slots, sub_block=block, is_scalar_condition=True)
            cases.append(targets)
        mask, names = self.handle(E.cast(condition, E.INT32)), list(map(self._declare, results))
        for name, when_true, when_false in zip(names, *cases):
            self._add("select_input", {"X": [when_false, when_true], "Mask": mask}, {"Out": name})
        return names

    def loop(self, condition: Value, initial: Sequence[Value], body: Region, results: Sequence[Value]) -> list[str]:
        pairs = zip([condition, *initial], [condition, *results])
        test, *names = carried = [self._copy(self.handle(value), self._declare(like)) for value, like in pairs]
        block, reads, scope = self._region(body, names, carried)
        slots = {"Condition": test, "X": list(dict.fromkeys(reads + names))}, {"Out": carried, "StepScopes": scope}
        self._add("while", *slots, sub_block=block, is_test=False)
        return names

    def serialize(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> bytes:
        with self.inside(self._blocks[0], 0, {}):
            kinds = {"feed": pdmodel.FEED, "fetch": pdmodel.FETCH}
            self.block.vars += [pdmodel.Var(name, kind, persistable=True) for name, kind in kinds.items()]
            for col, (name, value) in reversed([*enumerate(inputs.items())]):  # as Paddle 2's jit.load expects them
                self._declare(value, name, need_check_feed=True, lod_level=self.tracer.lod_levels[name])
                self._add("feed", {"X": "feed"}, {"Out": name}, col=col)
                self.bind(value, name)
            names = [self._copy(self.handle(value), self._declare(value, name)) for name, value in outputs.items()]
            for col, name in enumerate(names):
                self._add("fetch", {"X": name}, {"Out": "fetch"}, col=col)
        return pdmodel.serialize(pdmodel.Program(self._blocks))
