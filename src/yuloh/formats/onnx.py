"""The optional `onnx` package, which knows the syntax of ONNX files."""

from __future__ import annotations

from typing import Any


def library() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise ImportError("ONNX files need the onnx package: pip install 'yuloh[onnx]'") from error
    return onnx
