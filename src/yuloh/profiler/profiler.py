"""Recording some steps of a loop."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import platform
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Self

from yuloh.core.errors import Unmet
from yuloh.core.operator import unwatch, watch
from yuloh.core.watching import Call
from yuloh.engine.timings import timing_kernels
from yuloh.formats.files import replacing
from yuloh.profiler import tables
from yuloh.profiler.tables import SortedKeys, SummaryView
from yuloh.profiler.utils import Span, TracerEventType, recordings

ProfilerTarget = enum.Enum("ProfilerTarget", "CPU GPU XPU CUSTOM_DEVICE", start=0)
ProfilerTarget.__doc__ = "The kinds of device that a profiler can be asked to watch."


class ProfilerState(enum.Enum):
    """What happens in a step. A recording ends with a step of the last kind."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


Scheduler = Callable[[int], ProfilerState]


def make_scheduler(*, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0) -> Scheduler:
    """After `skip_first` steps, cycle through so many steps in each state: `repeat` times, or with 0 for ever."""
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        given = f"{closed=}, {ready=}, {record=}, {repeat=}, {skip_first=}"
        raise Unmet(f"(InvalidArgument) make_scheduler: record must be positive and none negative, got {given}")
    period = closed + ready + record

    def state(step: int) -> ProfilerState:
        cycle, position = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or position < closed:
            return ProfilerState.CLOSED
        if position < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD if position < period - 1 else ProfilerState.RECORD_AND_RETURN

    return state


def _as_scheduler(scheduler: Scheduler | Sequence[int] | None) -> Scheduler:
    if scheduler is None:
        return lambda step: ProfilerState.RECORD
    if callable(scheduler):
        return scheduler
    first, end = max(scheduler[0], 0), scheduler[1]
    return make_scheduler(closed=max(first - 1, 0), ready=min(first, 1), record=end - first, repeat=1)


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording to a new file in a folder."""

    def export(profiler: Profiler) -> None:
        worker = worker_name or f"host_{platform.node()}pid_{os.getpid()}"
        profiler.export(
            os.path.join(dir_name, f"{worker}_time_{datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.json")
        )

    return export


class Profiler:
    """Times operators, kernels and `RecordEvent`s between `start` and `stop`, or in a `with` block.

    `scheduler` gives each step's state, or is the range [first, end) of steps to record. `on_trace_ready` gets the
    profiler after each recording; by default it writes a trace to ./profiler_log. `timer_only` keeps only `step_info`.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = [],
        with_flops: bool = False,
    ) -> None:
        if set(targets or ()) - {ProfilerTarget.CPU} or emit_nvtx or custom_device_types:
            warnings.warn("Profiler: only the CPU is profiled, since there is no other device", stacklevel=2)
        if with_flops:
            warnings.warn("Profiler: operations are not counted; use paddle.flops", stacklevel=2)
        self.scheduler = _as_scheduler(scheduler)
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("profiler_log")
        self.record_shapes, self.profile_memory, self.timer_only = record_shapes, profile_memory, timer_only
        self.step_num, self.current_state = 0, ProfilerState.CLOSED
        self.profiler_result: list[Span] = []  # the latest finished recording
        self._spans: list[Span] = []
        self._recording: contextlib.ExitStack | None = None
        self._step_start: float | None = None
        self._steps = self._samples = 0  # since the last `step_info`
        self._seconds = 0.0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self.current_state = ProfilerState.CLOSED if self.timer_only else self.scheduler(self.step_num)
        if self.current_state not in (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN):
            self._finish_recording()
        elif self._recording is None:
            self._recording = contextlib.ExitStack()
            self._recording.enter_context(self._listening())
        self._step_start = time.perf_counter()

    def step(self, num_samples: int | None = None) -> None:
        """End one step, which took so many samples, and begin the next."""
        if self._step_start is None:
            raise RuntimeError("(PreconditionNotMet) Profiler.step: call start() first")
        self._seconds += self._end_step()
        self._steps, self._samples = self._steps + 1, self._samples + (num_samples or 0)
        self.step_num += 1
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._finish_recording()
        self.start()

    def stop(self) -> None:
        self._end_step()
        self.current_state = ProfilerState.CLOSED
        self._finish_recording()

    def _end_step(self) -> float:
        start, self._step_start = self._step_start, None
        seconds = 0.0 if start is None else time.perf_counter() - start
        if self._recording and start is not None:
            name = f"ProfileStep#{self.step_num}"
            self._spans.append(Span(name, TracerEventType.ProfileStep, start, seconds, threading.get_ident()))
        return seconds

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        spans = self._spans = []
        recordings[id(spans)] = spans
        watch(self._note)
        with timing_kernels() as kernels:
            yield
        unwatch(self._note)
        del recordings[id(spans)]
        spans += [Span(each.label, TracerEventType.Kernel, each.start, each.seconds, each.thread) for each in kernels]

    def _note(self, call: Call) -> None:
        details: dict[str, Any] = {}
        if self.record_shapes:
            details["input_shapes"] = [list(array.shape) for array in call.inputs]
            details["input_dtypes"] = [array.dtype.name for array in call.inputs]
        if self.profile_memory:
            details["output_bytes"] = sum(array.nbytes for array in call.outputs)
        seconds, thread = call.stop - call.start, threading.get_ident()
        self._spans.append(Span(call.name, TracerEventType.Operator, call.start, seconds, thread, details))

    def _finish_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.close()
            self.profiler_result = self._spans
            self.on_trace_ready(self)

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and the rate of the steps since the last call. `unit` is what to call the samples."""
        if not self._steps:
            return ""
        count, unit = (self._samples, unit or "samples") if self._samples else (self._steps, "steps")
        info = f" batch_cost: {self._seconds / self._steps:.5f} s ips: {count / self._seconds:.3f} {unit}/s"
        self._steps, self._samples, self._seconds = 0, 0, 0.0
        return info

    def export(self, path: str = "", format: str = "json") -> None:
        """Write the latest recording, if there is one, as a trace for Perfetto or chrome://tracing."""
        if format != "json":
            raise NotImplementedError(f"(Unimplemented) Profiler.export: the only format is 'json', got {format!r}")
        events = [
            {"name": name, "cat": kind.name, "ph": "X", "ts": start * 1e6, "dur": seconds * 1e6}
            | {"pid": os.getpid(), "tid": thread, "args": details}
            for name, kind, start, seconds, thread, details in self.profiler_result
        ]
        if events:
            with replacing(path) as stream:
                stream.write(json.dumps({"displayTimeUnit": "ms", "traceEvents": events}).encode())

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | Sequence[SummaryView] | None = None,
    ) -> None:
        """Print the latest recording as tables. With `op_detail`, each operator's kernels are listed under it."""
        chosen = [views] if isinstance(views, SummaryView) else views or list(SummaryView)
        if text := tables.summary(self.profiler_result, sorted_by, op_detail, thread_sep, time_unit, chosen):
            print(text)
