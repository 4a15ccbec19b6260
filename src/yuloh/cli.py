"""The `yuloh` command."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import yuloh


def run(arguments: Sequence[str]) -> NoReturn:
    """Become `python ARGUMENTS`, with `paddle` meaning Yuloh there and in every Python process that it starts."""
    folders = [str(Path(__file__).with_name("_shadow")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    command = [sys.executable, *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


class _ShowVersion(argparse.Action):
    def __call__(self, *_: Any) -> NoReturn:
        from importlib import metadata

        print(f"Yuloh {metadata.version('yuloh')}, with the API of PaddlePaddle {yuloh.__version__}")
        sys.exit()


def _add_model_commands(subparsers: Any) -> None:
    model = "a .json, .pdmodel or .onnx file, the prefix of a model's files, or their folder"
    subparsers.add_parser("inspect", help="list a model's inputs, outputs, operators and size").add_argument(
        "model", help=model
    )
    bench = subparsers.add_parser("bench", help="time a model, and each of its kernels, on made-up inputs")
    bench.add_argument("model", help=model)
    bench.add_argument("--shape", action="append", default=[], metavar="[NAME=]1,3,64,64", help="an input's shape")
    bench.add_argument("--batch", type=int, default=1, help="for each first size that is unknown (default 1)")
    bench.add_argument("--size", type=int, help="for each other size that is unknown")
    bench.add_argument("--runs", type=int, default=20, help="how many runs to time (default 20)")
    convert = subparsers.add_parser("convert", help="write a model in another format")
    convert.add_argument("source", help=model)
    convert.add_argument("target", help="a path that ends in .json, .pdmodel or .onnx")


def _run_model_command(command: str, **arguments: Any) -> None:
    from yuloh import commands

    try:
        getattr(commands, command)(**arguments)
    except (ValueError, TypeError, IndexError, NotImplementedError, ImportError, OSError) as error:
        sys.exit(f"yuloh {command}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="yuloh", description="The PaddlePaddle API, rebuilt around a compiler.")
    parser.add_argument(
        "--version",
        action=_ShowVersion,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show Yuloh's version and that of its API",
    )
    subparsers = parser.add_subparsers(required=True, dest="command")
    runner = subparsers.add_parser(
        "run",
        usage="yuloh run (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a Python program with `paddle` meaning Yuloh",
        description="Run a Python program with `paddle` meaning Yuloh, even if paddlepaddle is installed.",
    )
    runner.add_argument("SCRIPT", help="the program; this and what follows go to Python as they are")
    _add_model_commands(subparsers)
    match sys.argv[1:]:
        case ["run", first, *rest] if first not in ("-h", "--help"):
            run([first, *rest])
        case _:
            _run_model_command(**vars(parser.parse_args()))
