"""Time training steps on a GPU beside PyTorch, eager and compiled, each in a process of its own.

    python benchmarks/race/gpu.py --peers PEERS/bin/python

The peers' environment needs a CUDA build of torch. Both sides compute in the same precision: float32 without TF32, or
mixed precision with bfloat16. Every step ends by reading its loss, which waits for the GPU.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time

import numpy as np

# workload: (input shape, vocabulary size or None for floats)
INPUTS = {
    "mlp": ((256, 784), None),
    "convnet": ((128, 1, 28, 28), None),
    "lstm": ((64, 128), 8000),
    "ctr": ((4096, 26), 1_000_000),
    "resnet50": ((64, 3, 224, 224), None),
    "encoder": ((64, 256), 8000),
}
CONTENDERS = "ours", "ours-static", "ours-step", "torch", "torch-compile", "torch-graphs"
WARM_UP = 10  # steps; both sides capture their CUDA graphs within these


def our_step(name, x, y, mode, options):
    import workloads

    import paddle

    paddle.set_device(options.device)
    mixed = options.precision == "bfloat16"
    return workloads.train(name, x, y, mode), lambda: paddle.amp.auto_cast(mixed, dtype="bfloat16")


def torch_step(name, x, y, mode, options):
    import torch
    import twins

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    device = options.device.replace("gpu", "cuda")
    with torch.device(device):
        step = twins.train(name, x, y, mode)
    mixed = options.precision == "bfloat16"
    return step, lambda: torch.autocast(device, torch.bfloat16) if mixed else contextlib.nullcontext()


def milliseconds(name, contender, options):
    (shape, vocabulary), rng = INPUTS[name], np.random.default_rng(0)
    x = rng.integers(vocabulary, size=shape) if vocabulary else rng.standard_normal(shape, "float32")
    framework, _, mode = contender.partition("-")
    make = our_step if framework == "ours" else torch_step
    step, precision = make(name, x, rng.integers(10, size=shape[0]), mode, options)
    times = []
    while len(times) < WARM_UP + 5 or sum(times[WARM_UP:]) < options.seconds:
        start = time.perf_counter()
        with precision():
            loss = step()
        times.append(time.perf_counter() - start)
    if not np.isfinite(loss):
        sys.exit(f"the loss is {loss}")
    return 1e3 * statistics.median(times[WARM_UP:])


def race(name, precision, options):
    times = {}
    for contender in CONTENDERS:
        python = sys.executable if contender.startswith("ours") else options.peers
        settings = f"--precision={precision}", f"--device={options.device}", f"--seconds={options.seconds}"
        done = subprocess.run(
            [python, __file__, name, f"--alone={contender}", *settings], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{contender} failed on {name}:\n{done.stderr[-2000:]}")
        times[contender] = float(done.stdout.splitlines()[-1])
    ours = min(times[contender] for contender in CONTENDERS[:3])
    eager, compiled = times["torch"] / ours, min(times["torch-compile"], times["torch-graphs"]) / ours
    print(f"{name} in {precision}: {eager:.2f}x PyTorch eager, {compiled:.2f}x torch.compile")
    print(*(f"  {contender:14} {ms:9.2f} ms" for contender, ms in times.items()), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--peers", default=sys.executable, help="the Python that has PyTorch")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], help="by default both")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--alone", choices=CONTENDERS, help="print one contender's milliseconds")
    options = parser.parse_args()
    for name in options.workloads:
        if options.alone:
            print(milliseconds(name, options.alone, options))
        else:
            for precision in [options.precision] if options.precision else ["float32", "bfloat16"]:
                race(name, precision, options)


if __name__ == "__main__":
    main()
