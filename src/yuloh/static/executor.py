"""Running programs on fed data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.mode import interruptible, using_mode
from yuloh.core.parameter import move
from yuloh.core.place import Place, as_place
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.sparse_holder import SparseHolder
from yuloh.core.tensor import Tensor, copied, wrap
from yuloh.engine.cuda import used_gpus
from yuloh.lists import as_list, leaves
from yuloh.program import regions  # noqa: F401 - defines the control-flow operators
from yuloh.program.defaults import default_main_program
from yuloh.program.execution import Frame, compiled, unset
from yuloh.program.holdings import Holdings
from yuloh.program.ir import Block, OpDesc, Program
from yuloh.program.offsets import fed_offsets, with_offsets
from yuloh.program.padding import pad_feeds
from yuloh.program.scope import Scope, global_scope
from yuloh.program.variable import Variable
from yuloh.static.dataset_runs import DatasetRuns
from yuloh.static.settings import CompiledProgram


def _fed(var: Variable, data: Any) -> Tensor:
    """The data as a tensor, checked against what the variable declares."""
    if isinstance(data, DenseTensor):
        data = data._held()
    typed = isinstance(data, np.ndarray | np.generic | Tensor)
    tensor = data if isinstance(data, Tensor) else wrap(as_array(data, None if typed else var.dtype))
    if var.is_data and not var.admits(tensor):
        reader = next((op.type for op in var.block.ops if var.name in op.reads), "fetch")
        raise ValueError(
            f"(InvalidArgument) {var.name}, which operator {reader} reads, is declared as {var._spec.type} "
            f"but was fed {tensor._spec.type}"
        )
    return tensor


def _bring(values: dict[str, Any], fed: Collection[str], place: Place) -> None:
    """What is fed is copied to the executor's place, and what is stored moves there for good."""
    for name, tensor in values.items():
        if isinstance(tensor, Tensor) and tensor._spec.device is not place.device:
            if name in fed or tensor.is_selected_rows():
                values[name] = tensor.to(place)
            else:
                move(tensor, place.device)


def _fetch_name(block: Block, item: Any) -> str:
    if isinstance(item, Tensor):
        return block.program.recorder.variable(item, block).name
    if not isinstance(item, str):
        raise TypeError(f"fetch_list takes variables and their names, got {type(item).__name__}")
    return block._var_recursive(item).name


def _delivered(value: Any, as_numpy: bool, is_fresh: bool = False) -> Any:
    if isinstance(value, list):
        return [_delivered(item, as_numpy) for item in value]
    if isinstance(value, SelectedRows) and not as_numpy:
        holder = SparseHolder()
        holder.tensor = value.merged()
        return holder
    if value is None or as_numpy:
        return value if value is None else value.numpy()
    return DenseTensor(value if is_fresh else wrap(copied(value._data), value._spec.device))


class Executor(DatasetRuns):
    """Runs programs. Each is compiled at its first run, and again only when it or the fed shapes change."""

    def __init__(self, place: Place | str | None = None) -> None:
        self.place = as_place(place)
        self._holdings: Holdings | None = None  # of the last run

    def close(self) -> None:
        """Let go of the last run's scope. What is compiled stays with its program."""
        self._holdings = None

    @interruptible
    def run(
        self,
        program: Any = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run a program once, and give the values of `fetch_list`: variables, or their names.

        Only what the fetched and the persistable variables need is run. With `use_prune`, the persistable ones are
        left out too, unless `fetch_list` includes the operators that write them, as `minimize` returns.
        """
        given, program = program, default_main_program() if program is None else getattr(program, "_program", program)
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run takes a Program, got {type(program).__name__}")
        if isinstance(feed, Sequence) and len(feed) == 1:  # one per place
            feed = feed[0]
        if not isinstance(feed, Mapping | None):
            raise TypeError(f"feed must map names to data, got {type(feed).__name__}")
        for reader in program.readers:
            feed = {**reader.next_feed(), **(feed or {})}
        block, scope = program.global_block(), scope or global_scope()
        fetched = leaves(as_list(fetch_list))
        forced = [name for op in fetched if isinstance(op, OpDesc) for name in op.output_arg_names]
        names = [_fetch_name(block, item) for item in fetched if not isinstance(item, OpDesc)]
        if isinstance(given, CompiledProgram):
            block = given._optimized(names + forced).global_block()
        offsets = [] if return_numpy else [n for name in names for n in block.var(name).offsets if n in block.vars]
        runnable = compiled(block, names + forced + offsets, effects=not use_prune or not fetched)

        with using_mode(recorder=None, grad=False, casting=None, device=self.place.device):
            holdings = self._holdings
            if not (holdings and holdings.serves(runnable.stored, scope)):
                holdings = self._holdings = Holdings(runnable.stored, scope)
            values = holdings.read()
            fed = {name: _fed(block.vars[name], data) for name, data in (feed or {}).items() if name in block.vars}
            values |= {name: tensor.clone() if block.vars[name].is_stored else tensor for name, tensor in fed.items()}
            values |= fed_offsets(block, feed or {})
            if used_gpus():
                _bring(values, fed, self.place)
            pad_feeds(runnable, values)
            runnable.run(Frame(values))
            holdings.keep(values)
            if missing := [name for name in names if name not in values]:
                raise unset(block.var(missing[0]), "fetch")
            results = [_delivered(values[n], return_numpy, n in runnable.fresh and names.count(n) == 1) for n in names]
            return (
                results
                if return_numpy
                else [with_offsets(*pair, values) for pair in zip(results, map(block.var, names))]
            )
