"""Times the cases whose names arrive a line each, with one framework, and prints a line for each."""

import functools
import importlib
import json
import sys
import time

from jobs import JOBS
from operators import CASES, VARIANTS, Operands
from sequences import SEQUENCE_CASES

ANSWER = "microseconds:"
_GRADIENT = ", with gradient"
_BUDGET = 0.004  # seconds for the repeats of a quick case

OPERATOR_CASES = {
    f"{case.paddle}: {variant}{suffix}": (case, variant, bool(suffix))
    for variant in VARIANTS
    for case in CASES
    for suffix in ["", _GRADIENT][: 1 + case.differentiable]
}
NAMES = [*OPERATOR_CASES, *SEQUENCE_CASES, *(f"job: {name}" for name in JOBS)]


def shortest(function):
    function()
    times = []
    while len(times) < 200 and sum(times) < (0.05 if len(times) < 3 else _BUDGET):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return 1e6 * min(times)


def prepared(name, framework, operands):
    """The function to time."""
    if name in SEQUENCE_CASES:
        return SEQUENCE_CASES[name](framework)
    if name not in OPERATOR_CASES:
        return JOBS[name.removeprefix("job: ")](framework)
    case, variant, with_gradient = OPERATOR_CASES[name]
    return operands(variant).bind(case, with_gradient)


def main(contender):
    framework = importlib.import_module({"ours": "yuloh"}.get(contender, contender))
    operands = functools.lru_cache(1)(functools.partial(Operands, framework))
    for name in map(str.strip, sys.stdin):
        if contender != "torch":
            framework.enable_static() if name in SEQUENCE_CASES else framework.disable_static()
        try:
            figure = shortest(prepared(name, framework, operands))
        except Exception:
            if contender == "ours":
                raise
            figure = None  # such as for a dtype that it has no kernel for
        print(ANSWER, json.dumps(figure), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
