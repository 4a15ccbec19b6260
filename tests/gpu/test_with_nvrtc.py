"""NVRTC compiles every kernel that the tests before have generated. This file comes last in its folder."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import paddle
from simulated_gpu import IS_REAL, kernels
from yuloh.engine.cuda import nvrtc

pytestmark = pytest.mark.skipif(IS_REAL or sys.platform == "darwin", reason="for machines with NVRTC but no GPU")
compile_all = nvrtc.compile_all  # before the stand-in replaces it


@pytest.fixture(scope="module")
def texts(gpu):
    paddle.nn.functional.softmax(paddle.ones([4, 5], "float16"))
    return list(kernels.texts)


def test_every_kernel_compiles(texts):
    """In batches, since much of the time goes to starting."""
    named = [text.replace(" fused(", f" fused{number}(") for number, text in enumerate(texts)]
    batches = ["".join(named[start : start + 100]) for start in range(0, len(named), 100)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for code in threads.map(lambda batch: nvrtc.compile(batch, 90), batches):
            assert code.startswith(b"\x7fELF")


@pytest.mark.parametrize("capability", [75, 120])
def test_code_is_cached_for_each_kind_of_gpu(texts, capability, tmp_path, monkeypatch):
    monkeypatch.setenv("YULOH_CACHE_DIR", str(tmp_path))
    (code,) = compile_all(texts[-1:], capability)
    assert code != compile_all(texts[-1:], 90)[0] and b"fused" in code
    monkeypatch.setattr(nvrtc, "compile", None)
    assert compile_all(texts[-1:], capability) == [code]


def test_a_failure_shows_the_compilers_log():
    with pytest.raises(RuntimeError, match=r"(?s)NVRTC_ERROR_COMPILATION.*nonsense"):
        nvrtc.compile("nonsense", 90)
