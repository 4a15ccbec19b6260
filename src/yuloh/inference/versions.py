"""The versions of the inference library and of TensorRT."""

from __future__ import annotations

from yuloh import version


def get_version() -> str:
    """The level of Paddle's API, in the lines that Paddle prints."""
    return f"version: {version.full_version}\ncommit: {version.commit}\nbranch: {version.commit}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, which is how Paddle says that there is no TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
