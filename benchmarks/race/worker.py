"""Time one workload on one contender in this process, and print the figures as JSON."""

import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np

THREADS = len(os.sched_getaffinity(0))
OCR_MODELS = Path(os.environ.get("OCR_MODELS", ""))
# workload: (input shape, vocabulary size or None for floats, the axes that --vary resizes)
INPUTS = {
    "chain-scale": ((2, 4, 4, 4), None, [0]),
    "chain-matmul": ((2, 2), None, [0]),
    "chain-linear": ((4, 16), None, [0]),
    "train-mlp": ((128, 784), None, [0]),
    "train-convnet": ((64, 1, 28, 28), None, [0]),
    "train-resnet18": ((16, 3, 96, 96), None, [0, 2, 3]),
    "train-mobilenet": ((16, 3, 96, 96), None, [0, 2, 3]),
    "train-encoder": ((8, 128), 8000, [0, 1]),
    "train-lstm": ((32, 64), 8000, [0, 1]),
    "train-ctr": ((512, 26), 1_000_000, [0]),
    "infer-resnet50": ((1, 3, 224, 224), None, [2, 3]),
    "infer-mobilenet": ((1, 3, 224, 224), None, [2, 3]),
    "infer-bert": ((1, 128), 30000, [1]),
    "infer-ocr_det": ((1, 3, 640, 640), None, [2, 3]),
    "infer-ocr_rec": ((6, 3, 48, 320), None, [0, 3]),
}


def make_input(workload, vary):
    shape, vocabulary, axes = INPUTS[workload]
    shape, rng = list(shape), np.random.default_rng(vary)
    multiple = 32 if workload == "infer-ocr_det" else 1
    for axis in axes if vary else []:
        shape[axis] = max(1, round(shape[axis] * rng.uniform(0.6, 1.5) / multiple)) * multiple
    x = rng.integers(vocabulary, size=shape) if vocabulary else rng.standard_normal(shape, "float32")
    return x, rng.integers(10, size=shape[0])


def model_files(name, folder):
    if name.startswith("ocr"):
        stem = OCR_MODELS / f"ch_PP-OCRv4_{name[4:]}_infer/inference"
        return f"{stem}.pdmodel", f"{stem}.pdiparams"
    return f"{folder}/{name}.json", f"{folder}/{name}.pdiparams"


def openvino_step(name, x):
    import openvino

    if name.startswith("ocr"):
        model = model_files(name, None)[0]
    else:
        import io

        import torch
        import twins

        graph = io.BytesIO()
        torch.backends.mha.set_fastpath_enabled(False)
        torch.onnx.export(twins.MODELS[name]().eval(), (torch.tensor(x),), graph, dynamo=False)
        model = openvino.Core().read_model(graph)
    options = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    return lambda: float(request.infer([x], share_outputs=True)[0].ravel()[::7].sum())


def make_step(workload, contender, x, y, folder):
    kind, name = workload.split("-")
    framework, _, mode = contender.partition("-")
    if framework == "openvino":
        return openvino_step(name, x)
    module = __import__("twins" if framework == "torch" else "workloads")
    if kind == "chain":
        return module.chain(name, x)
    if kind == "train":
        return module.train(name, x, y, mode)
    if framework == "torch":
        return module.infer(name, x, mode)
    return module.infer(*model_files(name, folder), x, THREADS, onednn=mode == "onednn")


def main(workload, contender, vary, seconds, folder):
    x, y = make_input(workload, int(vary))
    if contender == "export":
        import workloads

        name = workload.split("-")[1]
        return workloads.export(name, x, f"{folder}/{name}")
    start = time.perf_counter()
    step = make_step(workload, contender, x, y, folder)
    values = [step()]
    first = time.perf_counter() - start
    values += [step(), step()]
    times = []
    while len(times) < 3 or sum(times) < float(seconds):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"ms": 1e3 * statistics.median(times), "first_s": first, "mb": peak, "values": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
