"""Spans summed up by name."""

from __future__ import annotations

import collections
import enum
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence

from yuloh.profiler.utils import Span
from yuloh.profiler.utils import TracerEventType as Kind

SortedKeys = enum.Enum("SortedKeys", "CPUTotal CPUAvg CPUMax CPUMin GPUTotal GPUAvg GPUMax GPUMin", start=0)
SortedKeys.__doc__ = "The figures by which a summary can be sorted."
SummaryView = enum.Enum(
    "SummaryView",
    "DeviceView OverView ModelView DistributedView KernelView OperatorView MemoryView MemoryManipulationView UDFView",
    start=0,
)
SummaryView.__doc__ = "The tables that a summary can be asked for."

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MEASURES: dict[str, Callable[[list[float]], float]] = {"Total": sum, "Avg": statistics.fmean, "Max": max, "Min": min}
_VIEWS = {
    SummaryView.OverView: ("Overview", {Kind.ProfileStep}),
    SummaryView.ModelView: ("Model", {Kind.Dataloader, Kind.Forward, Kind.Backward, Kind.Optimization}),
    SummaryView.DistributedView: ("Distribution", {Kind.Communication}),
    SummaryView.OperatorView: ("Operator", {Kind.Operator}),
    SummaryView.KernelView: ("Kernel", {Kind.Kernel}),
    SummaryView.UDFView: ("UserDefined", {Kind.PythonOp, Kind.UserDefined, Kind.PythonUserDefined}),
}
_NAME_WIDTH = 48


def _grouped(spans: Sequence[Span]) -> dict[str, list[Span]]:
    groups = collections.defaultdict(list)
    for span in spans:
        groups["ProfileStep" if span.kind is Kind.ProfileStep else span.name].append(span)
    return groups


def _kernels_by_operator(spans: Sequence[Span]) -> dict[tuple[str, int], list[Span]]:
    """The kernels that ran inside the operators of each name and thread."""
    found, latest = collections.defaultdict(list), {}
    for span in sorted(spans, key=lambda span: span.start):
        if span.kind is Kind.Operator:
            latest[span.thread] = span
        elif span.kind is Kind.Kernel and (host := latest.get(span.thread)) and span.start < host.start + host.seconds:
            found[host.name, span.thread].append(span)
    return found


def summary(
    spans: Sequence[Span], key: SortedKeys, detail: bool, by_thread: bool, unit: str, views: Collection[SummaryView]
) -> str:
    """A table for each of the views that has anything to show. Ratios are to the time of all the steps."""
    if unit not in _PER_SECOND:
        raise ValueError(f"(InvalidArgument) time_unit must be one of {', '.join(_PER_SECOND)}, got {unit!r}")
    whole = sum(span.seconds for span in spans if span.kind is Kind.ProfileStep)
    order, inside = _MEASURES[key.name[3:]], _kernels_by_operator(spans) if detail else {}

    def rows(chosen: Sequence[Span], indent: str = "") -> Iterator[str]:
        for name, group in sorted(_grouped(chosen).items(), key=lambda item: -order([s.seconds for s in item[1]])):
            times = [span.seconds for span in group]
            figures = "".join(f"{measure(times) * _PER_SECOND[unit]:>14.3f}" for measure in _MEASURES.values())
            yield f"{indent + name:<{_NAME_WIDTH}.{_NAME_WIDTH}}{len(times):>8}{figures}{sum(times) / whole:>9.1%}"
            if group[0].kind is Kind.Operator:
                threads = {span.thread for span in group}
                yield from rows([span for thread in threads for span in inside.get((name, thread), ())], "  ")

    heading = f"{'Name':<{_NAME_WIDTH}}{'Calls':>8}{''.join(f'{name:>14}' for name in _MEASURES)}{'Ratio':>9}"
    tables = []
    for view, (title, kinds) in _VIEWS.items():
        shares = collections.defaultdict(list)
        for span in spans if view in views else ():
            if span.kind in kinds:
                shares[f", thread {span.thread}" if by_thread else ""].append(span)
        tables += [[f"{title} Summary ({unit}{where})", heading, *rows(share)] for where, share in shares.items()]
    if SummaryView.MemoryView in views and (measured := [span for span in spans if "output_bytes" in span.details]):
        sizes = {name: [span.details["output_bytes"] for span in group] for name, group in _grouped(measured).items()}
        tables.append(["Memory Summary (bytes of results)", f"{'Name':<{_NAME_WIDTH}}{'Total':>18}{'Max':>18}"])
        for name in sorted(sizes, key=lambda name: -sum(sizes[name])):
            tables[-1].append(f"{name:<{_NAME_WIDTH}}{sum(sizes[name]):>18,}{max(sizes[name]):>18,}")
    return "\n\n".join("\n".join(table) for table in tables)
