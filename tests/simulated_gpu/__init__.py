"""A strict stand-in for the part of CuPy and cuBLAS that the CUDA back end uses, for machines without a GPU.

Work is queued, and runs only when something waits for it. Kernels are the generated text itself, built by the host's
C++ compiler. It cannot show races between threads or streams, speed, or faults in NVIDIA's libraries.
`tests/gpu/test_stand_in.py` checks its names and signatures against CuPy's, where that is installed.
"""

import contextlib
import os
import sys
from types import ModuleType
from unittest import mock

from simulated_gpu import arrays, blas, kernels, nccl, runtime
from yuloh.engine import cuda
from yuloh.engine.cuda import nvrtc

IS_REAL = os.environ.get("YULOH_TEST_GPU") == "1"


def _from(module, names):
    return {name: getattr(module, name) for name in names.split()}


MODULES = {
    "cupy": _from(arrays, "ndarray from_dlpack") | _from(runtime, "get_default_memory_pool") | arrays.library("cupy"),
    **{path: arrays.library(path) for path in ("cupy.linalg", "cupy.fft")},
    "cupy.cuda": _from(kernels, "Module")
    | _from(runtime, "Device Stream Event get_current_stream get_elapsed_time UnownedMemory MemoryPointer")
    | _from(runtime, "get_device_id alloc_pinned_memory PinnedMemoryPointer"),
    "cupy.cuda.runtime": _from(runtime, "CUDARuntimeError getDeviceCount getDeviceProperties memGetInfo")
    | _from(runtime, "memcpyAsync memcpyDefault"),
    "cupy.cuda.nccl": {name: getattr(nccl, name) for name in nccl.__all__},
    "cupyx": _from(arrays, "errstate"),
    "cupyx.scipy": {},
    "cupyx.scipy.special": arrays.library("cupyx.scipy.special"),
    "nvmath": {},
    "nvmath.bindings": {},
    "nvmath.bindings.cublas": _from(blas, "create set_math_mode set_stream set_workspace gemm_strided_batched_ex"),
}

_gpus = {}  # kept from one block to the next, with their kernels
_modules = {name: ModuleType(name) for name in MODULES}
for _name, _module in _modules.items():
    vars(_module).update(MODULES[_name])
    if "." in _name:
        setattr(_modules[_name.rpartition(".")[0]], _name.rpartition(".")[2], _module)


@contextlib.contextmanager
def installed():
    """Two GPUs exist inside the block. The text of a kernel stands in for its machine code."""
    before = {name: sys.modules.pop(name) for name in MODULES if name in sys.modules}
    sys.modules.update(_modules)
    cuda._gpus.update(_gpus)
    cuda._survey.cache_clear()
    try:
        with mock.patch.object(nvrtc, "compile_all", lambda texts, capability: [text.encode() for text in texts]):
            yield
    finally:
        for name in MODULES:
            del sys.modules[name]
        sys.modules.update(before)
        _gpus.update(cuda._gpus)
        cuda._gpus.clear()
        cuda._survey.cache_clear()
        cuda.pinned.cache_clear()


def unless_real():
    return contextlib.nullcontext() if IS_REAL else installed()
