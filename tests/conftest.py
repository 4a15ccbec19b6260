import contextlib
import http.server
import os
import threading
import urllib.request
from functools import partial

import pytest

from yuloh.core.operator import forget_plans
from yuloh.engine.cpu import CPU

if os.environ.get("YULOH_TEST_GPU") != "1":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tests expect no GPU, but for the stand-in


@contextlib.contextmanager
def _kernel_threshold(work):
    before, CPU.kernel_threshold = CPU.kernel_threshold, work
    forget_plans()
    try:
        yield
    finally:
        CPU.kernel_threshold = before
        forget_plans()


@pytest.fixture
def backend():
    """`with backend("numpy"):` or `with backend("kernels"):` runs every operator that way, whatever its size."""
    return lambda name: _kernel_threshold({"numpy": float("inf"), "kernels": 0}[name])


@pytest.fixture(autouse=True)
def _downloads_stay_local(monkeypatch):
    def urlopen(url, *args, real=urllib.request.urlopen, **kwargs):
        assert url.startswith("http://127.0.0.1:"), f"a test asked for {url}"
        return real(url, *args, **kwargs)

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)


@pytest.fixture
def data_home(tmp_path, monkeypatch):
    """An empty cache of data sets."""
    monkeypatch.setattr("yuloh.dataset.common.DATA_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address at which a server of this test offers it."""
    monkeypatch.setenv("no_proxy", "*")
    (folder := tmp_path / "served").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
