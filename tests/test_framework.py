import collections
import hashlib
import io
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import paddle
from paddle.framework import core
from paddle.utils import download, unique_name


def test_seed_and_saved_state_repeat_random_numbers():
    paddle.seed(3)
    first, stream = paddle.rand([4]).tolist(), io.BytesIO()
    paddle.save(paddle.get_rng_state(), stream)
    second = paddle.rand([4]).tolist()
    paddle.set_rng_state(paddle.load(io.BytesIO(stream.getvalue())))
    assert paddle.rand([4]).tolist() == second != first
    core.default_cpu_generator().manual_seed(3)
    assert paddle.rand([4]).tolist() == first


def test_default_dtype_reaches_operators_that_ran_before():
    assert paddle.ones([1]).dtype == paddle.float32
    paddle.set_default_dtype(paddle.float64)
    try:
        assert paddle.get_default_dtype() == "float64"
        assert paddle.ones([1]).dtype == paddle.tensor(1.0).dtype == core.VarDesc.VarType.FP64
    finally:
        paddle.set_default_dtype("float32")
    with pytest.raises(TypeError, match="int32"):
        paddle.set_default_dtype("int32")


def test_limits():
    assert repr(paddle.iinfo(paddle.int8)) == "paddle.iinfo(min=-128, max=127, bits=8, dtype=int8)"
    assert repr(paddle.finfo("bfloat16")) == (
        "paddle.finfo(min=-3.38953e+38, max=3.38953e+38, eps=0.0078125, resolution=0.01, "
        "smallest_normal=1.17549e-38, tiny=1.17549e-38, bits=16, dtype=bfloat16)"
    )
    assert paddle.finfo("complex128").eps == np.finfo(float).eps
    for limits, dtype in [(paddle.iinfo, "float32"), (paddle.finfo, "int32")]:
        with pytest.raises(ValueError, match=dtype):
            limits(dtype)


def test_the_cpu_is_the_only_device():
    assert paddle.set_device("cpu") == paddle.CPUPlace() and paddle.get_device() == "cpu"
    assert core.get_cuda_device_count() == 0 and isinstance(paddle.ones([1]).place, core.Place)
    for call in (lambda: paddle.set_device("gpu"), paddle.CUDAPlace, paddle.device.cuda.max_memory_allocated):
        with pytest.raises(ValueError, match=r"'gpu:0' is not available: (CuPy cannot be imported|CUDA finds no GPU)"):
            call()


def test_flags_are_remembered_or_refused():
    paddle.set_flags({"FLAGS_cudnn_deterministic": True, "FLAGS_check_nan_inf": False})
    assert paddle.get_flags("FLAGS_cudnn_deterministic") == {"FLAGS_cudnn_deterministic": True}
    with pytest.raises(NotImplementedError, match="FLAGS_use_stride_kernel"):
        paddle.set_flags({"FLAGS_use_stride_kernel": False})
    with pytest.raises(ValueError, match="FLAGS_absent"):
        paddle.set_flags({"FLAGS_absent": 1})


def test_structures():
    Pair = collections.namedtuple("Pair", "left right")
    nest = collections.OrderedDict(b=1, a=[2, Pair(3, "x")])
    assert paddle.utils.flatten(nest) == [2, 3, "x", 1]
    doubled = paddle.utils.map_structure(lambda a, b: a + b, nest, nest)
    assert list(doubled.items()) == [("b", 2), ("a", [4, (6, "xx")])] and doubled["a"][1].right == "xx"
    assert paddle.utils.pack_sequence_as(doubled, [2, 3, "x", 1]) == nest
    with pytest.raises(ValueError, match="differ"):
        paddle.utils.map_structure(max, [1, 2], [1, [2]])
    with pytest.raises(ValueError, match="4 leaves"):
        paddle.utils.pack_sequence_as(nest, [1])


def test_unique_names():
    with unique_name.guard():
        assert unique_name.generate("fc") == "fc_0"
        with unique_name.guard("A"):
            assert unique_name.generate("fc") == "Afc_0"
        assert unique_name.generate("fc") == "fc_1"


def test_dlpack_shares_memory():
    x = paddle.zeros([2])
    paddle.utils.dlpack.from_dlpack(paddle.utils.dlpack.to_dlpack(x)).add_(paddle.ones([2]))
    assert x.tolist() == [1, 1]


def test_try_import():
    assert paddle.utils.try_import("io") is io
    with pytest.raises(ImportError, match="pip install absent_module"):
        paddle.utils.try_import("absent_module.part")


def test_deprecated():
    def old():
        return 1

    with pytest.warns(DeprecationWarning, match=r"since 2\.0\. Use new"):
        assert paddle.utils.deprecated("new", "2.0", level=1)(old)() == 1
    with pytest.raises(RuntimeError, match="deprecated"):
        paddle.utils.deprecated(level=2)(old)()


def test_versions(capsys):
    paddle.utils.require_version("2.6", paddle.version.full_version)
    with pytest.raises(RuntimeError, match=r"3\.10 or later"):
        paddle.utils.require_version("3.10")
    paddle.version.show()
    paddle.utils.run_check()
    assert capsys.readouterr().out.count("3.3.1") == 2


def test_downloads_are_checked_and_kept(served, tmp_path):
    folder, address = served
    (folder / "weights").write_bytes(b"123")
    with pytest.raises(OSError, match="MD5"):
        download.get_path_from_url(f"{address}/weights", tmp_path / "cache", "0" * 32)
    assert not list((tmp_path / "cache").iterdir())
    for _ in range(2):
        path = download.get_path_from_url(f"{address}/weights", tmp_path / "cache", hashlib.md5(b"123").hexdigest())
        assert Path(path).read_bytes() == b"123"
        (folder / "weights").unlink(missing_ok=True)


def test_archives_are_unpacked_only_into_their_folder(served, tmp_path):
    folder, address = served
    for name, member in [("good.tar", "model/weights"), ("bad.tar", "../escaped")]:
        with tarfile.open(folder / name, "w") as archive:
            archive.addfile(tarfile.TarInfo(member))
    assert Path(download.get_path_from_url(f"{address}/good.tar", tmp_path / "cache"), "weights").is_file()
    with pytest.raises(tarfile.FilterError):
        download.get_path_from_url(f"{address}/bad.tar", tmp_path / "cache")
    assert not (tmp_path / "escaped").exists()


def test_the_hub_fetches_a_repository_once(served, tmp_path, monkeypatch):
    folder, address = served
    monkeypatch.setattr(paddle.hub, "HUB_DIR", tmp_path / "hub")
    monkeypatch.setattr(paddle.hub, "_HOSTS", {"github": (address + "/{owner}-{name}-{branch}.zip", "main")})
    with zipfile.ZipFile(folder / "me-zoo-main.zip", "w") as archive:
        archive.writestr("zoo/hubconf.py", "SIZE = 2\ndef net(n):\n 'A net.'\n return n * SIZE\ndef _inner(): pass")
    assert paddle.hub.list("me/zoo") == ["net"]
    (folder / "me-zoo-main.zip").unlink()
    with pytest.raises(OSError, match="404"):
        paddle.hub.list("me/zoo", force_reload=True)
    assert paddle.hub.help("me/zoo", "net") == "A net." and paddle.hub.load("me/zoo:main", "net", n=3) == 6
    with pytest.raises(RuntimeError, match="no model 'other'"):
        paddle.hub.load("me/zoo", "other")
    with pytest.raises(ValueError, match="owner/name"):
        paddle.hub.list("me/zoo:a/../b")
    (folder / "hubconf.py").write_text("dependencies = ['numpy', 'not_installed']")
    with pytest.raises(RuntimeError, match="needs not_installed"):
        paddle.hub.list(folder, "local")


def test_weights_from_an_address_are_checked(served, tmp_path):
    folder, address = served
    paddle.save({"w": paddle.ones([2])}, str(folder / "w.pdparams"))
    digest = hashlib.sha256((folder / "w.pdparams").read_bytes()).hexdigest()
    load = partial(paddle.hub.load_state_dict_from_url, f"{address}/w.pdparams", tmp_path / "cache", True)
    with pytest.raises(RuntimeError, match=digest):
        load("w-00000000.pdparams")
    assert not list((tmp_path / "cache").iterdir())
    assert load(f"w-{digest[:8]}.pdparams")["w"].tolist() == [1, 1]


def test_streams_events_and_the_devices_generator():
    device = paddle.device
    usual, stream, state = device.current_stream(), device.Stream(), device.get_rng_state()
    with device.device_guard("cpu"), device.stream_guard(stream):
        start, drawn = device.current_stream().record_event(), paddle.rand([3])
        assert device.current_stream() is stream and device.get_device(drawn) == -1
    assert device.current_stream() is usual
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(device.Event())
    device.set_rng_state(state)
    assert paddle.rand([3]).tolist() == drawn.tolist()
