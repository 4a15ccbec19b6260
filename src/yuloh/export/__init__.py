"""Writing programs as model files: Paddle's `.json` and `.pdmodel`, and ONNX.

There is no exporter per operator. A program is traced to the engine's primitives with its unknown sizes as
symbols (`tracing`, `unknowns`), the primitives become a small neutral language (`rules`, `neutral`), and each format
is a table for that language (`pir`, `legacy`, `onnx`). Only a few operators stay themselves (`operators`),
and so do those that are no arithmetic, such as decompositions (`verbatim`).
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yuloh.core.tensor import Tensor
from yuloh.export.operators import RestingDropout
from yuloh.export.tracing import ProgramTracer
from yuloh.formats import pdiparams
from yuloh.formats.files import all_or_none, replacing
from yuloh.program.ir import Block, Program
from yuloh.program.pruning import for_inference
from yuloh.program.state import held
from yuloh.program.variable import Variable

_WRITERS = {".json": ("pir", "PirWriter"), ".pdmodel": ("legacy", "LegacyWriter"), ".onnx": ("onnx", "OnnxWriter")}
FORMATS = tuple(_WRITERS)


@dataclass
class Exported:
    format: str
    program: bytes
    arrays: dict[str, np.ndarray]  # the stored tensors that it uses

    @property
    def parameters(self) -> bytes:
        pdiparams.write(stream := io.BytesIO(), self.arrays)
        return stream.getvalue()

    def save(self, prefix: str | os.PathLike[str]) -> None:
        """Write the files. None replaces an older one until all are complete."""
        prefix = os.fspath(prefix)
        with all_or_none():
            with replacing(prefix + self.format) as stream:
                stream.write(self.program)
            if self.format != ".onnx" and self.arrays:  # Paddle refuses an empty parameter file
                with replacing(f"{prefix}.pdiparams") as stream:
                    pdiparams.write(stream, self.arrays)
        if self.format != ".onnx" and not self.arrays:
            Path(f"{prefix}.pdiparams").unlink(missing_ok=True)


def checked_prefix(path: str | os.PathLike[str]) -> str:
    if not os.path.basename(prefix := os.fspath(path)):
        raise ValueError(f"(InvalidArgument) the path {prefix!r} must end in a prefix for the model's files")
    return prefix


def split_format(path: str | os.PathLike[str], default: str = ".json") -> tuple[str, str]:
    """The prefix of a model's files, and the format that the path's extension asks for."""
    path = checked_prefix(path)
    return os.path.splitext(path) if Path(path).suffix in FORMATS else (path, default)


def _for_inference(program: Program, fed: set[str]) -> Block:
    program = program.copy()
    for op in (op for block in program.blocks for op in block.ops):
        RestingDropout.replace(op)
    block = for_inference(program).global_block()
    block.ops = [op for op in block.ops if not fed.intersection(op.output_arg_names).difference(op.reads)]
    return block


def export(
    program: Program,
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    format: str = ".json",
    find: Callable[[Variable], Tensor | None] = held,
    names: Sequence[str] = (),
    **options: Any,
) -> Exported:
    """The part of a program that computes `outputs` from `inputs`, in its inference form.

    `find` gives the elements of a stored variable, and `names` are those of the outputs in the file.
    """
    module, name = _WRITERS[format]
    writer_class = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    block = _for_inference(program, {var.name for var in inputs})
    tracer = ProgramTracer(writer_class.table, find)
    given, results = tracer.program(block, inputs, outputs)
    writer = writer_class(tracer, **options)
    names = names or [f"fetch_name_{index}" for index in range(len(outputs))]
    data = writer.serialize({var.name: value for var, value in zip(inputs, given)}, dict(zip(names, results)))
    return Exported(format, data, {name: stored.array for name, stored in writer.stored.items()})
