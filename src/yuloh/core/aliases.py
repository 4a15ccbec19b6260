"""The second names that Paddle 3 accepts for parameters, such as `input=` and `dim=`.

A generated function takes its aliases as further parameters, and starts by testing that none was given. So an
ordinary call builds no dictionary, and `inspect.signature` still shows Paddle's. Operators and stateless layers are
generated anyway, and any other function gets a generated one in front of it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from yuloh.engine.source import Source

Function = TypeVar("Function", bound=Callable[..., Any])

# Any function that has one of these parameters takes the alias.
_USUAL = {
    **{"x": "input", "arr": "input", "y": "other", "axis": "dim", "axes": "dim", "shape": "size", "epsilon": "eps"},
    **{"label": "target", "return_mask": "return_indices", "include_sublayers": "recurse", "sublayers": "modules"},
}
# Further ones, for the functions and layers of these names.
_PARTICULAR = {
    "concat stack": "tensors:x",
    "bmm": "mat2:y",
    "dot": "tensor:y",
    "outer": "vec2:y",
    "pow": "exponent:y",
    "bucketize": "boundaries:sorted_sequence",
    "searchsorted": "input:values",
    "diagonal": "dim1:axis1 dim2:axis2",
    "flatten": "start_dim:start_axis end_dim:stop_axis",
    "unflatten": "sizes:shape",
    "roll": "dims:axis",
    "tile": "dims:repeat_times",
    "view": "size:shape_or_dtype dtype:shape_or_dtype",
    "unfold": "dimension:axis",
    "tensor_split": "sections:num_or_indices indices:num_or_indices indices_or_sections:num_or_indices",
    "_swapaxes": "input:x dim0:axis0 dim1:axis1",
    "_gather_along _scatter_along _select_along _add_along": "input:x",
    "eye": "n:num_rows m:num_columns",
    "linspace": "end:stop steps:num",
    "finfo": "type:dtype",
    "is_tensor": "obj:x",
    "isin": "elements:x test_elements:test_x",
    "norm vector_norm": "ord:p A:x",
    "median": "input:x",
    "index_put": "values:value",
    "solve": "A:x B:y",
    "exponential_": "lambd:lam",
    "hardshrink softshrink Hardshrink Softshrink": "lambd:threshold",
    "pairwise_distance PairwiseDistance": "x1:x x2:y",
    "fold Fold": "output_size:output_sizes kernel_size:kernel_sizes stride:strides padding:paddings dilation:dilations",
    "register_buffer": "persistent:persistable",
    "set_sublayer": "module:layer",
}
_BY_NAME = {name: text for names, text in _PARTICULAR.items() for name in names.split()}
# PyTorch's functions of these names give something else, so a call meant for them must not pass as one of ours.
_WITHOUT = {"max", "min", "sort", "split", "unique", "median", "nanmedian"}

_MISSING = object()


def aliases_of(name: str, parameters: Collection[str]) -> dict[str, str]:
    """From each alias to its parameter, for a function or a layer."""
    is_public = name not in _WITHOUT and not name.startswith("_")
    found = {_USUAL[parameter]: parameter for parameter in parameters if is_public and parameter in _USUAL}
    found.update(pair.split(":") for pair in _BY_NAME.get(name, "").split())  # type: ignore[misc]
    return {alias: real for alias, real in found.items() if real in parameters and alias not in parameters}


class AliasedSource(Source):
    """The source of a function that has a signature without `*args` or `**kwargs`, and the aliases for `name`.

    The keyword-only parameters in `positional` may also be given by position, in that order.
    """

    def __init__(self, name: str, signature: inspect.Signature, positional: Sequence[str] = ()) -> None:
        self._name, self._signature, parameters = name, signature, signature.parameters
        self._aliases = aliases_of(name, parameters)
        leading = [*(key for key, p in parameters.items() if p.kind is not p.KEYWORD_ONLY), *positional]
        self._keywords = [key for key in parameters if key not in leading]
        self._defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
        self._positional = [*leading, *self._aliases]
        super().__init__([*self._positional, *(["*", *self._keywords] if self._keywords else [])])
        if self._aliases:
            required = [key for key in parameters if key not in self._defaults and key != "self"]
            self._defaults |= dict.fromkeys(required, _MISSING) | dict.fromkeys(self._aliases)
            tests = [f"{alias} is not None" for alias in self._aliases]
            tests += [f"{key} is {self.refer(_MISSING)}" for key in required]
            self.add(f"if {' or '.join(tests)}: return {self.call(self._call_again, self.call(locals))}")

    def _call_again(self, given: dict[str, Any]) -> Any:
        arguments = {key: given[key] for key in self._signature.parameters}
        for alias, real in self._aliases.items():
            if given[alias] is not None:
                if arguments[real] is not self._defaults[real]:
                    raise TypeError(f"{self._name}() got too many arguments, or both {real!r} and its alias {alias!r}")
                arguments[real] = given[alias]
        if missing := [key for key, item in arguments.items() if item is _MISSING]:
            raise TypeError(f"{self._name}() is missing the required argument {missing[0]!r}")
        return self._function(**arguments)

    def build(self, cached: bool = True) -> Any:
        function = self._function = super().build(cached)
        function.__defaults__ = tuple(self._defaults[key] for key in self._positional if key in self._defaults) or None
        function.__kwdefaults__ = {key: self._defaults[key] for key in self._keywords if key in self._defaults} or None
        function.__signature__ = self._signature
        return function


def _forwarding(function: Function, positional: Sequence[str], qualified_name: str = "") -> Function:
    signature, (*outer, name) = inspect.signature(function), (qualified_name or function.__qualname__).split(".")
    source = AliasedSource(outer[-1].lstrip("_") if name in ("__init__", "forward") else name, signature, positional)
    given = (f"{key}={key}" if p.kind is p.KEYWORD_ONLY else key for key, p in signature.parameters.items())
    source.add(f"return {source.call(function, *given)}")
    return functools.wraps(function)(source.build())  # type: ignore[return-value]


def aliased(function: Function, name: str = "") -> Function:
    """Give a plain function or a method its aliases, or those of another `name` under which it is offered."""
    return _forwarding(function, (), name)


def formerly_positional(*names: str) -> Callable[[Function], Function]:
    """Like `aliased`, and also take by position what Paddle 2 took so, and Paddle 3 takes only by keyword."""
    return lambda function: _forwarding(function, names)
