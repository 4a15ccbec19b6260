"""Limits that turn a hang or a runaway allocation into a failure."""

import contextlib
import faulthandler
import resource
import sys

from processes import process_bytes

SECONDS = 60


def limit_memory(spare=2 << 30):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (process_bytes(0) + spare,) * 2)


@contextlib.contextmanager
def deadline():
    """Ends the process with a traceback, even if it is in native code."""
    faulthandler.dump_traceback_later(SECONDS, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
