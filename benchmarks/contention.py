"""How much a busy core slows a step, and how much CPU time an idle process uses. Nothing else should be running.

python benchmarks/contention.py train-mlp train-resnet18
"""

import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("race")))
import worker


def mean_milliseconds(step, seconds=2):
    """The mean, since stalls are rare and long."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        count += 1
    return 1e3 * elapsed / count


def main():
    for workload in sys.argv[1:] or [name for name in worker.INPUTS if name.startswith("train")]:
        step = worker.make_step(workload, "ours", *worker.make_input(workload, 0), None)
        for _ in range(3):
            step()
        alone = mean_milliseconds(step)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                crowded = mean_milliseconds(step)
            finally:
                rival.kill()
        print(f"{workload}: {alone:.2f} ms, and {crowded / alone:.2f} times that beside a busy process", flush=True)
    time.sleep(0.01)
    start = time.process_time()
    time.sleep(2)
    print(f"idle for 2 s: {1e3 * (time.process_time() - start):.1f} ms of CPU time")


if __name__ == "__main__":
    main()
