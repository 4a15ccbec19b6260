"""Every operator family and many small jobs beside Paddle and PyTorch, to find the slow corners.

    python benchmarks/sweep --peers PEERS/bin/python [--paddle2 PADDLE2/bin/python] [REGEX]

The regular expression picks cases by name, such as 'sort.*large' or '^job'. With `--saved FILE`, timings are kept as
they come, and only Yuloh's are taken again. Each figure is the shortest of several runs. Nothing else should be
running.
"""

import argparse
import contextlib
import functools
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from sequences import SEQUENCE_CASES
from worker import ANSWER, NAMES

CONTENDERS = ("ours", "paddle", "torch")
SLOW = 1.5


def pythons_for(name, options):
    """The Python of each contender that can run a case."""
    peers = {"paddle": options.paddle2} if name in SEQUENCE_CASES else dict.fromkeys(CONTENDERS[1:], options.peers)
    return {"ours": sys.executable} | {peer: python for peer, python in peers.items() if python}


@contextlib.contextmanager
def worker(contender, python, options):
    """A function that gives a case's microseconds, or None if a peer cannot run it."""
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    if contender != "ours":
        environment |= {"PYTHONPATH": "", "MKL_DEBUG_CPU_TYPE": "5"}  # on AMD, Paddle's MKL would leave AVX2 unused
    command = [python, "-Wignore", Path(__file__).with_name("worker.py"), contender]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def measure(name):
            print(name, file=child.stdin, flush=True)
            for line in child.stdout:
                if line.startswith(ANSWER):
                    return json.loads(line.removeprefix(ANSWER))
            sys.exit(f"{contender} failed on {name}")

        yield measure


def ratios(figures, peer, names):
    return {name: figures["ours"][name] / time for name in names if (time := figures[peer].get(name))}


def report(figures, peer, names, most):
    found = ratios(figures, peer, names)
    for name in sorted(found, key=found.get, reverse=True)[:most]:
        print(
            f"{found[name]:6.2f}x the time {figures['ours'][name]:10.1f} us against {figures[peer][name]:10.1f}  {name}"
        )
    if found:
        slow, mean = sum(ratio > SLOW for ratio in found.values()), 1 / statistics.geometric_mean(found.values())
        print(f"{peer}, {len(found)} cases: {mean:.2f}x its speed as a geometric mean; {slow} over {SLOW}x as long\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--peers", help="a Python that has paddlepaddle and torch")
    parser.add_argument("--paddle2", help="a Python that has paddlepaddle 2.6, for the sequence operators")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=1, help="how often each contender runs each case")
    parser.add_argument("--saved", type=Path, help="a file of timings, for one machine and number of threads")
    parser.add_argument(
        "--again", nargs="*", choices=CONTENDERS, default=["ours"], help="whose saved timings to retake"
    )
    parser.add_argument("--behind", choices=CONTENDERS[1:], help=f"only cases saved as over {SLOW}x this peer's time")
    parser.add_argument("--most", type=int, default=30, help="how many cases to list for each peer")
    options = parser.parse_args()

    figures = {contender: {} for contender in CONTENDERS}
    if options.saved and options.saved.exists():
        for contender, name, time in map(json.loads, options.saved.read_text().splitlines()):
            figures[contender][name] = time
    names = [name for name in NAMES if re.search(options.pattern, name)]
    if options.behind:
        names = [name for name, ratio in ratios(figures, options.behind, names).items() if ratio > SLOW]
    with contextlib.ExitStack() as stack, open(options.saved or os.devnull, "a", buffering=1) as log:
        started = functools.cache(lambda contender, python: stack.enter_context(worker(contender, python, options)))
        for name in names:
            pythons = pythons_for(name, options)
            due = [contender for contender in pythons if contender in options.again or name not in figures[contender]]
            # By turns, since a shared machine's speed drifts.
            turns = [{each: started(each, pythons[each])(name) for each in due} for _ in range(options.turns)]
            for contender in due:
                figures[contender][name] = turns[0][contender] and min(turn[contender] for turn in turns)
                print(json.dumps([contender, name, figures[contender][name]]), file=log)
    for peer in CONTENDERS[1:]:
        report(figures, peer, names, options.most)


main()
