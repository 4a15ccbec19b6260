"""Running a function as several ranks."""

from __future__ import annotations

import math
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from multiprocessing.spawn import get_preparation_data
from pathlib import Path
from typing import Any

from yuloh.distributed.environment import JOB_GPUS
from yuloh.distributed.launch.local import LocalJob
from yuloh.engine.cpu.threads import thread_count

_OPTIONS = {"start_method", "gpus", "xpus", "ips", "backend", "log_dir"}


class _Result:
    """What one rank returned, as the queue of one item that Paddle gives."""

    def __init__(self, context: MultiprocessContext, rank: int) -> None:
        self._context, self._rank = context, rank

    def get(self) -> Any:
        self._context.join()
        folder = Path(self._context._folder.name)
        if (refusal := folder / f"refusal.{self._rank}").exists():
            raise pickle.PicklingError(f"rank {self._rank} could not send its result: {refusal.read_text()}")
        path = folder / f"result.{self._rank}"
        return pickle.loads(path.read_bytes()) if path.exists() else None


class MultiprocessContext:
    """The ranks that `spawn` started. They end with this process at the latest."""

    def __init__(self, call: bytes, count: int, log_dir: str | None, gpus: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="yuloh-spawn-")
        Path(self._folder.name, "call").write_bytes(call)
        script = str(Path(__file__).with_name("launch") / "spawned.py")
        self._job = LocalJob(
            [script, self._folder.name], count, log_dir=Path(log_dir) if log_dir else None, variables={JOB_GPUS: gpus}
        )

    @property
    def return_queues(self) -> list[_Result]:
        return [_Result(self, rank) for rank in range(self._job.size)]

    def join(self, timeout: float | None = None) -> bool:
        """Whether all ranks have finished in time. If one fails, the others are ended and its error is raised."""
        try:
            failure = self._job.wait(math.inf if timeout is None else timeout)
        except TimeoutError:
            return False
        if failure:
            raise RuntimeError(str(failure))
        return True


_detached: list[MultiprocessContext] = []  # dropping a context would end its ranks


def spawn(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Call `func(*args)` in each of `nprocs` new processes: by default one for each of `gpus`, or for each core.

    As with multiprocessing's "spawn" method, the call is pickled and the main module is imported again.
    """
    if os.environ.get("YULOH_IMPORTING_MAIN"):
        raise RuntimeError('each rank imports the main module, so call spawn under `if __name__ == "__main__":`')
    if unknown := options.keys() - _OPTIONS:
        raise ValueError(f"(InvalidArgument) spawn: unknown options {sorted(unknown)}; there are {sorted(_OPTIONS)}")
    if "," in (options.get("ips") or ""):
        raise NotImplementedError("(Unimplemented) spawn starts ranks on this machine; for several use mpiexec or srun")
    if nprocs == -1:
        nprocs = len(options["gpus"].split(",")) if options.get("gpus") else thread_count()
    if nprocs < 1:
        raise ValueError(f"(InvalidArgument) spawn: nprocs must be positive or -1, got {nprocs}")
    preparation = {
        key: item for key, item in get_preparation_data("rank").items() if key not in ("authkey", "start_method")
    }
    call = pickle.dumps(preparation) + pickle.dumps((func, tuple(args)))
    context = MultiprocessContext(call, nprocs, options.get("log_dir"), options.get("gpus") or "")
    if join:
        context.join()
    else:
        _detached.append(context)
    return context
