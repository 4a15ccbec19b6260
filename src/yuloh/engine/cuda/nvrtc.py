"""From the text of a kernel to a GPU's machine code, by way of the cache on disk. It needs no GPU and no headers."""

from __future__ import annotations

import ctypes
import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from yuloh.engine.cache import cached_code
from yuloh.engine.cuda.arithmetic import PRELUDE

# A value that two kernels each compute must be the same in both, or comparing it with its maximum finds nothing.
_OPTIONS = "--std=c++17", "--fmad=false"


@functools.cache
def _library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"nvrtc{name}")(*arguments):
        raise RuntimeError(f"(External) nvrtc{name}: {_library().nvrtcGetErrorString(status).decode()}")


def _fetch(what: str, program: ctypes.c_void_p) -> bytes:
    _call(f"Get{what}Size", program, ctypes.byref(size := ctypes.c_size_t()))
    _call(f"Get{what}", program, buffer := ctypes.create_string_buffer(size.value))
    return buffer.raw


@functools.cache
def version() -> tuple[int, int]:
    _call("Version", ctypes.byref(major := ctypes.c_int()), ctypes.byref(minor := ctypes.c_int()))
    return major.value, minor.value


def compile(text: str, capability: int) -> bytes:
    """A cubin for GPUs of a compute capability, such as 90. Unlike PTX, it loads under a driver older than NVRTC."""
    options = [option.encode() for option in (f"--gpu-architecture=sm_{capability}", *_OPTIONS)]
    program = ctypes.c_void_p()
    _call("CreateProgram", ctypes.byref(program), (PRELUDE + text).encode(), b"fused.cu", 0, None, None)
    try:
        _call("CompileProgram", program, len(options), (ctypes.c_char_p * len(options))(*options))
        return _fetch("CUBIN", program)
    except RuntimeError as error:
        raise RuntimeError(f"{error}\n{_fetch('ProgramLog', program)[:-1].decode()}") from None
    finally:
        _call("DestroyProgram", ctypes.byref(program))


def _cached(text: str, capability: int) -> bytes:
    digest = hashlib.sha256(f"{version()} {capability} {_OPTIONS} {PRELUDE} {text}".encode()).hexdigest()
    return cached_code(f"cuda_{digest[:32]}", lambda: compile(text, capability))


def compile_all(texts: list[str], capability: int) -> list[bytes]:
    with ThreadPoolExecutor() as threads:
        return list(threads.map(_cached, texts, [capability] * len(texts)))
