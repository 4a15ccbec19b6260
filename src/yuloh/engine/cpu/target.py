"""The instruction sets that kernels are generated for, as data."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from yuloh.engine.dtypes import DType


class Target(NamedTuple):
    name: str
    needs: frozenset[str]  # CPU features, by LLVM's names
    baseline: str  # the oldest CPU that has them
    vector_bytes: int
    tiles: tuple[tuple[int, int], ...]  # the (rows, vectors) of a product that fit in registers, best first
    pause: str  # the call that a spinning thread makes
    converts_halves: bool = True  # it has instructions for float16
    cpu: str = ""  # with `features`, what to generate code for
    features: str = ""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)


_PAUSE = "llvm.x86.sse2.pause"
_AVX2 = frozenset({"avx2", "fma", "f16c"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_TILES_FOR_32_REGISTERS = ((6, 4), (8, 3), (8, 2), (8, 1))

TARGETS = (
    Target("avx512", _AVX512, "x86-64-v4", 64, _TILES_FOR_32_REGISTERS, _PAUSE),
    Target("avx2", _AVX2, "x86-64-v3", 32, ((6, 2), (4, 3), (8, 1)), _PAUSE),
    Target("sse2", frozenset({"sse2"}), "x86-64", 16, ((4, 2), (8, 1)), _PAUSE, converts_halves=False),
    Target("neon", frozenset(), "generic", 16, _TILES_FOR_32_REGISTERS, "llvm.donothing"),
)


@functools.cache
def current_target() -> Target:
    """The best one that this CPU has, or the one that `YULOH_CPU_TARGET` names."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    usable = {target.name: target for target in TARGETS if all(features.get(name) for name in target.needs)}
    if "sse2" in usable:
        del usable["neon"]
    if not (name := os.environ.get("YULOH_CPU_TARGET")):
        return next(iter(usable.values()))._replace(cpu=llvm.get_host_cpu_name(), features=features.flatten())
    if name not in usable:
        raise ValueError(f"YULOH_CPU_TARGET is {name!r}, but this CPU runs only {', '.join(usable)}")
    return usable[name]._replace(cpu=usable[name].baseline)
