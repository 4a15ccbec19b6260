"""Does one task for some models of one library, on whatever `import paddle` gives, and prints their names."""

import contextlib
import fnmatch
import importlib
import os
import pickle
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

MOST_SECONDS = 100  # of CPU, for one aspect


def isolate(home):
    """The libraries make folders in the home directory, and some call a hub as they load."""

    def refuse(*args, **kwargs):
        raise OSError("these models use no network")

    socket.socket.connect = socket.socket.connect_ex = socket.socket.sendto = refuse
    socket.getaddrinfo = socket.gethostbyname = refuse
    home.mkdir(exist_ok=True)
    os.environ.update(HOME=str(home), MPLBACKEND="Agg", HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"


def attempt(aspect, observe):
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # its default action ends the process
    try:
        return observe()
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {' '.join(str(error).split())[-400:]}"
    finally:
        print(f"--- {Path.cwd().name}: {aspect}: {time.process_time() - start:.1f} s of CPU", file=sys.stderr)


def in_a_fork(aspects, target):
    """Models share neither a library's globals nor a crash. What was seen before a crash is kept."""
    if child := os.fork():
        os.waitpid(child, 0)
        with contextlib.suppress(ProcessLookupError):  # a loader's workers outlive a failure
            os.killpg(child, signal.SIGKILL)
        return
    os.setpgid(0, 0)
    seen = {}
    try:
        os.chdir(target.parent)
        for aspect, observe in aspects:
            target.write_bytes(pickle.dumps(seen | {aspect: "the process died, or ran out of time"}))
            seen[aspect] = attempt(aspect, observe)
        target.write_bytes(pickle.dumps({aspect: result for aspect, result in seen.items() if result is not None}))
    finally:
        sys.stdout.flush()
        os._exit(0)


def main(side, task, work, library, *patterns):
    names = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print
    isolate(Path(work, "home"))
    import aspects
    from subjects import MODELS, PROGRAMS

    import paddle

    if paddle.__name__ != side:
        sys.exit(f"{sys.executable} imports {paddle.__name__}, not {side}")
    if task == "cross":  # needs the files alone
        builders = {path.parent.name: None for path in Path(work).glob(f"{library}.*/yuloh.check")}
    else:
        importlib.import_module(f"zoo.{library}")
        chosen = MODELS if task == "time" else MODELS | PROGRAMS
        builders = {f"{library}.{name}": build for name, build in chosen.items()}
    for name, build in builders.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            (target := Path(work, name, f"{side}.{task}")).parent.mkdir(exist_ok=True)
            if side == "yuloh" or task == "cross" or not target.exists():
                in_a_fork(getattr(aspects, task)(build), target)
            print(name, file=names, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
