"""Where the time goes: by step, by marked range, by operator and by kernel."""

from yuloh.profiler.profiler import Profiler, ProfilerState, ProfilerTarget, export_chrome_tracing, make_scheduler
from yuloh.profiler.tables import SortedKeys, SummaryView
from yuloh.profiler.utils import RecordEvent, TracerEventType

__all__ = [
    "Profiler", "ProfilerState", "ProfilerTarget", "make_scheduler", "export_chrome_tracing",
    "RecordEvent", "TracerEventType", "SortedKeys", "SummaryView",
]  # fmt: skip
