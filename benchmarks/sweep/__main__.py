"""Every operator family and many small jobs beside Paddle and PyTorch, to find the slow corners.

    python benchmarks/sweep --peers PEERS/bin/python [REGEX]

The regular expression picks cases by name, such as 'sort.*large' or '^job'. With `--saved FILE`, timings are kept as
they come, and only Yuloh's are taken again. Each figure is the shortest of several runs. Nothing else should be
running.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from worker import NAMES

CONTENDERS = ("ours", "paddle", "torch")
SLOW = 1.5


def measure(contender, names, options):
    """Microseconds for each of the cases, or None where a peer cannot run one."""
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    if contender != "ours":
        environment |= {"PYTHONPATH": "", "MKL_DEBUG_CPU_TYPE": "5"}  # on AMD, Paddle's MKL would leave AVX2 unused
    python = sys.executable if contender == "ours" else options.peers
    command = [python, "-Wignore", Path(__file__).with_name("worker.py"), contender]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        with worker.stdin:
            json.dump(names, worker.stdin)
        yield from (json.loads(line) for line in worker.stdout if line.startswith('["'))
    if worker.returncode:
        sys.exit(f"{contender} failed")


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
    parser.add_argument("--threads", type=int, default=1)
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
    with open(options.saved or os.devnull, "a", buffering=1) as log:
        for contender in CONTENDERS if options.peers else ["ours"]:
            wanted = [name for name in names if contender in options.again or name not in figures[contender]]
            for name, time in measure(contender, wanted, options) if wanted else ():
                figures[contender][name] = time
                print(json.dumps([contender, name, time]), file=log)
    for peer in CONTENDERS[1:]:
        report(figures, peer, names, options.most)


main()
