"""Compare every operator with real Paddle, and fail if a difference has no explanation in known.py."""

import argparse
import collections
import contextlib
import hashlib
import os
import pickle
import re
import shelve
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from differential.cases import all_cases
from differential.comparison import differences
from differential.known import UNUSED, reason_for
from differential.protocol import CRASH, Failure

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".differential_cache"


class Observer(contextlib.AbstractContextManager):
    """observer.py, running in the given interpreter."""

    def __init__(self, python, log):
        environment = os.environ | {"PYTHONPATH": str(HERE.parent), "OMP_NUM_THREADS": "1"}
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [python, "-m", "differential.observer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
            )
        self.log = log
        self.package, self.version = self.answer()

    def answer(self):
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            sys.exit(f"the observer stopped: see {self.log}")

    def observe(self, cases):
        pickle.dump(cases, self.process.stdin)
        self.process.stdin.flush()
        return self.answer()

    def __exit__(self, *_):
        self.process.communicate()


def remembered(observer, cache, cases):
    keys = [case.digest() for case in cases]
    if missing := {key: case for key, case in zip(keys, cases) if key not in cache}:
        cache.update(zip(missing, observer.observe(list(missing.values()))))
    return [cache[key] for key in keys]


def observations(paddle_python, pattern):
    """Each case, with what Yuloh and Paddle make of it."""
    CACHE.mkdir(exist_ok=True)
    with (
        Observer(paddle_python, CACHE / "paddle.log") as paddle,
        Observer(sys.executable, CACHE / "yuloh.log") as yuloh,
        ThreadPoolExecutor(1) as pool,
    ):
        if paddle.package != "paddle":
            sys.exit(f"{paddle_python} imports {paddle.package}, not real Paddle")
        method = hashlib.sha256((HERE / "observer.py").read_bytes()).hexdigest()[:8]
        with shelve.open(str(CACHE / f"{paddle.version}-{method}")) as cache:
            for name, cases in all_cases().items():
                if re.search(pattern, name):
                    ours = pool.submit(yuloh.observe, cases)
                    theirs = remembered(paddle, cache, cases)
                    yield from zip(cases, ours.result(), theirs)


def main():
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("paddle_python", help="an interpreter that has paddlepaddle")
    parser.add_argument("--only", default="", help="a regular expression for the functions' names")
    parser.add_argument("--explained", action="store_true", help="also list the differences that have a reason")
    options = parser.parse_args()
    names, counts, reasons = set(), collections.Counter(), collections.Counter()
    for case, ours, theirs in observations(options.paddle_python, options.only):
        names.add(case.name)
        counts["cases"] += 1
        for aspect, outcome in theirs.items():
            if isinstance(outcome, list):
                counts[f"answered by Paddle: {aspect}"] += 1
            elif isinstance(outcome, Failure) and outcome == CRASH:
                counts["crashes of Paddle"] += 1
        for difference in differences(case, ours, theirs):
            reasons[reason := reason_for(difference)] += 1
            if not reason:
                print(difference, flush=True)
            elif options.explained:
                print(f"({reason}) {difference}", flush=True)
    unexplained = reasons.pop(None, 0)
    totals = {"functions": len(names), **counts, "explained differences": reasons.total(), "unexplained": unexplained}
    for text, count in [*reasons.most_common(), *totals.items()]:
        print(f"{count:6} {text}")
    needless = [] if options.only else sorted(UNUSED)
    for name, pattern in needless:
        print(f"known.py no longer needs {name} with {pattern}")
    return bool(unexplained or needless or not names)


if __name__ == "__main__":
    sys.exit(main())
