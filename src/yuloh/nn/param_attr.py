"""Describing a parameter, and making one from its description."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from yuloh.core.conversion import plain
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.parameter import Parameter
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor, zeroed
from yuloh.engine import is_inexact, normalize_axis
from yuloh.engine.device import Device
from yuloh.nn.initializer import Constant, Initializer, XavierUniform
from yuloh.nn.initializer.initializer import global_initializers, in_static_mode, initializing
from yuloh.nn.initializer.lazy_init import is_lazy

__all__ = ["ParamAttr", "create_parameter"]


@dataclass(eq=False)
class ParamAttr:
    """How to name, initialize and train a parameter. `learning_rate` multiplies the optimizer's."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"the name of a parameter must be a string, got {type(self.name).__name__}")
        if self.name == "":
            raise ValueError("the name of a parameter cannot be empty")
        if self.initializer is not None and not callable(self.initializer):
            raise TypeError(f"initializer must be an Initializer, got {type(self.initializer).__name__}")

    @staticmethod
    def _to_attr(arg: Any) -> Any:
        """A ParamAttr from any of its shorthands. False, which asks for no parameter, stays False."""
        if arg is None or arg is True:
            return ParamAttr()
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if isinstance(arg, list | tuple):
            return [ParamAttr._to_attr(item) for item in arg]
        if isinstance(arg, str):
            return ParamAttr(name=arg)
        if isinstance(arg, Initializer):
            return ParamAttr(initializer=arg)
        from yuloh.regularizer import WeightDecayRegularizer

        if isinstance(arg, WeightDecayRegularizer):
            return ParamAttr(regularizer=arg)
        raise TypeError(f"expected a ParamAttr, a name, an initializer, a regularizer or a bool, got {arg!r}")


@dataclass(eq=False, init=False)
class WeightNormParamAttr(ParamAttr):
    """In static mode, a weight trained as a direction `<name>_v` and a length `<name>_g` for each slice along `dim`."""

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = False,
        need_clip: bool = True,
    ) -> None:
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip)
        self.dim = dim

    def _weight(self, name: str, shape: Sequence[int], dtype: DTypeLike, initializer: Initializer) -> Tensor:
        if not in_static_mode():
            raise RuntimeError("WeightNormParamAttr belongs to static mode; use paddle.nn.utils.weight_norm instead")
        kept = None if self.dim is None else normalize_axis(self.dim, len(shape))
        v = _declared(f"{name}_v", shape, dtype, initializer, self)

        def lengths() -> Tensor:
            axes = [axis for axis in range(len(shape)) if axis != kept]
            return (v * v).sum(axes, keepdim=True).sqrt() if axes else v.abs()

        g = _declared(f"{name}_g", (norms := lengths()).shape, dtype, lambda g, _: store(g, lengths()), self)
        return v * (g / norms)


def _declared(
    name: str, shape: Sequence[int], dtype: Any, initializer: Any, attr: ParamAttr, device: Device | None = None
) -> Parameter:
    if in_static_mode():
        from yuloh.program.persistent import static_parameter  # eager scripts need not load it

        parameter: Any = static_parameter(name, shape, dtype, initializer)
    else:
        parameter = Parameter(zeroed(tuple(shape), dtype, device), False, name)
        if is_lazy.get():
            parameter._postponed = initializer
        else:
            with initializing():
                initializer(parameter)
    parameter.trainable, parameter.optimize_attr = attr.trainable, {"learning_rate": attr.learning_rate}
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    parameter.do_model_average = attr.do_model_average
    return parameter


def new_parameter(
    scope: str,
    shape: Sequence[int],
    attr: Any,
    dtype: DTypeLike,
    is_bias: bool,
    default_initializer: Initializer | None,
    device: Place | str | None = None,
) -> Any:
    """An initialized parameter named after `scope`, or None if `attr` is False."""
    if (attr := ParamAttr._to_attr(attr)) is False:
        return None
    shape, dtype = plain(shape), numpy_dtype(dtype)
    if any(size < 0 for size in shape):
        raise ValueError(f"(InvalidArgument) the shape of a parameter cannot have a negative size, got {list(shape)}")
    initializer = attr.initializer or global_initializers[bool(is_bias)] or default_initializer
    if initializer is None and not (is_bias or is_inexact(dtype)):
        raise TypeError(f"(InvalidType) a parameter of dtype {dtype} needs an initializer")

    name = attr.name or unique_name(f"{scope}.{'b' if is_bias else 'w'}")
    initializer = initializer or (Constant() if is_bias else XavierUniform())
    if isinstance(attr, WeightNormParamAttr):
        return attr._weight(name, shape, dtype, initializer)
    return _declared(name, shape, dtype, initializer, attr, as_place(device).device)


def new_state(scope: str, make: Callable[..., Tensor]) -> Tensor:
    """A tensor that is computed once and may then be updated in place, by each run of a program too."""
    with initializing():
        first = make()
    if not in_static_mode():
        return first
    from yuloh.program.persistent import persistent_variable

    return persistent_variable(
        unique_name(f"{scope}.state"), first.shape, first.dtype, lambda var, _: store(var, first)
    )


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: ParamAttr | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter that belongs to no layer yet. By default a bias is zero and a weight is Xavier-uniform."""
    attr = ParamAttr(name) if attr is None else attr
    return new_parameter(name or unique_name("create_parameter"), shape, attr, dtype, is_bias, default_initializer)
