"""Running a program on every batch of a slot dataset."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from yuloh.program.defaults import default_main_program
from yuloh.program.ir import Program, Role
from yuloh.program.scope import Scope


def _without_training(program: Program) -> Program:
    if (key := "without training") not in program.compiled:
        program.compiled[key] = twin = program.copy()
        twin.global_block().ops = [op for op in twin.global_block().ops if op.role is Role.Forward]
        for op in twin.global_block().ops:
            if op.type == "distributed_lookup_table":  # so that the servers' tables do not grow
                op.attrs["is_test"] = True
    return program.compiled[key]


class DatasetRuns:
    """The methods of an Executor that take a dataset."""

    run: Any

    def train_from_dataset(
        self,
        program: Any = None,
        dataset: Any = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Any] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: Any = None,
    ) -> None:
        """Run the program once for each batch, in order. Every `print_period` batches, compute and print `fetch_list`.

        Each run uses all the cores, so `thread` changes nothing. `debug` prints the time for reading and for running.
        """
        if not hasattr(dataset, "_feeds"):
            raise RuntimeError(f"dataset must be an InMemoryDataset or a QueueDataset, got {type(dataset).__name__}")
        if fetch_handler is not None:
            raise NotImplementedError("(Unimplemented) there are no fetch handlers; use DataLoader.from_dataset")
        fetch_list = list(fetch_list or ())
        labels = fetch_info or [getattr(item, "name", item) for item in fetch_list]
        if len(labels) != len(fetch_list) or print_period < 1:
            raise ValueError("(InvalidArgument) fetch_info must match fetch_list, and print_period be positive")
        for name in (item for item in fetch_list if isinstance(item, str)):
            (getattr(program, "_program", program) or default_main_program()).global_block().var(name)
        start, running = time.perf_counter(), 0.0
        for count, feed in enumerate(dataset._feeds(), 1):
            before, prints = time.perf_counter(), count % print_period == 0
            values = self.run(program, feed, fetch_list if prints else None, scope=scope)
            running += time.perf_counter() - before
            if prints:
                parts = [f"{label}: {value}" for label, value in zip(labels, values)]
                parts += [f"reading {time.perf_counter() - start - running:.3f} s, running {running:.3f} s"] * debug
                if parts:
                    print(f"batch {count},", ", ".join(parts), flush=True)

    def infer_from_dataset(
        self,
        program: Any = None,
        dataset: Any = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Any] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: Any = None,
    ) -> None:
        """`train_from_dataset` without the program's gradients and updates. Metrics such as AUC still accumulate."""
        forward = _without_training(getattr(program, "_program", program) or default_main_program())
        self.train_from_dataset(
            forward, dataset, scope, thread, debug, fetch_list, fetch_info, print_period, fetch_handler
        )
