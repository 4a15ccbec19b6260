"""The parts that layer functions share: parameters, output variables, and a bias and an activation at the end."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike, as_dtype, dtype
from yuloh.core.mode import current_mode
from yuloh.core.names import unique_name
from yuloh.lists import as_list
from yuloh.nn.initializer import Initializer
from yuloh.nn.param_attr import ParamAttr, new_parameter
from yuloh.program.defaults import default_main_program, default_startup_program
from yuloh.program.ir import OpDesc, Program
from yuloh.program.persistent import add_to_startup
from yuloh.program.variable import Variable


class LayerHelper:
    """Takes a layer function's arguments, among which `name`, `param_attr`, `bias_attr` and `act` have a meaning."""

    def __init__(self, layer_type: str, /, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs.get("name") or unique_name(layer_type)

    @property
    def main_program(self) -> Program:
        """The one that is being recorded."""
        return getattr(current_mode().recorder, "program", None) or default_main_program()

    @property
    def startup_program(self) -> Program:
        return default_startup_program()

    @property
    def param_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def multiple_input(self, input_param_name: str = "input") -> list[Variable]:
        return as_list(self.kwargs.get(input_param_name))

    def input(self, input_param_name: str = "input") -> Variable:
        if len(inputs := self.multiple_input(input_param_name)) != 1:
            raise ValueError(f"{self.layer_type} takes one {input_param_name}, got {len(inputs)}")
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> dtype | None:
        if len(dtypes := {var.dtype for var in self.multiple_input(input_param_name)}) > 1:
            raise ValueError(f"the inputs of {self.layer_type} must have one dtype, got {sorted(map(str, dtypes))}")
        return next(iter(dtypes), None)

    def multiple_param_attr(self, length: int) -> list[Any]:
        attrs = attr if isinstance(attr := self.param_attr, list) else [attr]
        if len(attrs) not in (1, length):
            raise ValueError(f"{self.layer_type} has {length} inputs but {len(attrs)} parameter attributes")
        return attrs if len(attrs) == length else [copy.copy(attrs[0]) for _ in range(length)]

    def iter_inputs_and_params(self, input_param_name: str = "input") -> Iterator[tuple[Variable, Any]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)))

    def create_parameter(
        self,
        attr: Any,
        shape: Sequence[int],
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
    ) -> Any:
        """A parameter named after the layer, or None if `attr` is False."""
        parameter = new_parameter(self.name, shape, attr, dtype, is_bias, default_initializer)
        if stop_gradient and parameter is not None:
            parameter.stop_gradient = True
        return parameter

    def get_parameter(self, name: str) -> Variable:
        if not (var := self.main_program.global_block().var(name)).is_parameter:
            raise ValueError(f"(InvalidArgument) {name} is not a parameter")
        return var

    def create_variable(self, *args: Any, **kwargs: Any) -> Variable:
        return self.main_program.current_block().create_var(*args, **kwargs)

    def create_variable_for_type_inference(
        self, dtype: DTypeLike = None, stop_gradient: bool = False, shape: Sequence[int] | None = None
    ) -> Variable:
        """An output, which takes its shape from the operator that writes it."""
        name = self.main_program.unused_name(f"{self.name}.tmp")
        return self.create_variable(name, shape, dtype, stop_gradient=stop_gradient)

    def create_global_variable(self, persistable: bool = False, *args: Any, **kwargs: Any) -> Variable:
        kwargs["persistable"] = persistable
        return self.main_program.global_block().create_var(*args, **kwargs)

    def create_or_get_global_variable(self, name: str, *args: Any, **kwargs: Any) -> tuple[Variable, bool]:
        """The variable, and whether it is new."""
        if (block := self.main_program.global_block()).has_var(name):
            return block.var(name), False
        return self.create_global_variable(*args, name=name, **kwargs), True

    def set_variable_initializer(self, var: Variable, initializer: Initializer) -> None:
        var.persistable = True
        add_to_startup(var, initializer)

    def append_op(self, *args: Any, **kwargs: Any) -> OpDesc:
        if current_mode().recorder is None:
            raise RuntimeError(f"{self.layer_type} adds operators to a program; call paddle.enable_static() first")
        return self.main_program.current_block().append_op(*args, **kwargs)

    def apply(self, type: str, inputs: dict[str, Any], attrs: dict[str, Any] | None = None) -> Variable:
        """Append an operator, and give its output `Out`."""
        self.append_op(type, inputs, {"Out": (out := self.create_variable_for_type_inference())}, attrs)
        return out

    def append_bias_op(self, input_var: Variable, dim_start: int = 1, dim_end: int | None = None) -> Variable:
        """Add a bias that spans the given axes, unless `bias_attr` is False."""
        bias = self.create_parameter(self.bias_attr, input_var.shape[dim_start:dim_end], input_var.dtype, True)
        if bias is None:
            return input_var
        return self.apply("elementwise_add", {"X": input_var, "Y": bias}, {"axis": dim_start})

    def append_activation(self, input_var: Variable) -> Variable:
        """Apply `act`: an operator's name, or a dict of that as "type" and of its attributes."""
        if (act := self.kwargs.get("act")) is None:
            return input_var
        if not isinstance(act, str | dict):
            raise TypeError(f"an activation is given by its name, got {act!r}")
        attrs = {"type": act} if isinstance(act, str) else dict(act)
        return self.apply(attrs.pop("type"), {"X": input_var}, attrs)

    @staticmethod
    def get_default_dtype() -> str:
        return as_dtype(None).numpy.name
