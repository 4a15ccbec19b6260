"""`python -m paddle.distributed.launch`: run a script as several ranks."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from yuloh.distributed.environment import JOB_GPUS
from yuloh.distributed.launch.local import LocalJob
from yuloh.distributed.launch.machines import SpreadJob, machines_of


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m paddle.distributed.launch",
        description="Run a script as several ranks. If one fails, all end. For several machines, run this on each.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--nproc_per_node", "--trainer_num", "--worker_num", type=int, help="the number of ranks that train")
    add("--devices", "--gpus", help="a list like 0,1, with a rank for each")
    add("--server_num", type=int, default=0, help="the number of parameter servers, which are the last ranks")
    add("--log_dir", type=Path, default="log", help="where rank N writes workerlog.N; the first is also shown")
    add("--max_restart", type=int, help="how often to start a failed job again (0, or 3 with --elastic_level 1)")
    add("--elastic_level", type=int, default=-1)
    add("--job_id", default="default", help="passed on as PADDLE_JOB_ID")
    add("--nnodes", default="1", help="the number of machines")
    add("--master", default="", help="HOST:PORT of the first machine, which listens there on all its interfaces")
    add("--ips", default="", help="the machines' addresses, in place of the two above; the port is then 6070")
    add("--rank", type=int, default=-1, help="this machine's number, where its address does not tell")
    for needless in ("--host", "--log_level", "--run_mode", "--start_port"):
        add(needless, help=argparse.SUPPRESS)
    add("training_script", help="a Python file, or any other program")
    add("training_script_args", nargs=argparse.REMAINDER)
    return parser


def launch(arguments: Sequence[str] | None = None) -> None:
    """Run the job that the command line describes. If it fails, exit with the status of the rank that failed first."""
    parser = _parser()
    options = parser.parse_args(arguments)
    workers = len((options.devices or "0").split(",")) if options.nproc_per_node is None else options.nproc_per_node
    try:
        machines = machines_of(options.ips, options.nnodes, options.master, options.rank)
    except ValueError as error:
        parser.error(str(error))
    if machines and options.server_num:
        parser.error(
            "for servers on several machines, run `PADDLE_PSERVER_NUMS=2 mpiexec -hosts a,b -n 6 python SCRIPT`"
        )
    if workers < 1 or options.server_num < 0:
        parser.error(f"cannot start {workers} workers and {options.server_num} servers")
    restarts = 3 * (options.elastic_level > 0) if options.max_restart is None else max(options.max_restart, 0)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for attempt in range(restarts + 1):
        variables = {
            "PADDLE_JOB_ID": options.job_id,
            "PADDLE_RESTART_COUNT": str(attempt),
            JOB_GPUS: options.devices or "",
        }
        command = [options.training_script, *options.training_script_args]
        try:
            job = (
                SpreadJob(machines, command, workers, options.log_dir, variables)
                if machines
                else LocalJob(command, workers, options.server_num, options.log_dir, variables)
            )
        except ImportError as error:
            sys.exit(str(error))
        if (failure := job.wait()) is None:
            return
        print(failure, file=sys.stderr)
        if attempt == restarts:
            sys.exit(failure.status if failure.status > 0 else 128 - failure.status)
        print(f"Starting the job again, {attempt + 1} of {restarts} times", file=sys.stderr)


main = launch
