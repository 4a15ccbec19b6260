"""Static optimizers that change how another one gets its gradients."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from yuloh.core.mode import current_mode
from yuloh.core.names import unique_name
from yuloh.optimizer.lr import checks
from yuloh.optimizer.optimizer import Pair
from yuloh.optimizer.static import optimizing
from yuloh.program.ir import Block, OpDesc, Program
from yuloh.program.persistent import persistent_variable
from yuloh.program.regions import outer_names
from yuloh.program.variable import Variable
from yuloh.static.backward import append_backward


@contextlib.contextmanager
def only_if(condition: Variable) -> Iterator[Block]:
    """The operators that are added meanwhile run only when the condition holds."""
    block = condition.block.program.current_block()
    with block.program.in_new_block() as body:
        yield body
    used, written = outer_names(body)
    block.append_op("conditional_block", {"Cond": condition, "Input": used}, {"Out": written}, {"sub_block": body})


class _Wrapper:
    """Anything that it does not define, such as `set_lr` and `state_dict`, is the inner optimizer's."""

    def __init__(self, optimizer: Any) -> None:
        if current_mode().recorder is None:
            raise RuntimeError(f"{type(self).__name__} works on programs; call paddle.enable_static() first")
        self._optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_optimizer"), name)

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[OpDesc]:
        return self.apply_optimize(None, None, params_grads)

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Iterable[Any] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[list[OpDesc], list[Pair]]:
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, pairs), pairs


class RecomputeOptimizer(_Wrapper):
    """Keeps only the checkpoints from the forward pass, and computes what lies between them again."""

    _checkpoints: Sequence[Variable | str] | None = None

    def _set_checkpoints(self, checkpoints: Sequence[Variable | str]) -> None:
        if not (isinstance(checkpoints, list | tuple) and all(isinstance(c, Variable | str) for c in checkpoints)):
            raise TypeError(f"checkpoints must be a list of variables or their names, got {checkpoints!r}")
        self._checkpoints = checkpoints

    def load(self, state_dict: Any) -> NoReturn:
        raise NotImplementedError("load function is not supported by Recompute Optimizer for now")

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Iterable[Any] | None = None,
        no_grad_set: Iterable[Any] | None = None,
        callbacks: Any = None,
    ) -> list[tuple[Variable, Variable]]:
        if self._checkpoints is None:
            raise ValueError("RecomputeOptimizer needs its checkpoints; call _set_checkpoints first")
        parameters = parameter_list or self._parameters() or None
        return append_backward(loss, parameters, no_grad_set, callbacks, self._checkpoints)


class GradientMergeOptimizer(_Wrapper):
    """Adds up the gradients of `k_steps` runs, and then applies their mean or, without `avg`, their sum."""

    def __init__(self, inner_optimizer: Any, k_steps: int = 1, avg: bool = True) -> None:
        super().__init__(inner_optimizer)
        self.inner_optimizer, self.k_steps, self.avg = inner_optimizer, checks.count("k_steps", k_steps), avg

    def _is_due(self, block: Block) -> Variable:
        period, zero, step = (
            persistent_variable(unique_name(f"gradient_merge_{name}"), [1], "int32", value)
            for name, value in (("k", self.k_steps), ("zero", 0), ("step", 0))
        )
        block.append_op("increment", {"X": step}, {"Out": step})
        block.append_op("elementwise_mod", {"X": step, "Y": period}, {"Out": step})
        return step.equal(zero)

    def _summed(self, block: Block, param: Any, grad: Any) -> Variable:
        name = unique_name(f"{param.name}@GRAD@GradientMerge")
        total = persistent_variable(name, grad.sizes, grad.dtype, 0, param.layout if param._is_variable else None)
        block.append_op("elementwise_add", {"X": grad, "Y": total}, {"Out": total})
        return total

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Iterable[Pair]) -> list[OpDesc]:
        if not (pairs := [(param, grad) for param, grad in params_grads if grad is not None]):
            return []
        program = pairs[0][1].block.program
        with optimizing(program, startup_program) as ops:
            block = program.current_block()
            due, merged = self._is_due(block), [(param, self._summed(block, param, grad)) for param, grad in pairs]
            with only_if(due) as body:
                for _, total in merged if self.avg else ():
                    body.append_op("scale", {"X": total}, {"Out": total}, {"scale": 1 / self.k_steps})
                self._optimizer.apply_optimize(loss, startup_program, merged)
                for _, total in merged:
                    attrs = {"shape": total.sizes, "dtype": total.dtype, "value": 0.0}
                    body.append_op("fill_constant", {}, {"Out": total}, attrs)
        return ops
