"""The instruction sets that kernels are generated for, as data."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from yuloh.engine.dtypes import DType


class Target(NamedTuple):
    name: str
    architecture: str
    needs: frozenset[str]  # CPU features, by LLVM's names
    baseline: str  # the oldest CPU that has them
    vector_bytes: int
    tiles: tuple[tuple[int, int], ...]  # the (rows, vectors) of a product that fit in registers, best first
    pause: tuple[str, ...]  # the intrinsic, and its arguments, in which a spinning thread waits some 15 ns
    converts_halves: bool = True  # it has instructions for float16
    cpu: str = ""  # with `features`, what to generate code for
    features: str = ""

    @property
    def registers(self) -> int:
        return 32 if self.tiles is _TILES_FOR_32_REGISTERS else 16

    @property
    def adds_apart(self) -> bool:
        """Whether it adds beside its multiply-adds at no cost to them, with registers enough to gain by that."""
        return self.cpu == "znver5" and self.name == "avx512"

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)

    def short_lanes(self, dtype: DType, width: int, rows: int) -> int:
        """The lanes of a short vector that holds a whole row, for code of its own where rows are many. Otherwise 0."""
        lanes = min(4 if width <= 4 else 8, self.lanes(dtype))
        return lanes if width <= lanes and rows >= _MANY_ROWS else 0


_MANY_ROWS = 256
_PAUSE = ("llvm.x86.sse2.pause",)
_BARRIER = ("llvm.aarch64.isb", "i32 15")  # on most cores, the `yield` that is meant for this takes no time
_AVX2 = frozenset({"avx2", "fma", "f16c"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_TILES_FOR_32_REGISTERS = ((6, 4), (8, 3), (8, 2), (8, 1))

TARGETS = (
    Target("avx512", "x86_64", _AVX512, "x86-64-v4", 64, _TILES_FOR_32_REGISTERS, _PAUSE),
    Target("avx2", "x86_64", _AVX2, "x86-64-v3", 32, ((6, 2), (4, 3), (8, 1)), _PAUSE),
    Target("sse2", "x86_64", frozenset(), "x86-64", 16, ((4, 2), (8, 1)), _PAUSE, converts_halves=False),
    Target("neon", "aarch64", frozenset(), "generic", 16, _TILES_FOR_32_REGISTERS, _BARRIER),
)


@functools.cache
def current_target() -> Target:
    """The best one that this CPU has, or the one that `YULOH_CPU_TARGET` names."""
    import llvmlite.binding as llvm

    features, architecture = llvm.get_host_cpu_features(), llvm.get_triple_parts(llvm.get_process_triple()).Arch
    usable = {t.name: t for t in TARGETS if t.architecture == architecture and all(map(features.get, t.needs))}
    if not usable:
        raise NotImplementedError(f"kernels are generated for x86_64 and aarch64, but this CPU is {architecture}")
    if not (name := os.environ.get("YULOH_CPU_TARGET")):
        return next(iter(usable.values()))._replace(cpu=llvm.get_host_cpu_name(), features=features.flatten())
    if name not in usable:
        raise ValueError(f"YULOH_CPU_TARGET is {name!r}, but this CPU runs only {', '.join(usable)}")
    return usable[name]._replace(cpu=usable[name].baseline)
