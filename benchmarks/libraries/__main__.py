"""Run models and programs of Paddle's own libraries on Yuloh and on Paddle, and fail unless the figures agree.

    python benchmarks/libraries 'det.*' nlp.llama --peer PEER/bin/python --libraries FOLDER

A model trains a step, is evaluated and exported, and each side runs the other's files. With `--time`, a training
step is timed at a realistic size instead, and Yuloh must be the faster. FOLDER holds the libraries, which
docs/libraries.md says how to install. Weights are random, and nothing reaches the network.
"""

import argparse
import fnmatch
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from agreement import verdicts

HERE = Path(__file__).parent
LIBRARIES = sorted(path.stem for path in HERE.glob("zoo/*.py"))


def observed(side, task, library, patterns, options):
    """What one side makes of each model that matches. Paddle's observations are kept, and ours made anew."""
    environment = os.environ | {"PYTHONPATH": options.libraries, "PYTHONHASHSEED": "0", "MODEL_FORMAT": options.format}
    environment.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    if side == "paddle":
        environment["MKL_DEBUG_CPU_TYPE"] = "5"  # on AMD, Paddle's MKL would otherwise leave AVX2 unused
    python = options.peer if side == "paddle" else sys.executable
    log = options.work / f"{library}.{side}.{task}.log"
    with log.open("w") as errors:
        command = [python, "-Wignore", HERE / "worker.py", side, task, options.work, library, *patterns]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True)
    if done.returncode:
        sys.exit(f"{library} does not load on {side}:\n{log.read_text()[-2000:]}")
    return {name: pickle.loads((options.work / name / f"{side}.{task}").read_bytes()) for name in done.stdout.split()}


def check(library, patterns, options):
    theirs, ours = (observed(side, "check", library, patterns, options) for side in ("paddle", "yuloh"))
    crossed = observed("paddle", "cross", library, patterns, options)
    for name in theirs:
        if isinstance(first := next(iter(theirs[name].values())), str):
            print(f"{name}: does not run on this Paddle: {first[-200:]}", flush=True)
            continue
        faults, remarks = verdicts(ours[name] | crossed[name], theirs[name])
        print(f"{name}: {'DIFFERS' if faults else 'agrees'}", *faults, *remarks, sep="\n    ", flush=True)
        yield not faults


def race(library, patterns, options):
    theirs, ours = (observed(side, "time", library, patterns, options) for side in ("paddle", "yuloh"))
    for name in theirs:
        mine, other = ours[name]["step"], theirs[name]["step"]
        if not isinstance(mine, float):
            sys.exit(f"{name} fails: {mine}")
        if isinstance(other, float):
            print(f"{name:28} {mine * 1e3:8.1f} ms   Paddle {other * 1e3:8.1f} ms {other / mine:6.2f}x", flush=True)
            yield other / mine
        else:
            print(f"{name:28} {mine * 1e3:8.1f} ms   Paddle fails", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*.*"], help="LIBRARY.MODEL, as globs")
    parser.add_argument("--peer", required=True, help="the Python that has paddlepaddle")
    parser.add_argument("--libraries", required=True, help="the folder that holds the libraries")
    parser.add_argument("--format", default=".json", help="of the peer's model files: .pdmodel for Paddle 2")
    parser.add_argument("--time", action="store_true", help="time a training step")
    parser.add_argument("--work", type=Path, help="keep logs and files here, and reuse what Paddle has left here")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).absolute()
        options.work.mkdir(parents=True, exist_ok=True)
        for library in LIBRARIES:
            if patterns := [p for p in options.patterns if fnmatch.fnmatch(library, p.partition(".")[0])]:
                results += (race if options.time else check)(library, patterns, options)
    if not results:
        sys.exit(f"no model matches; the libraries are {', '.join(LIBRARIES)}")
    if options.time:
        print(f"geometric mean of {len(results)}: {statistics.geometric_mean(results):.2f}x, least {min(results):.2f}x")
        return min(results) <= 1
    print(f"{sum(results)} of {len(results)} agree")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
