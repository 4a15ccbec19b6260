"""An optimizer that narrows a program's products to half precision, and scales its loss."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh import engine as E
from yuloh.amp.auto_cast import _half, _level
from yuloh.amp.grad_scaler import LARGEST_SCALE
from yuloh.amp.policy import Policy, takes_effect
from yuloh.core.dtype import DTypeLike
from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.operator import OPERATORS
from yuloh.incubate.optimizer.wrappers import _Wrapper, only_if
from yuloh.ops.array import full, where
from yuloh.ops.scaling import check_finite_and_unscale
from yuloh.optimizer.optimizer import Pair
from yuloh.optimizer.static import optimizing
from yuloh.program.defaults import program_guard, recording_into
from yuloh.program.ir import Block, OpDesc, Program, Role
from yuloh.program.persistent import persistent_variable
from yuloh.program.variable import Variable

_REGISTERED_AS = {"mul": "matmul_v2", "matmul": "matmul_v2", "depthwise_conv2d": "conv2d"}


class AutoMixedPrecisionLists:
    """More operators to narrow, operators to leave in float32, and variables whose operators are left so."""

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None,
        dtype: DTypeLike = "float16",
    ) -> None:
        self.policy = Policy.of(_half(dtype), "O1", True, custom_white_list or (), custom_black_list or ())
        self.black_varnames = set(custom_black_varnames or ())

    def narrows(self, op: OpDesc) -> bool:
        if op.type in self.policy.custom_black or self.black_varnames.intersection(op.reads + op.output_arg_names):
            return False
        type = _REGISTERED_AS.get(op.type, op.type)
        return op.type in self.policy.custom_white or (
            type in OPERATORS and self.policy(type, (E.FLOAT32,)) in E.HALVES
        )


CustomOpLists = AutoMixedPrecisionLists


def _narrow(block: Block, lists: AutoMixedPrecisionLists, half: E.DType) -> None:
    """Each narrowed result is widened again, so that all variables stay as declared. The casts fuse."""
    for op in [op for op in block.ops if op.role is Role.Forward and op.casting is None and lists.narrows(op)]:
        results = [block._var_recursive(name) for name in op.output_arg_names]
        if op.definition.on_host or any(var.is_stored for var in results):
            continue
        op.casting = lambda type, dtypes: half
        wide = {
            block.create_var(unique_name(f"{var.name}.narrow")): var for var in results if var._spec.dtype == E.FLOAT32
        }
        for narrow, var in wide.items():
            op._rename_output(var.name, narrow.name)
        op.definition.infer(op)
        for narrow, var in wide.items():
            narrow.op, narrow._tracked, narrow.offsets = op, var._tracked, var.offsets
            block._insert_op(op.idx + 1, "cast", {"X": narrow}, {"Out": var}, {"out_dtype": var.dtype})


class OptimizerWithMixedPrecision(_Wrapper):
    """What `decorate` gives. A run whose gradients overflow updates only the scale."""

    def __init__(self, optimizer: Any, lists: AutoMixedPrecisionLists, half: Any, **scaling: Any) -> None:
        super().__init__(optimizer)
        self._lists, self._half, self._scaling = lists, half, scaling
        self._enable = half is not None and takes_effect("static.amp.decorate")
        self._loss_scaling: Any = None
        self._scaled_loss: Any = None

    def get_loss_scaling(self) -> Variable | None:
        return self._loss_scaling

    def get_scaled_loss(self) -> Variable | None:
        return self._scaled_loss

    def _narrow(self, program: Program) -> None:
        for block in program.blocks if self._enable else ():
            _narrow(block, self._lists, self._half)

    def amp_init(
        self,
        place: Any,
        scope: Any = None,
        test_program: Program | None = None,
        use_fp16_test: bool = False,
        rewrite_master_weight: bool = False,
    ) -> None:
        """With `use_fp16_test`, narrow `test_program` too. The parameters stay in float32, so they need nothing."""
        if use_fp16_test and test_program is not None:
            self._narrow(test_program)

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Iterable[Any] | None = None,
        no_grad_set: Iterable[Any] | None = None,
        callbacks: Any = None,
    ) -> list[Pair]:
        """The gradients of the scaled loss."""
        self._narrow(program := loss.block.program)
        with recording_into(program), program_guard(program, startup_program):
            first = self._scaling["first"] if self._enable else 1.0
            self._loss_scaling = persistent_variable(unique_name("loss_scaling"), [1], "float32", first)
            self._scaled_loss = loss * self._loss_scaling.reshape([]).astype(loss.dtype)
        return self._optimizer.backward(self._scaled_loss, startup_program, parameter_list, no_grad_set, callbacks)

    def _adjust(self, overflowed: Any) -> None:
        """The rule of `GradScaler.update`."""
        scale, settings = self._loss_scaling, self._scaling
        for name, counts, period, ratio in [
            ("num_good_steps", ~overflowed, settings["grow_every"], settings["growth"]),
            ("num_bad_steps", overflowed, settings["shrink_every"], settings["shrinkage"]),
        ]:
            streak = persistent_variable(unique_name(name), [1], "int32", 0)
            longer = (streak + 1) * counts.astype("int32")
            store(scale, where(longer >= period, (scale * ratio).clip(max=LARGEST_SCALE), scale))
            store(streak, longer % period)

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Iterable[Pair]) -> list[OpDesc]:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        if not (pairs and self._enable):
            return self._optimizer.apply_optimize(loss, startup_program, pairs)
        with optimizing(pairs[0][1].block.program, startup_program) as ops:
            overflowed = full([], False, "bool")
            for _, grad in pairs:
                check_finite_and_unscale(grad, self._loss_scaling.reshape([]), overflowed)
            if self._scaling["is_dynamic"]:
                self._adjust(overflowed)
            with only_if(~overflowed):
                self._optimizer.apply_optimize(loss, startup_program, pairs)
        return ops


def decorate(
    optimizer: Any,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float | None = None,
    incr_every_n_steps: int | None = None,
    decr_every_n_nan_or_inf: int | None = None,
    incr_ratio: float = 2.0,
    decr_ratio: float | None = None,
    use_dynamic_loss_scaling: bool | None = None,
    use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None,
    use_bf16: bool = False,
    use_promote: bool = False,
    *,
    level: str | None = None,
    dtype: DTypeLike = None,
    master_weight: bool | None = None,
    master_grad: bool = False,
    use_amp_guard: bool = False,
) -> OptimizerWithMixedPrecision:
    """An optimizer whose `minimize` has the products computed in half precision, and the loss scaled.

    At any level, parameters and gradients stay in float32, as master copies would, and other operators are left alone.
    Naming `level` or `dtype` selects the defaults of Paddle's newer form of this function.
    """
    half: E.DType | None = _half(dtype or ("bfloat16" if use_bf16 else "float16"))
    given = {
        "first": init_loss_scaling,
        "grow_every": incr_every_n_steps,
        "shrink_every": decr_every_n_nan_or_inf,
        "shrinkage": decr_ratio,
        "is_dynamic": use_dynamic_loss_scaling,
    }
    defaults = (2.0**16, 2000, 1, 0.5) if level or dtype else (2.0**15, 1000, 2, 0.8)
    scaling = {key: usual if item is None else item for (key, item), usual in zip(given.items(), (*defaults, True))}
    if half == E.BFLOAT16:  # it has the range of float32
        scaling |= {"first": 1.0, "is_dynamic": False}
    if _level(level or "O1", "O0", "OD", "O1", "O2") == "O0":
        half = None
    return OptimizerWithMixedPrecision(
        optimizer, amp_lists or AutoMixedPrecisionLists(), half, growth=incr_ratio, **scaling
    )
