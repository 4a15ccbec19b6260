"""Finding where a model's numbers overflow, and in which precision its operators run."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.conversion import to_tensor
from yuloh.core.operator import unwatch, watch
from yuloh.core.tensor import Tensor
from yuloh.core.watching import Call
from yuloh.framework.numerics import DebugMode, checker, examine
from yuloh.utils import flatten

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_numerics", "check_layer_numerics",
    "enable_tensor_checker", "disable_tensor_checker",
    "enable_operator_stats_collection", "disable_operator_stats_collection", "collect_operator_stats",
]  # fmt: skip


def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """The counts of NaNs, infinities and zeros, and the maximum, minimum and mean. The names label any report."""
    found = examine(tensor._inspected(), op_type, var_name, debug_mode)
    return to_tensor(found[:3], "int64"), to_tensor(found[3:], "float32")


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a layer's `forward`, so that it raises if a NaN or an infinity goes in or comes out."""

    def check(layer: Any, role: str, items: Any) -> None:
        for index, item in enumerate(flatten(items)):
            if isinstance(item, Tensor):
                check_numerics(item, type(layer).__name__, f"{role} {index}")

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        check(self, "input", [args, kwargs])
        check(self, "output", results := func(self, *args, **kwargs))
        return results

    return forward


class TensorCheckerConfig:
    """What `enable_tensor_checker` checks. `debug_step=[a, b]` limits it to the a-th to (b - 1)-th of its calls.

    An error has its whole Python traceback, whatever `stack_height_limit` is.
    """

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        if output_dir is not None:
            raise NotImplementedError("(Unimplemented) TensorCheckerConfig: reports are printed; omit output_dir")
        if debug_step is not None and not (len(debug_step) == 2 and debug_step[0] < debug_step[1]):
            raise ValueError(f"(InvalidArgument) debug_step must be a first step and a later one, got {debug_step}")
        self.enable, self.debug_mode, self.debug_step = enable, DebugMode(debug_mode), debug_step
        self.checked_op_list, self.skipped_op_list = checked_op_list or (), skipped_op_list or ()
        self.current_step_id = 0


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the results of operators from here on. Call it once in each step."""
    config = checker_config
    config.current_step_id += 1
    checker.mode, checker.only, checker.skipped = config.debug_mode, config.checked_op_list, config.skipped_op_list
    checker.turn(config.enable and (not config.debug_step or config.current_step_id in range(*config.debug_step)))


def disable_tensor_checker() -> None:
    """Stop checking the results of operators."""
    checker.mode, checker.only, checker.skipped = DebugMode.CHECK_NAN_INF_AND_ABORT, (), ()
    checker.turn(False)


_COLUMNS = {E.FLOAT16: "FP16", E.BFLOAT16: "BF16", E.FLOAT32: "FP32", None: "Other"}
_calls: dict[str, collections.Counter[E.DType | None]] = collections.defaultdict(collections.Counter)


def _count(call: Call) -> None:
    dtype = call.outputs[0].dtype if call.outputs else None
    _calls[call.name][dtype if dtype in _COLUMNS else None] += 1


def enable_operator_stats_collection() -> None:
    """Start counting each operator's calls, by the dtype of its first result."""
    _calls.clear()
    watch(_count, unfused=True)


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the counts."""
    unwatch(_count)
    print(f"{'Op Name':<40}" + "".join(f"{f'{title} Calls':>13}" for title in _COLUMNS.values()))
    for name, counts in sorted(_calls.items()):
        print(f"{name:<40}" + "".join(f"{counts[dtype]:>13}" for dtype in _COLUMNS))


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Count the calls inside a block, and print the counts after it."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()
