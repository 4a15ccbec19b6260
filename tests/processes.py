"""Running code in a process of its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).parent


def command(script, *arguments):
    return [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


def environment(**variables):
    """This one, with the helpers of the tests importable. None removes a variable."""
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    merged = os.environ | {"PYTHONPATH": path} | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


def printed(script, *arguments, cwd=None, **variables):
    """The words that a script prints."""
    done = subprocess.run(
        command(script, *arguments), env=environment(**variables), cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.split()


def forked(function, seconds=120):
    """The exit code of a copy of this process that calls a function."""
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join(seconds)
    process.kill()
    return process.exitcode


def process_bytes(field):
    """Field 0 is the address space, and 1 what is resident."""
    return int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()
