"""Exporting layers to ONNX."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from yuloh.export import checked_prefix
from yuloh.export.onnx import OPSETS
from yuloh.formats.onnx import library
from yuloh.jit.saving import exported

__all__ = ["export"]


def export(
    layer: Any,
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    opset_version: int = 9,
    **configs: Any,
) -> None:
    """Write a layer or a function to `path` + ".onnx", as `jit.save` would write it to Paddle's files.

    `opset_version` is the least that is wanted: the file has at least opset 18.
    """
    if opset_version >= OPSETS.stop:
        raise ValueError(f"(InvalidArgument) opset_version can be at most {OPSETS[-1]}, got {opset_version}")
    checks = configs.pop("enable_onnx_checker", False)
    if unknown := sorted(configs.keys() - {"output_spec", "input_names_after_prune"}):
        raise ValueError(f"(InvalidArgument) onnx.export does not support the settings {unknown}")
    prefix, checker = checked_prefix(path).removesuffix(".onnx"), library().checker
    file = exported(layer, input_spec, ".onnx", opset=max(opset_version, OPSETS.start), **configs)
    if checks:
        checker.check_model(file.program, full_check=True)
    file.save(prefix)
