"""From an ONNX file to a Program, for graphs of the common operators without control flow."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from yuloh import engine as E
from yuloh.core.conversion import plain
from yuloh.core.dtype import BY_NUMPY
from yuloh.core.mode import using_mode
from yuloh.core.tensor import wrap
from yuloh.formats.onnx import library
from yuloh.formats.reading.assembly import Assembler, Model, refuse
from yuloh.formats.reading.onnx_operators import FORMULAS, OLDEST_OPSET, STEERING
from yuloh.program.definitions import Definition
from yuloh.program.ir import EMPTY, OpDesc, Reference, Slots
from yuloh.program.variable import Variable, examples_of

_STANDARD = ("", "ai.onnx")


class _Node(Definition):
    def __init__(self, formula: Callable[..., Any], settings: dict[str, Any]) -> None:
        self.formula, self.settings = formula, settings

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        arguments = [plain(attrs[str(index)]) if str(index) in attrs else x for index, x in enumerate(inputs["X"])]
        with using_mode(tracing=True):
            results = self.formula(*arguments, **self.settings)
        return {"Out": results if isinstance(results, list) else [results]}


def _dtype(code: int) -> np.dtype:
    try:
        dtype = library().helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        dtype = None
    if dtype not in BY_NUMPY:
        raise NotImplementedError(f"it has tensors of ONNX's element type {code}")
    return dtype


def _array(tensor: Any) -> np.ndarray:
    if tensor.data_location == tensor.EXTERNAL:
        raise NotImplementedError(f"it keeps the tensor {tensor.name} in another file")
    dtype = _dtype(tensor.data_type)
    return np.array(library().numpy_helper.to_array(tensor), dtype)


def _setting(attribute: Any) -> Any:
    if attribute.type == attribute.TENSOR:
        return _array(attribute.t)
    value = library().helper.get_attribute_value(attribute)
    return _dtype(value) if attribute.name == "to" else value.decode() if isinstance(value, bytes) else plain(value)


def _steering(node: Any) -> dict[int, str]:
    """The inputs that serve as attributes, by position."""
    parameters = inspect.signature(FORMULAS[node.op_type]).parameters if node.op_type in FORMULAS else ()
    return {index: name for index, (to, name) in enumerate(zip(parameters, node.input)) if name and to in STEERING}


class _Reader(Assembler):
    def __init__(self, origin: str, opset: int, steering: set[str]) -> None:
        super().__init__(origin, set())
        self.opset, self.steering, self.arrays = opset, steering, dict[str, np.ndarray]()

    def read_array(self, name: str, array: np.ndarray) -> None:
        if array.dtype not in BY_NUMPY:
            raise NotImplementedError(f"the constant {name} is not made of numbers")
        if E.is_floating(array.dtype) and array.size > 1 and name not in self.steering:
            self.declare_stored(name, array.dtype, array.shape, is_parameter=True)
            self.arrays[name] = array
        else:
            self._append("Constant", _Node(lambda: E.constant(array), {}), [], [name], {})

    def read_node(self, node: Any) -> None:
        settings = {attribute.name: _setting(attribute) for attribute in node.attribute}
        if node.op_type == "Constant":
            ((kind, value),) = settings.items()
            return self.read_array(node.output[0], np.asarray(value, np.float32 if "float" in kind else None))
        signature, outputs = inspect.signature(formula := FORMULAS[node.op_type]), list(filter(None, node.output))
        implied = {"opset": self.opset, "num_outputs": len(outputs)}
        settings |= {name: item for name, item in implied.items() if name in signature.parameters}
        try:
            signature.bind(*node.input, **settings)
        except TypeError as error:
            raise NotImplementedError(f"operator {node.op_type} is not supported in this form: {error}") from None
        if len(outputs) != 1 and node.op_type != "Split":
            raise NotImplementedError(f"operator {node.op_type} is supported only with one output")
        attrs = {str(index): Reference(name) for index, name in _steering(node).items()}
        inputs = [name if name and str(index) not in attrs else EMPTY for index, name in enumerate(node.input)]
        self._append(node.op_type, _Node(formula, settings), inputs, outputs, attrs)

    def _append(self, type: str, definition: _Node, inputs: list[str], outputs: list[str], attrs: Any) -> None:
        op = OpDesc(self.block, type, definition, {"X": inputs}, {"Out": outputs}, attrs, origin=self.origin)
        self.check_written(op.reads)
        for name in outputs:
            if name in self.block.vars:
                raise ValueError(f"{name} is written twice")
            self.block.declare(Variable(self.block, name, E.FLOAT32))  # a run works out its type
        self._written.update(outputs)
        self.block.insert(op)


def _type(described: Any) -> tuple[np.dtype, list[int]]:
    tensor = described.type.tensor_type
    return _dtype(tensor.elem_type), [size.dim_value if size.dim_value > 0 else -1 for size in tensor.shape.dim]


def assemble(data: bytes, origin: str) -> Model:
    try:
        file = library().load_model_from_string(data)
    except DecodeError:
        raise ValueError("it is truncated, or is not an ONNX model") from None
    if not (opset := max((entry.version for entry in file.opset_import if entry.domain in _STANDARD), default=0)):
        raise ValueError("it is not an ONNX model")
    if opset < OLDEST_OPSET:
        raise NotImplementedError(f"it has opset {opset}, and the oldest that can be read is {OLDEST_OPSET}")
    graph = file.graph
    reader = _Reader(origin, opset, {name for node in graph.node for name in _steering(node).values()})
    refuse(n.op_type for n in graph.node if n.domain not in _STANDARD or n.op_type not in (*FORMULAS, "Constant"))
    for tensor in graph.initializer:
        reader.read_array(tensor.name, _array(tensor))
    feeds = [item for item in graph.input if not reader.block.has_var(item.name)]
    for item in feeds:
        reader.feed(reader.declare(item.name, *_type(item)).name)
    for node in graph.node:
        reader.read_node(node)
    model = reader.finish([item.name for item in feeds], [item.name for item in graph.output])
    for item in graph.output:
        if not (var := reader.block.var(item.name)).examples:
            var.describe((type := _type(item))[0], examples_of(type[1]))
    for name in (name for node in graph.node if node.op_type == "BatchNormalization" for name in node.input[3:]):
        reader.block.var(name).stop_gradient = True  # statistics are not trained
    model.parameters = {name: wrap(array) for name, array in reader.arrays.items()}
    return model
