"""The cuBLAS calls, with the meanings and the limits that its documentation gives."""

import ctypes
import itertools

import ml_dtypes
import numpy as np

from simulated_gpu import runtime

TYPES = {0: "float32", 1: "float64", 2: "float16", 4: "complex64", 5: "complex128", 14: ml_dtypes.bfloat16}
_COMPUTE_TYPES = {0: 68, 1: 70, 2: 68, 4: 68, 5: 70, 14: 68}

_handles, _numbers = {}, itertools.count(1)


def create():
    _handles[handle := next(_numbers)] = {"device": runtime.thread.device, "stream": 0, "workspace": 0}
    return handle


def set_math_mode(handle, mode):
    assert handle in _handles and mode == 16


def set_stream(handle, stream_id):
    _handles[handle] |= {"stream": stream_id, "workspace": 0}


def set_workspace(handle, workspace, workspace_size_in_bytes):
    assert workspace % 256 == 0 and runtime.get_default_memory_pool().holder(workspace, workspace_size_in_bytes)
    _handles[handle]["workspace"] = workspace


def gemm_strided_batched_ex(
    handle, transa, transb, m, n, k, alpha, a, atype, lda, stride_a, b, btype, ldb, stride_b,
    beta, c, ctype, ldc, stride_c, batch_count, compute_type, algo,
):  # fmt: skip
    state, dtype = _handles[handle], np.dtype(TYPES[ctype])
    assert state["device"] == runtime.thread.device and state["workspace"]
    assert atype == btype == ctype and compute_type == _COMPUTE_TYPES[ctype] and algo == -1
    assert all(0 < size < 2**31 for size in (m, n, k, lda, ldb, ldc, batch_count))
    assert batch_count == 1 or stride_c >= ldc * n
    wide = np.dtype("float32") if dtype.itemsize == 2 else dtype
    scale, keep = (np.frombuffer(ctypes.string_at(address, wide.itemsize), wide)[0] for address in (alpha, beta))
    assert keep == 0

    def matrices(address, rows, columns, lead, stride, is_transposed=False):
        rows, columns = (columns, rows) if is_transposed else (rows, columns)
        assert lead >= rows and address % dtype.itemsize == 0 and is_transposed in (0, 1)
        strides = [step * dtype.itemsize for step in (stride, 1, lead)]
        found = runtime.window(address, (batch_count, rows, columns), dtype, strides)
        return found.swapaxes(1, 2) if is_transposed else found

    left, right = matrices(a, m, k, lda, stride_a, transa), matrices(b, k, n, ldb, stride_b, transb)
    result = matrices(c, m, n, ldc, stride_c)

    def run():
        with np.errstate(all="ignore"):
            result[...] = scale * (left.astype(wide) @ right.astype(wide))

    runtime.counts["products"] += 1
    runtime.streams[state["stream"]].give(run)
