"""Writing ONNX models."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Type, Value
from yuloh.engine.sizes import is_static
from yuloh.export.neutral import Region, Stored, neutral, neutrals, vector
from yuloh.export.tracing import ProgramTracer
from yuloh.export.writer import Step, Writer
from yuloh.formats.onnx import library

OPSETS = range(18, 24)  # in which every operator below means the same
_MOST_BYTES = 2**31 - 2**24  # that one protobuf message can hold, less room for the graph


def _op(name: str, /, *inputs: Value | None, **attrs: Any) -> Step:
    return Step(name, inputs, attrs)


def _named(name: str, **attrs: Any) -> Callable[..., Step]:
    return lambda *inputs, **given: _op(name, *inputs, **attrs, **given)


def _reduction(name: str) -> Callable[..., Step]:
    return lambda x, axes: _op(name, x, vector(axes), keepdims=1)


def _windowed(name: str, *inputs: Value, kernel: Any, before: Any, after: Any, groups: int = 0, **attrs: Any) -> Step:
    return _op(
        name, *inputs, kernel_shape=kernel, pads=before + after, **attrs, **({"group": groups} if groups else {})
    )


def _pool(x: Value, how: str, exclusive: bool, **settings: Any) -> Step:
    if how == "max":
        return _windowed("MaxPool", x, **settings)
    return _windowed("AveragePool", x, count_include_pad=not exclusive, **settings)


def _resize(
    x: Value, sizes: Value | None = None, *, mode: str, scales: Any, align_corners: bool, align_mode: int
) -> Step:
    frame = "align_corners" if align_corners else "asymmetric" if align_mode or mode == "nearest" else "half_pixel"
    if sizes is None:
        target: list[Value | None] = [E.constant(np.array([1, 1, *scales], np.float32))]
    else:
        target = [None, E.concat([vector(x.shape[:2]), sizes])]
    how = {"mode": mode.removeprefix("bi"), "nearest_mode": "floor", "coordinate_transformation_mode": frame}
    return _op("Resize", x, None, *target, **how)


def _layer_norm(x: Value, weight: Value, bias: Value, axis: int, epsilon: float) -> Step:
    shaped = (E.reshape(item, x.shape[axis:]) for item in (weight, bias))
    return _op("LayerNormalization", x, *shaped, axis=axis, epsilon=epsilon)


def _flip(x: Value, axes: Sequence[int]) -> Step:
    back = vector([-1] * len(axes))
    return _op("Slice", x, back, vector([-(2**63) + 1] * len(axes)), vector(axes), back)


# For each cell: the operator, where its gates are among Paddle's, and its attributes.
_CELLS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {}),
    "RNN_RELU": ("RNN", (0,), {"activations": ["Relu"]}),
}


def _rnn(x: Value, *others: Value, mode: str, states: int) -> list[Value]:
    order, initial, size = _CELLS[mode][1], others[4 : 4 + states], others[1].shape[1]
    w, r, *biases = (
        E.expand_dims(E.concat([E.narrow(item, 0, gate * size, size) for gate in order]), 0) for item in others[:4]
    )
    types = [Type((x.shape[0], 1, x.shape[1], size), x.dtype), *(state.type for state in initial)]
    y, *last = neutrals("cell", types, x, w, r, E.concat(biases, 1), *others[4:], mode=mode, states=states)
    for lengths in others[4 + states :]:  # an empty sequence keeps its states
        last = [E.where(E.expand_dims(lengths, 1) > 0, new, old) for new, old in zip(last, initial)]
    return [E.squeeze(y, 1), *last]


def _cell(*inputs: Value, mode: str, states: int) -> Step:
    (name, _, attrs), (lengths, *_) = _CELLS[mode], (*inputs[4 + states :], None)
    return _op(name, *inputs[:4], lengths, *inputs[4 : 4 + states], hidden_size=inputs[2].shape[2], **attrs)


def _nms(boxes: Value, threshold: float) -> Value:
    """The earlier box is the better one. A result is a row of (image, class, box)."""
    count, rows = boxes.shape[0], Type((-1, 3), E.INT64)
    scores = E.reshape(count - E.cast(E.iota((count,), 0), E.FLOAT32), (1, 1, count))
    limits = vector([count]), E.cast(threshold, E.FLOAT32)
    found = neutral("suppression", rows, E.expand_dims(boxes, 0), scores, *limits)
    return neutral("take", Type((-1,), E.INT64), found, E.constant(2, E.INT64), axis=1)


def _random(name: str) -> Callable[..., Step]:
    return lambda shape: _op(name, neutral("expand", Type((-1,) * shape.size, E.FLOAT32), E.cast(0, E.FLOAT32), shape))


_SAME = (
    "sign floor ceil sqrt exp log erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid relu add "
    "equal less where shape reshape expand concat softmax elu"
)
_RENAMED = {
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max", "minimum": "Min"},
    **{"absolute": "Abs", "negative": "Neg", "rint": "Round", "less_equal": "LessOrEqual", "modulo": "Mod"},
    **{"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not", "invert": "BitwiseNot"},
    **{"bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor", "matmul": "MatMul"},
    **{"take": "Gather", "scatter_set": "ScatterND", "log_softmax": "LogSoftmax", "hardswish": "HardSwish"},
    **{"global_pool": "GlobalAveragePool", "coordinates": "NonZero"},
}
_COMBINERS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}

TABLE: dict[str, Callable[..., Any]] = {
    **{kind: _named(kind.title()) for kind in _SAME.split()},
    **{kind: _named(name) for kind, name in _RENAMED.items()},
    **{f"reduce_{how}": _reduction(f"Reduce{how.title()}") for how in ("sum", "prod", "max", "min")},
    **{f"scatter_{kind}": _named("ScatterND", reduction=name) for kind, name in _COMBINERS.items()},
    "constant": lambda array: _op("Constant", value=array),
    "cast": lambda x, dtype: _op("Cast", x, to=dtype),
    "fmod": _named("Mod", fmod=1),
    "range": lambda stop: _op("Range", E.constant(0, E.INT64), E.reshape(stop, ()), E.constant(1, E.INT64)),
    "transpose": lambda x, axes: _op("Transpose", x, perm=axes),
    "slice": lambda x, starts, stops, axes, steps: _op("Slice", x, starts, stops, vector(axes), vector(steps)),
    "flip": _flip,
    "nonzero": lambda x: E.swap_axes(neutral("coordinates", Type((x.ndim, -1), E.INT64), x)),
    "cumsum": lambda x, axis: _op("CumSum", x, E.constant(axis, E.INT64)),
    "argmax": _named("ArgMax", axis=-1, keepdims=1),
    "argmin": _named("ArgMin", axis=-1, keepdims=1),
    "topk": _named("TopK", axis=-1, sorted=1),
    "conv": lambda x, w, **settings: _windowed("Conv", x, w, **settings),
    "conv_transpose": lambda x, w, **settings: _windowed("ConvTranspose", x, w, **settings),
    "pool": _pool,
    "nms": _nms,
    "suppression": _named("NonMaxSuppression"),
    "rnn": _rnn,
    "cell": _cell,
    "batch_norm": lambda *inputs, use_global_stats, **attrs: _op("BatchNormalization", *inputs, **attrs),
    "layer_norm": _layer_norm,
    "resize": _resize,
    "relu6": lambda x: _op("Clip", x, E.cast(0, x.dtype), E.cast(6, x.dtype)),
    "leaky_relu": lambda x, negative_slope: _op("LeakyRelu", x, alpha=negative_slope),
    "hardsigmoid": lambda x, slope, offset: _op("HardSigmoid", x, alpha=slope, beta=offset),
    "uniform": _random("RandomUniformLike"),
    "gaussian": _random("RandomNormalLike"),
}


class OnnxWriter(Writer):
    """A block is a list of nodes. The stored tensors are in the file itself."""

    name, table = "ONNX", TABLE

    def __init__(self, tracer: ProgramTracer, opset: int = OPSETS[0]) -> None:
        super().__init__(tracer)
        self._onnx, self._opset, self._numbers = library(), opset, itertools.count()

    def _new(self, count: int) -> list[str]:
        return [f"exported_{next(self._numbers)}" for _ in range(count)]

    def _add(self, name: str, inputs: Sequence[str], outputs: list[str], /, **attrs: Any) -> list[str]:
        def converted(item: Any) -> Any:
            if isinstance(item, np.dtype):
                return self._onnx.helper.np_dtype_to_tensor_dtype(item)
            return self._onnx.numpy_helper.from_array(item) if isinstance(item, np.ndarray) else item

        attrs = {key: converted(item) for key, item in attrs.items()}
        self.block.append(self._onnx.helper.make_node(name, inputs, outputs, f"{name}_{outputs[0]}", **attrs))
        return outputs

    def _described(self, name: str, value: Value | Type, named: bool = False) -> Any:
        sizes: Sequence[Any] = value.shape
        shape = [int(size) if is_static(size) else repr(size) if named and size.factor else None for size in sizes]
        helper = self._onnx.helper
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)

    def _graph(self, start: int, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> Any:
        nodes: list[Any] = []
        with self.inside(nodes, start, {value: name for name, value in inputs.items()}):
            for name, value in outputs.items():
                self._add("Identity", [self.handle(value)], [name])
        ends = ([self._described(*pair, not start) for pair in side.items()] for side in (inputs, outputs))
        return self._onnx.helper.make_graph(nodes, self._new(1)[0], *ends)

    def _region(self, region: Region, *ignored: Value) -> Any:
        inputs, outputs = (
            dict(zip(self._new(len(side)), side)) for side in ([*ignored, *region.parameters], region.results)
        )
        return self._graph(region.start, inputs, outputs)

    def parameter(self, stored: Stored) -> str:
        return stored.name

    def step(self, step: Step, results: Sequence[Value]) -> list[str]:
        inputs = ["" if value is None else self.handle(value) for value in step.inputs]
        return self._add(step.name, inputs, self._new(len(results)), **step.attrs)

    def branch(self, condition: Value, regions: Sequence[Region], results: Sequence[Value]) -> list[str]:
        graphs = dict(zip(("then_branch", "else_branch"), map(self._region, regions)))
        return self._add("If", [self.handle(condition)], self._new(len(results)), **graphs)

    def loop(self, condition: Value, initial: Sequence[Value], body: Region, results: Sequence[Value]) -> list[str]:
        inputs = ["", *map(self.handle, [condition, *initial])]
        graph = self._region(body, Value(Type((), E.INT64)), Value(Type((), E.BOOL)))
        return self._add("Loop", inputs, self._new(len(results)), body=graph)

    def serialize(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> bytes:
        graph, helper = self._graph(0, inputs, outputs), self._onnx.helper
        if (total := sum(stored.array.nbytes for stored in self.stored.values())) > _MOST_BYTES:
            raise NotImplementedError(f"(Unimplemented) an ONNX file holds 2 GiB, and the model has {total} bytes")
        graph.initializer.extend(
            self._onnx.numpy_helper.from_array(item.array, name) for name, item in self.stored.items()
        )
        opsets = [helper.make_opsetid("", self._opset)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="yuloh").SerializeToString()
