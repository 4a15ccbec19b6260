"""Runs one rank, reports how it ended, and ends all that it started. A script, which imports nothing of the package.

The rank is a child in a process group of its own, so that even a crash is reported and leaves no loader workers.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import runpy
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

_GRACE = 5  # seconds between asking a rank to end and killing it
_PR_SET_PDEATHSIG = 1
_STOPPING = signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP


def _describe_role(rank: int, plan: dict[str, Any]) -> None:
    workers, servers, size = plan["workers"] * plan["machines"], plan["servers"], plan["workers"] + plan["servers"]
    variables = {
        "TRAINING_ROLE": "TRAINER" if rank < workers else "PSERVER",
        "PADDLE_TRAINER_ID": rank if rank < workers else rank - workers,
        "PADDLE_TRAINERS_NUM": workers,
        "PADDLE_PSERVER_NUMS": servers,
        "PADDLE_RANK_IN_NODE": rank % size,
        "PADDLE_LOCAL_RANK": rank % size,
        "PADDLE_LOCAL_SIZE": size,
        "PADDLE_NNODES": plan["machines"],
        "MPI_LOCALRANKID": rank % size,
    }
    if gpus := os.environ.get("YULOH_GPUS"):
        variables["FLAGS_selected_gpus"] = gpus.split(",")[rank % size % len(gpus.split(","))]
    os.environ.update({name: str(value) for name, value in variables.items()})


def _fail(status: int, details: str, path: Path) -> NoReturn:
    """Skip the exit handlers, where a rank waits for the others."""
    print(details, end="", file=sys.stderr)
    path.write_text(details)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def _be_rank(rank: int, plan: dict[str, Any], error_path: Path) -> None:
    if (machines := plan["machines"]) > 1 and int(os.environ["PMI_SIZE"]) != machines * plan["workers"]:
        _fail(1, "The machines must all be given the same --nnodes and --nproc_per_node\n", error_path)
    _describe_role(rank, plan)
    if plan["log_dir"]:
        with Path(plan["log_dir"], f"workerlog.{rank}").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
    sys.argv[:] = script, *_ = plan["command"]
    try:
        if not script.endswith(".py"):
            os.execvp(script, sys.argv)
        sys.path.insert(0, str(Path(script).resolve().parent))
        runpy.run_path(script, run_name="__main__")
    except SystemExit as leaving:
        if isinstance(leaving.code, int) and leaving.code:
            _fail(leaving.code, "", error_path)
        if leaving.code:
            _fail(1, f"{leaving.code}\n", error_path)
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename in (__file__, runpy.run_path.__code__.co_filename):
            frames = frames.tb_next
        _fail(1, "".join(traceback.format_exception(type(error), error, frames)), error_path)


def _launcher_has_left(lock: Any) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _keep(child: int, rank: int, folder: Path, lock: Any, lingers: bool) -> None:
    (group := folder / f"group.{child}").touch()
    signals: list[int] = []
    for number in _STOPPING:
        signal.signal(number, lambda number, _: signals.append(number))
    deadline = None
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if deadline is None and (signals or _launcher_has_left(lock)):
            deadline = time.monotonic() + _GRACE
            _signal_group(child, signal.SIGTERM)
        elif deadline and time.monotonic() > deadline:
            _signal_group(child, signal.SIGKILL)
        time.sleep(0.02)
    _signal_group(child, signal.SIGKILL)
    group.unlink(missing_ok=True)
    if (status := os.waitstatus_to_exitcode(ended[1])) and deadline is None:
        with (folder / "failures").open("a") as failures:
            failures.write(f"{rank} {status}\n")
        while lingers and not _launcher_has_left(lock):  # which must first tell the other machines
            time.sleep(0.02)
    if status == 0 and deadline is None:
        (folder / f"success.{rank}").touch()
    os._exit(int(status != 0))


def main(folder: Path) -> None:
    rank = int(os.environ.get("PMI_RANK") or os.environ.get("PMIX_RANK") or 0)
    with (folder / "plan").open() as lock:
        plan = json.load(lock)
        (folder / "begun").touch()
        if child := os.fork():
            _keep(child, rank, folder, lock, lingers=plan["machines"] > 1)
    os.setpgid(0, 0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # in case the keeper itself is killed
    _be_rank(rank, plan, folder / f"error.{rank}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
