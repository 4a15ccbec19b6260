"""Variables that a program keeps for itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.operator import delivered_to
from yuloh.core.tensor import EagerTensor, Tensor
from yuloh.ops.array import full
from yuloh.program.defaults import default_main_program
from yuloh.program.ir import Role
from yuloh.program.persistent import persistent_variable
from yuloh.program.state import restore, value_of
from yuloh.program.variable import Variable


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable that the startup program fills with `value`. Unless `persistable`, each run starts from that."""
    if not isinstance(shape, list | tuple) and not hasattr(shape, "tolist"):
        raise TypeError(f"create_global_var takes a list of sizes, got {type(shape).__name__}")
    name, shape = name or unique_name("global_var"), list(map(int, shape))
    if persistable:
        return persistent_variable(name, shape, dtype, value)
    block = default_main_program().global_block()
    var = block.create_var(name, shape, dtype, stop_gradient=True)
    block._prepend_op("fill_constant", {}, {"Out": var}, {"shape": shape, "value": value, "dtype": var.dtype})
    return var


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Tensor:
    """A variable without a shape, for `assign` to fill. In eager mode it is an empty tensor."""
    name = name or unique_name("create_tensor")
    if current_mode().recorder:
        return default_main_program().current_block().create_var(name, None, dtype, persistable=persistable)
    tensor = to_tensor([], dtype)
    tensor.name, tensor.persistable = name, persistable
    return tensor


def fill_constant(
    shape: Any,
    dtype: DTypeLike,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`full`, with the older order of arguments. `force_cpu` holds in dynamic mode; a program runs in one place."""
    filled = full(shape, value, dtype)
    return delivered_to(filled.cpu() if force_cpu and isinstance(filled, EagerTensor) else filled, out)


def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """A copy of `x` with `value` at the index."""
    result = x.clone()
    result[index] = value
    return result


class ExponentialMovingAverage:
    """Averages of the default main program's parameters, corrected for having started at zero.

    With `thres_steps`, a variable that counts steps, the decay is at most `(1 + steps) / (10 + steps)`.
    """

    def __init__(self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None) -> None:
        self._decay, self._steps, self._program = decay, thres_steps, default_main_program()
        self._parameters = [p for p in self._program.all_parameters() if p.do_model_average is not False]
        self._sums = [
            persistent_variable(unique_name(f"{name or ''}{p.name}_ema"), p.sizes, p.dtype, 0.0, p.layout)
            for p in self._parameters
        ]
        self._weight = persistent_variable(unique_name(f"{name or ''}ema_weight"), [], "float64", 0.0)
        self._backup: dict[str, Tensor] = {}

    def update(self) -> None:
        """Append the operators that take in the parameters' new values. Call it after `minimize`."""
        with using_mode(recorder=self._program.recorder, grad=False), self._program.in_role(Role.Optimize):
            decay: Any = self._decay
            if self._steps is not None:
                steps = self._steps.astype("float64").reshape([])
                decay = ((steps + 1) / (steps + 10)).clip(max=decay)
            for total, value in zip([self._weight, *self._sums], [1.0, *self._parameters]):
                store(total, total * decay + value * (1 - decay))

    @contextlib.contextmanager
    def apply(self, executor: Any, need_restore: bool = True) -> Iterator[None]:
        """Put the averages in the parameters' place."""
        self._backup = {p.name: value_of(p) for p in self._parameters}
        if weight := value_of(self._weight).item():
            with using_mode(recorder=None):
                averages = {p.name: value_of(total) / weight for p, total in zip(self._parameters, self._sums)}
            restore(self._parameters, averages)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any) -> None:
        """Put back the values that `apply` replaced."""
        restore([p for p in self._parameters if p.name in self._backup], self._backup)
