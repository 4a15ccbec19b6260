"""The commands on model files: inspect, bench and convert."""

from __future__ import annotations

import collections
import os
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yuloh import export, inference
from yuloh.engine.timings import timing_kernels
from yuloh.formats.reading import Model, load_model, model_files
from yuloh.program.variable import Variable

_SHOWN_KERNELS = 20


def _files(path: str) -> tuple[str, str]:
    """The program and the parameter file that a path names: either one, their prefix, or their folder."""
    if os.path.isdir(path):
        prefixes = {file.with_suffix("") for file in Path(path).glob("*.pdiparams")}
        if len(prefixes) != 1:
            raise ValueError(f"the folder {path} holds {len(prefixes)} models; name one of them")
        return model_files(prefixes.pop())
    prefix, format = export.split_format(path.removesuffix(".pdiparams"), "")
    return (path, f"{prefix}.pdiparams") if format else model_files(prefix)


def _table(title: str, rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    print(title)
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def _variables(model: Model, names: Iterable[str]) -> list[Variable]:
    return list(map(model.program.global_block().var, names))


def _shape(sizes: Iterable[int]) -> str:
    return "[" + ", ".join("?" if size < 0 else str(size) for size in sizes) + "]"


def inspect(model: str) -> None:
    loaded = load_model(*(files := _files(model)))
    for title, names in (("Inputs", loaded.feeds), ("Outputs", loaded.fetches)):
        _table(title, [(var.name, var._dtype, _shape(var.sizes)) for var in _variables(loaded, names)])
    counts = collections.Counter(op.type for block in loaded.program.blocks for op in block.ops)
    _table(f"Operators: {counts.total()}", counts.most_common())
    elements = sum(tensor.size for tensor in loaded.parameters.values())
    print(f"Stored tensors: {len(loaded.parameters)}, with {elements:,} elements")
    used = files[: 1 + (bool(loaded.parameters) and not files[0].endswith(".onnx"))]
    _table("Files", [(path, f"{os.path.getsize(path):,} bytes") for path in used])


def _given_shapes(shapes: Sequence[str], feeds: Sequence[str]) -> dict[str, list[int]]:
    given = {}
    for text in shapes:
        name, _, sizes = text.rpartition("=")
        name = name or (feeds[0] if len(feeds) == 1 else "")
        if name not in feeds or not all(size.strip().isdecimal() for size in sizes.split(",")):
            raise ValueError(f"--shape takes NAME=SIZE,SIZE,... for one of the inputs {list(feeds)}, got {text!r}")
        given[name] = list(map(int, sizes.split(",")))
    return given


def _sample(var: Variable, given: Mapping[str, list[int]], batch: int, size: int | None) -> np.ndarray:
    shape: list[Any] = given.get(var.name) or [
        n if n >= 0 else size if axis else batch for axis, n in enumerate(var.sizes)
    ]
    if None in shape:
        raise ValueError(f"input {var.name} has the shape {_shape(var.sizes)}; give --shape {var.name}=... or --size")
    # One is a valid id, length or mask almost everywhere.
    values = np.ones(shape) if var._dtype.kind in "biu" else np.random.default_rng(0).standard_normal(shape)
    return np.asarray(values).astype(var._dtype)


def bench(model: str, shape: Sequence[str] = (), batch: int = 1, size: int | None = None, runs: int = 20) -> None:
    if runs < 1:
        raise ValueError(f"--runs must be at least 1, got {runs}")
    start = time.perf_counter()
    predictor = inference.create_predictor(inference.Config(*_files(model)))
    loading, feeds = time.perf_counter() - start, predictor.get_input_names()
    given = _given_shapes(shape, feeds)
    inputs = [_sample(var, given, batch, size) for var in _variables(predictor._model, feeds)]

    def timed() -> float:
        start = time.perf_counter()
        predictor.run(inputs)
        return time.perf_counter() - start

    first, _, *later = (timed() for _ in range(runs + 2))
    with timing_kernels() as log:
        timed()  # the first such run prepares the launches
        log.clear()
        profiled = sum(timed() for _ in range(runs))
    _table("Inputs", [(name, array.dtype, _shape(array.shape)) for name, array in zip(feeds, inputs)])
    figures = {
        "load": loading,
        "first run": first,
        "median": statistics.median(later),
        "fastest": min(later),
        "slowest": max(later),
    }
    _table(f"Latency, of {runs} runs", [(name, f"{seconds * 1e3:10.3f} ms") for name, seconds in figures.items()])
    seconds, calls = collections.defaultdict[str, float](float), collections.Counter(timing.label for timing in log)
    for timing in log:
        seconds[timing.label] += timing.seconds
    ranked = sorted(seconds.items(), key=lambda item: -item[1])
    rows = [(f"{calls[label] // runs} x {label}", spent) for label, spent in ranked[:_SHOWN_KERNELS]]
    rows += [(f"{len(rest)} others", sum(spent for _, spent in rest))] if (rest := ranked[_SHOWN_KERNELS:]) else []
    rows += [("outside kernels", profiled - sum(seconds.values()))]
    _table(
        "Kernels, launched one by one",
        [(f"{t / runs * 1e3:10.3f} ms", f"{t / profiled:6.1%}", label) for label, t in rows],
    )


def convert(source: str, target: str) -> None:
    prefix, format = export.split_format(target, "")
    if not format:
        raise ValueError(f"the target must end in one of {', '.join(export.FORMATS)}, got {target!r}")
    model = load_model(*(files := _files(source)))
    inputs, outputs = _variables(model, model.feeds), _variables(model, model.fetches)
    names = model.fetches if set(model.fetches).isdisjoint([*model.feeds, *model.parameters]) else ()
    file = export.export(model.program, inputs, outputs, format, lambda var: model.parameters.get(var.name), names)
    shares = (
        format != ".onnx"
        and not files[0].endswith(".onnx")
        and Path(files[1]).resolve() == Path(f"{prefix}.pdiparams").resolve()
    )
    if shares and model.parameters and file.parameters != Path(files[1]).read_bytes():
        raise ValueError(f"{target} needs other contents in {files[1]}, which {files[0]} uses; choose another name")
    file.save(prefix)
