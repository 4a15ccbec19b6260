"""Getting at the text of a data file. No shell ever sees a file's name."""

from __future__ import annotations

import contextlib
import shlex
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

from yuloh.formats import multislot
from yuloh.formats.multislot import Samples, Slot

_REMOTE = ("hdfs:", "afs:")
_CUT_OFF = -getattr(signal, "SIGPIPE", 0)  # the status of a command when a later one, like `head`, has had enough


class Source(NamedTuple):
    """How files become samples."""

    slots: Sequence[Slot]
    pipe_command: str
    download_cmd: str

    def read(self, path: str) -> Iterator[Samples]:
        commands: list[str | list[str]] = []
        if is_remote := path.startswith(_REMOTE):
            if not self.download_cmd:
                raise ValueError(f"(InvalidArgument) {path} is remote; set download_cmd to a program that prints it")
            commands.append([*shlex.split(self.download_cmd), path])
        if path.endswith(".gz"):
            commands.append(["gzip", "-dc"])
        if is_piped := self.pipe_command.strip() not in ("", "cat"):
            commands.append(self.pipe_command)
        with contextlib.ExitStack() as stack:
            stream: IO[bytes] | None = None if is_remote else stack.enter_context(open(path, "rb"))
            for command in commands:
                stream = stack.enter_context(_output_of(command, stream, path))
            assert stream is not None
            yield from multislot.read(stream, self.slots, f"{path} (after pipe_command)" if is_piped else path)


@contextlib.contextmanager
def _output_of(command: str | list[str], given: IO[bytes] | None, path: str) -> Iterator[IO[bytes]]:
    stdin, shell = given or subprocess.DEVNULL, isinstance(command, str)
    with subprocess.Popen(command, shell=shell, stdin=stdin, stdout=subprocess.PIPE) as process:
        if given is not None:
            given.close()  # so that whatever writes it stops if this command does
        assert process.stdout is not None
        try:
            yield process.stdout
        except BaseException:
            process.kill()
            raise
    if process.returncode not in (0, _CUT_OFF):
        raise RuntimeError(f"(External) {command!r} ended with status {process.returncode} while reading {path}")
