"""Writing Paddle 3's `.json` programs."""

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
from yuloh.export.verbatim import PRIMITIVES, Verbatim, shared_out
from yuloh.export.writer import ALL_DTYPES, Step, Writer
from yuloh.formats import pir
from yuloh.program.ir import Slots
from yuloh.program.vocabulary.pir import TERMS

_ANYWHERE, _ON_CPU = pir.Attr("1.a_place", [0, 0, ""]), pir.Attr("1.a_place", [1, 0, ""])
_KINDS = {bool: "bool", int: "i32", np.int64: "i64", float: "f32", np.float64: "f64", str: "str"}


def _attr(item: Any) -> pir.Attr:
    if isinstance(item, pir.Attr):
        return item
    if isinstance(item, np.dtype):
        return pir.Attr("1.a_dtype", item.name)
    if isinstance(item, tuple | list | np.ndarray):
        return pir.Attr("0.a_array", list(map(_attr, item)))
    return pir.Attr(f"0.a_{_KINDS[type(item)]}", item.item() if isinstance(item, np.generic) else item)


def _op(name: str, /, *inputs: Any, extra: Sequence[Type] = (), **attrs: Any) -> Step:
    return Step(name, inputs, attrs, extra)


def _named(name: str, **attrs: Any) -> Callable[..., Step]:
    return lambda *inputs, **given: _op(name, *inputs, **attrs, **given)


def _number(value: float) -> Value:
    """What other formats have as an attribute."""
    dtype = E.FLOAT32 if isinstance(value, float) else E.INT32
    return neutral("attribute", Type((1,), dtype), value=value, dtype=dtype)


def _full(value: Any, shape: list[int], dtype: E.DType, place: pir.Attr = _ANYWHERE) -> Step:
    return _op("full", shape=pir.Attr("1.a_intarray", shape), value=np.float64(value), dtype=dtype, place=place)


def _constant(array: np.ndarray) -> Step | Value:
    if array.ndim:
        return _op("full_int_array", value=array, dtype=E.INT64, place=_ON_CPU)
    if array.dtype == E.INT64 and float(array) != array.item():
        return E.reshape(E.constant(array[None]), ())
    return _full(array, [], array.dtype)


def _slice(x: Value, starts: Value, stops: Value, axes: Sequence[int], steps: Sequence[int]) -> Step:
    if set(steps) != {1}:
        return _op("strided_slice", x, starts, stops, vector(steps), axes=axes)
    known = -1 if None in (fixed(starts), fixed(stops)) else 1
    flags = np.full(len(axes), known, np.int64)
    return _op("slice", x, starts, stops, axes=np.array(axes, np.int64), infer_flags=flags, decrease_axis=())


def _conv(x: Value, w: Value, **settings: Any) -> Step:
    return _op(paddle_names.conv_name(x, w, settings["groups"]), x, w, **paddle_names.conv_attrs(x, **settings))


def _conv_transpose(x: Value, w: Value, **settings: Any) -> Step:
    attrs = paddle_names.conv_attrs(x, **settings) | {"output_padding": ()}
    if x.ndim == 4:
        return _op("conv2d_transpose", x, w, vector([]), **attrs)
    return _op("conv3d_transpose", x, w, output_size=(), **attrs)


def _pool(x: Value, kernel: Sequence[int], **settings: Any) -> Step:
    attrs = paddle_names.pool_attrs(x, **settings)
    attrs |= {name: np.array(attrs[name], np.int64) for name in ("strides", "paddings")}
    if x.ndim == 4:
        return _op("pool2d", x, vector(kernel), **attrs)
    return _op("pool3d", x, kernel_size=np.array(kernel, np.int64), **attrs)


def _batch_norm(x: Value, weight: Value, bias: Value, mean: Value, variance: Value, **attrs: float) -> Step:
    extra = [mean.type] * 4 + [Type((-1,), np.dtype("uint8"))]
    attrs |= paddle_names.FROZEN_STATISTICS
    return _op("batch_norm_", x, mean, variance, weight, bias, extra=extra, data_format="NCHW", **attrs)


def _layer_norm(x: Value, weight: Value, bias: Value, axis: int, epsilon: float) -> Step:
    flat, extra = (E.reshape(item, [item.size]) for item in (weight, bias)), [Type(x.shape[:axis], x.dtype)] * 2
    return _op("layer_norm", x, *flat, extra=extra, epsilon=epsilon, begin_norm_axis=axis)


def _resize(x: Value, sizes: Value | None = None, *, mode: str, scales: Sequence[float], **how: Any) -> Step:
    sizes, attrs = paddle_names.resize_attrs(sizes, mode)
    return _op(f"{mode}_interp", x, sizes, None, None, data_format="NCHW", scale=np.array(scales), **attrs, **how)


def _rnn(x: Value, *others: Value, mode: str, states: int) -> Step:
    weights, initial, (lengths, *_) = others[:4], others[4 : 4 + states], (*others[4 + states :], None)
    scratch, attrs = E.constant(0, np.dtype("uint8")), paddle_names.rnn_attrs(x, weights[1], mode)
    return _op("rnn", x, list(initial), list(weights), lengths, scratch, extra=[scratch.type], **attrs)


def _verbatim(*inputs: Value, op: Verbatim) -> Step:
    """The reverse of how the reader takes a term."""
    name, term = next(pair for pair in TERMS.items() if pair[1].type == op.type)
    given, attrs = dict(zip(op.inputs, inputs)), dict(op.attrs)
    given |= {attribute: given[slot.name] for slot, attribute in op.entry.steering.items() if slot.name in given}
    for word in attrs.keys() & term.operands:
        item = attrs.pop(word)
        given.setdefault(word, vector(item) if np.ndim(item) else _number(item))
    if "dtype" in attrs:
        attrs["dtype"] = op.entry.attributes["dtype"].argument("dtype", attrs["dtype"])
    spellings = {other: own for own, other in term.attributes.items()}
    attrs = {spellings.get(key, key): item for key, item in attrs.items()}
    return Step(name, list(map(given.get, term.operands)), attrs, op)


def _reduction(name: str, **attrs: Any) -> Callable[..., Step]:
    return lambda x, axes: _op(name, x, vector(axes), keepdim=True, **attrs)


def _extreme_position(name: str) -> Callable[..., Step]:
    return lambda x: _op(name, x, _number(x.ndim - 1), keepdims=True, flatten=False, dtype=E.INT64)


TABLE: dict[str, Callable[..., Any]] = {
    **{kind: _named(name) for kind, name in (paddle_names.NAMES | paddle_names.ARITHMETIC).items()},
    **{name: _named(name) for name in ("cast", "reshape", "expand", "hardswish", "nonzero")},
    **PRIMITIVES,
    "verbatim": _verbatim,
    "shape": _named("shape64"),
    "scatter_add": _named("scatter_nd_add"),
    "complex": lambda *parts: _op("complex", *paddle_names.broadcast_together(*parts)),
    "constant": _constant,
    "attribute": lambda value, dtype: _full(value, [1], dtype, _ON_CPU),
    "rint": _named("round", decimals=0),
    "where": lambda *inputs: _op("where", *paddle_names.broadcast_together(*inputs)),
    "range": lambda stop: _op("arange", vector([0]), stop, vector([1]), dtype=E.INT64, place=_ANYWHERE),
    "transpose": lambda x, axes: _op("transpose", x, perm=axes),
    "flip": lambda x, axes: _op("flip", x, axis=axes),
    "slice": _slice,
    "concat": lambda *parts, axis: _op("concat", list(parts), _number(axis)),
    "take": lambda x, index, axis: _op("gather", x, index, _number(axis)),
    "scatter_set": _named("scatter", overwrite=True),
    "matmul": _named("matmul", transpose_x=False, transpose_y=False),
    "reduce_sum": lambda x, axes: _reduction("sum", dtype=x.dtype)(x, axes),
    "reduce_prod": _reduction("prod", reduce_all=False),
    "reduce_max": _reduction("max"),
    "reduce_min": _reduction("min"),
    "cumsum": lambda x, axis: _op("cumsum", x, _number(axis), flatten=False, exclusive=False, reverse=False),
    "cumprod": lambda x, axis: _op("cumprod", x, dim=axis, exclusive=False, reverse=False),
    "argmax": _extreme_position("argmax"),
    "argmin": _extreme_position("argmin"),
    "topk": lambda x, count, largest: _op(
        "topk", x, _number(fixed(count)[0]) if fixed(count) else count, axis=-1, largest=largest, sorted=True
    ),
    "argsort": lambda x, descending: _op("argsort", x, axis=-1, descending=descending, stable=True),
    "atan2": lambda *inputs: _op("atan2", *paddle_names.broadcast_together(*inputs)),
    "rnn": _rnn,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "pool": _pool,
    "adaptive_pool": lambda x, bins: _pool(x, bins, adaptive=True),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "resize": _resize,
    "embedding": lambda ids, w, padding_idx: _op("embedding", ids, w, padding_idx=np.int64(padding_idx), sparse=False),
    "leaky_relu": lambda x, negative_slope: _op("leaky_relu", x, negative_slope=np.float64(negative_slope)),
    "dropout": lambda x, p: _op(
        "dropout",
        *(x, None, _number(p)),
        extra=[Type(x.shape, np.dtype("uint8"))],
        **{"is_test": True, "mode": "upscale_in_train", "seed": 0, "fix_seed": False},
    ),
    "uniform": lambda shape: _op(
        "uniform", shape, _number(0.0), _number(1.0), dtype=E.FLOAT32, seed=0, place=_ANYWHERE
    ),
    "gaussian": _named("gaussian", mean=0.0, std=1.0, seed=0, dtype=E.FLOAT32, place=_ANYWHERE),
}


def _type(value: Value | Type) -> pir.TensorType:
    return pir.TensorType(value.dtype, declared(value.shape))


class PirWriter(Writer):
    name, table = "Paddle's .json format", TABLE
    dtypes = ALL_DTYPES

    def __init__(self, tracer: ProgramTracer) -> None:
        super().__init__(tracer)
        self._ids, self._arguments = itertools.count(1), itertools.count(-1, -1)
        self._parameters: list[pir.Op] = []
        self._differentiable: set[int] = set()

    def _add(
        self, name: str, operands: list[int], types: Sequence[Any], blocks: Any = (), /, **attrs: Any
    ) -> list[int]:
        results = [pir.Value(next(self._ids), type) for type in types]
        inherits = name == "1.data" or bool(blocks) or not self._differentiable.isdisjoint(operands)
        flows = [inherits and (isinstance(type, list) or E.is_inexact(type.dtype)) for type in types]
        self._differentiable.update(result.id for result in itertools.compress(results, flows))
        flags = {"stop_gradient": [not flag for flag in flows]} if results else {}
        flags |= {"persistable": [True]} if name == "1.fetch" else {}
        self.block.ops.append(pir.Op(name, operands, results, {k: _attr(v) for k, v in attrs.items()}, flags, blocks))
        return [result.id for result in results]

    def _operand(self, item: Value | list[Value] | None) -> int:
        if isinstance(item, list):
            return self._add("0.combine", list(map(self.handle, item)), [list(map(_type, item))])[0]
        return pir.ABSENT if item is None else self.handle(item)

    def parameter(self, stored: Stored) -> int:
        value = pir.Value(next(self._ids), pir.TensorType(stored.array.dtype, stored.array.shape))
        self._parameters.append(pir.parameter(stored.name, value, stored.is_trainable, stored.is_parameter))
        self._differentiable.update([value.id] * stored.is_trainable)
        return value.id

    def step(self, step: Step, results: Sequence[Value]) -> list[int]:
        operands = list(map(self._operand, step.inputs))
        if step.name == "rnn":  # its states come as one list, between two buffers
            y, *states, buffer = map(_type, [*results, *step.extra])
            out, _, packed, _ = self._add("1.rnn", operands, [y, buffer, states, buffer], **step.attrs)
            return [out, *self._add("0.split", [packed], states)]
        if isinstance(step.extra, Verbatim):
            return self._verbatim(step, operands, shared_out(step.extra.outputs, map(_type, results)))
        return self._add(f"1.{step.name}", operands, list(map(_type, [*results, *step.extra])), **step.attrs)

    def _verbatim(self, step: Step, operands: list[int], types: Slots) -> list[int]:
        """Its results come in an order of their own, and some as lists."""
        order, lists = TERMS[step.name].results, {slot.name for slot in step.extra.entry.outputs if slot.is_list}
        packed = [types[slot] if slot in lists else types[slot][0] for slot in order]
        ids = dict(zip(order, self._add(f"1.{step.name}", operands, packed, **step.attrs)))
        parts = (self._add("0.split", [ids[slot]], types[slot]) if slot in lists else [ids[slot]] for slot in types)
        return [id for part in parts for id in part]

    def _region(self, region: Region) -> pir.Block:
        block = pir.Block([pir.Value(next(self._arguments), _type(value)) for value in region.parameters])
        self._differentiable.update(arg.id for arg in block.args)
        with self.inside(block, region.start, {value: arg.id for value, arg in zip(region.parameters, block.args)}):
            ids = list(map(self.handle, region.results))
            # A result shares memory with what was yielded, and Paddle's Predictor may compute in place on it.
            own = {value.id for op in block.ops for value in op.results} | {arg.id for arg in block.args}
            pairs = zip(ids, region.results)
            self._add(
                "2.yield", [id if id in own else self._add("1.assign", [id], [_type(x)])[0] for id, x in pairs], []
            )
        return block

    def branch(self, condition: Value, regions: Sequence[Region], results: Sequence[Value]) -> list[int]:
        return self._add("1.if", [self.handle(condition)], list(map(_type, results)), list(map(self._region, regions)))

    def loop(self, condition: Value, initial: Sequence[Value], body: Region, results: Sequence[Value]) -> list[int]:
        operands = list(map(self.handle, [condition, *initial]))
        return self._add("1.while", operands, list(map(_type, results)), [self._region(body)])

    def serialize(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> bytes:
        with self.inside(block := pir.Block(), 0, {}):
            for name, value in inputs.items():
                shape = pir.Attr("1.a_intarray", list(declared(value.shape)))
                (id,) = self._add(
                    "1.data", [], [_type(value)], name=name, shape=shape, dtype=value.dtype, place=_ANYWHERE
                )
                self.bind(value, id)
            for col, (name, id) in enumerate([(name, self.handle(value)) for name, value in outputs.items()]):
                self._add("1.fetch", [id], [_type(outputs[name])], name=name, col=col)
        block.ops[:0] = self._parameters
        return pir.serialize(pir.Program(block))
