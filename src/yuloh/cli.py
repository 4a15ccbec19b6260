"""The `yuloh` command."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn


def run(arguments: Sequence[str]) -> NoReturn:
    """Become `python ARGUMENTS`, with `paddle` meaning Yuloh there and in every Python process that it starts."""
    folders = [str(Path(__file__).with_name("_shadow")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    command = [sys.executable, *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def main() -> None:
    parser = argparse.ArgumentParser(prog="yuloh", description="The PaddlePaddle API, rebuilt around a compiler.")
    runner = parser.add_subparsers(required=True).add_parser(
        "run",
        usage="yuloh run (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a Python program with `paddle` meaning Yuloh",
        description="Run a Python program with `paddle` meaning Yuloh, even if paddlepaddle is installed.",
    )
    runner.add_argument("SCRIPT", help="the program; this and what follows go to Python as they are")
    match sys.argv[1:]:
        case ["run", first, *rest] if first not in ("-h", "--help"):
            run([first, *rest])
        case _:
            parser.parse_args()  # prints the help, or what is missing
