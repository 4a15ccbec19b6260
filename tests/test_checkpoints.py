import argparse
import collections
import datetime
import gc
import io
import os
import pickle
import pickletools
import runpy
import signal
import subprocess
import sys
import tracemalloc
import types
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from yuloh.formats import checkpoint

FIXTURES = Path(__file__).with_name("fixtures")
WEIGHT = [[0, 1, 2], [3, 4, 5]]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64", "complex64"]


def saved(item, *args, **configs):
    stream = io.BytesIO()
    paddle.save(item, stream, *args, **configs)
    return stream.getvalue()


def loaded(data, **configs):
    return paddle.load(io.BytesIO(data), **configs)


class Reduces:
    """Pickles as the given call."""

    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def array_with(*state):
    return Reduces(*np.empty(0).__reduce__()[:2], (1, *state))


@pytest.fixture(params=["paddle-3.3.1", "yuloh"])
def folder(request):
    return FIXTURES / request.param


class TestFixtures:
    @pytest.mark.parametrize("protocol", [2, 3, 4])
    def test_state_dict(self, folder, protocol):
        state = paddle.load(folder / f"linear-{protocol}.pdparams")
        found = {key: (tensor.name, tensor.tolist()) for key, tensor in state.items()}
        assert found == {"weight": ("linear_0.w_0", WEIGHT), "bias": ("linear_0.b_0", [0, 0, 0])}

    def test_tensors(self, folder):
        assert paddle.load(folder / "lone.pdtensor").tolist() == WEIGHT
        assert paddle.load(folder / "binary.pdtensor").tolist() == WEIGHT
        half = paddle.load(folder / "bfloat16.pdparams")["half"]
        assert half.dtype == paddle.bfloat16 and half.tolist() == WEIGHT

    def test_nested(self, folder):
        state = paddle.load(folder / "nested.pdstate")
        assert state["model"]["weight"].tolist() == WEIGHT and state["pair"][0].shape == []
        assert (state["epoch"], state["best"], type(state["counts"])) == (3, 0.5, np.ndarray)

    def test_optimizer(self, folder):
        state = paddle.load(folder / "adam.pdopt")
        assert_allclose(state["linear_0.w_0_moment1_0"].numpy(), np.full((2, 3), 0.1), 1e-6)
        assert state["LR_Scheduler"] == {"last_epoch": 0, "last_lr": 0.5}

    def test_dense_tensor(self):
        assert paddle.load(FIXTURES / "paddle-3.3.1/dense.pdtensor")[0].tolist() == [0, 1, 2]

    def test_what_we_write_has_the_structure_of_what_paddle_writes(self, tmp_path):
        def outline(item):
            if isinstance(item, dict):
                return type(item), {key: outline(entry) for key, entry in item.items()}
            if isinstance(item, tuple):
                return tuple(map(outline, item))
            if isinstance(item, np.ndarray):
                return item.dtype, item.astype(float).round(5).tolist()
            return "temporary" if isinstance(item, str) and not item.startswith("linear") else item

        runpy.run_path(FIXTURES / "write_checkpoints.py")["write"](tmp_path)
        written = list(tmp_path.iterdir())
        assert len(written) == 8
        for path in written:
            read = bytes if path.stem == "binary" else lambda data: outline(pickle.loads(data))
            assert read(path.read_bytes()) == read((FIXTURES / "paddle-3.3.1" / path.name).read_bytes()), path.name


class TestRoundTrips:
    @pytest.mark.parametrize("configs", [{"protocol": 2}, {}, {"use_binary_format": True}])
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_dtypes_and_shapes(self, dtype, configs):
        for values in (1, np.zeros((0, 3)), np.arange(1200).reshape(300, 4) % 100):
            tensor = paddle.to_tensor(values, dtype)
            back = loaded(saved(tensor, **configs))
            assert (back.dtype, back.shape, back.tolist()) == (tensor.dtype, tensor.shape, tensor.tolist())
            assert back._data.flags.writeable and back._data.flags.aligned

    def test_any_layout_is_written_in_c_order(self):
        tensor = paddle.to_tensor(WEIGHT).transpose([1, 0])
        assert pickle.loads(saved({"w": tensor}))["w"].flags.c_contiguous
        assert loaded(saved(tensor, use_binary_format=True)).tolist() == [[0, 3], [1, 4], [2, 5]]

    def test_big_arrays_are_split_under_old_protocols(self, monkeypatch):
        monkeypatch.setattr(checkpoint, "MAX_PIECE_BYTES", 16)
        data = saved({"w": paddle.to_tensor(WEIGHT, "float32")}, 2)
        raw = pickle.loads(data)
        assert raw["UnpackBigParamInfor@@"] == {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
        assert {key: tensor.tolist() for key, tensor in loaded(data).items()} == {"w": WEIGHT}
        for damage, message in [({"w@@.1": np.ones(9)}, "size 13"), ({"w@@.1": None}, "inconsistent")]:
            with pytest.raises(ValueError, match=message):
                loaded(pickle.dumps(raw | damage))

    def test_tied_weights_load_apart(self):
        tensor = paddle.zeros([500])
        state = loaded(saved({"a": tensor, "b": tensor}))
        state["a"].add_(paddle.ones([500]))
        assert not state["b"].numpy().any()

    def test_settings(self):
        data = saved({"w": paddle.to_tensor(WEIGHT)})
        assert type(loaded(data, return_numpy=True)["w"]) is np.ndarray
        assert "StructuredToParameterName@@" in loaded(data, keep_name_table=True)

    def test_one_stream_holds_several_objects(self):
        stream = io.BytesIO(saved(1) + saved(paddle.ones([1]), use_binary_format=True) + saved([2]))
        assert [paddle.load(stream), paddle.load(stream).tolist(), paddle.load(stream)] == [1, [1], [2]]

    @pytest.mark.parametrize("protocol", range(6))
    def test_plain_pickles(self, protocol):
        plain = [{1, 2}, 1j, b"", b"\xff", bytearray(b"a"), slice(3), collections.OrderedDict(a=np.int8(1))]
        numeric = [np.asfortranarray(WEIGHT), np.array(WEIGHT, ">f4"), np.arange(8).reshape(2, 2, 2).swapaxes(0, 1)]
        others = [np.array(["ab", "c"]), np.array([None, "a"])]
        back = loaded(pickle.dumps([plain, numeric, others], protocol))
        assert back[0] == plain and all(isinstance(item, paddle.Tensor) for item in back[1])
        assert [item.tolist() for item in back[1] + back[2]] == [item.tolist() for item in numeric + others]

    def test_shapes_and_cycles(self):
        loop = [paddle.ones([2]), paddle.ones([2, 3]).shape]
        loop.append(loop)
        back = loaded(saved(loop))
        assert back[0].tolist() == [1, 1] and back[1] == [2, 3] and back[2] is back


class TestSaving:
    def test_a_failure_leaves_the_earlier_file(self, tmp_path):
        path = tmp_path / "new" / "model"
        paddle.save(1, path)
        with pytest.raises(ValueError, match=r"Linear; save its state_dict"):
            paddle.save([paddle.ones([100_000]), paddle.nn.Linear(1, 1)], path)
        assert paddle.load(path) == 1 and list(path.parent.iterdir()) == [path]

    def test_being_killed_leaves_the_earlier_file(self, tmp_path):
        paddle.save(1, path := tmp_path / "model")
        script = (
            "import os, sys, paddle\n"
            "class Fatal:\n"
            "    def __reduce__(self): os.kill(os.getpid(), 9)\n"
            "paddle.save([paddle.ones([100_000]), Fatal()], sys.argv[1])"
        )
        assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
        assert paddle.load(path) == 1

    def test_links_and_permissions_survive(self, tmp_path):
        paddle.save(1, real := tmp_path / "real")
        real.chmod(0o600)
        (link := tmp_path / "link").symlink_to(real)
        paddle.save(2, link)
        assert link.is_symlink() and paddle.load(real) == 2 and real.stat().st_mode & 0o777 == 0o600

    def test_warns_of_what_will_not_load(self):
        with pytest.warns(UserWarning, match="ChainMap"):
            saved(collections.ChainMap())

    def test_bad_arguments(self, tmp_path):
        for call, error, message in [
            (lambda: saved(1, 5), ValueError, "protocol"),
            (lambda: saved(1, compress=True), ValueError, "compress"),
            (lambda: saved({}, use_binary_format=True), NotImplementedError, "dict"),
            (lambda: saved(paddle.to_tensor([1], paddle.uint16)), TypeError, "bfloat16"),
            (lambda: paddle.save(1, f"{tmp_path}/"), ValueError, "no file name"),
            (lambda: paddle.load(tmp_path / "absent"), ValueError, "absent"),
            (lambda: paddle.load(3), ValueError, "path or a binary stream"),
        ]:
            with pytest.raises(error, match=message):
                call()


class TestBadFiles:
    def test_named_code_is_not_run(self, tmp_path):
        mark = str(tmp_path / "mark")
        for reduction in [(os.mkdir, (mark,)), (eval, (f"open({mark!r}, 'w')", {})), (np.save, (mark, 1))]:
            for item in (Reduces(*reduction), np.array([Reduces(*reduction)])):
                with pytest.raises(ValueError, match=r"refers to|evaluated"):
                    loaded(pickle.dumps(item))
        assert not list(tmp_path.iterdir())

    def test_a_dtype_keeps_its_true_size_and_flags(self):
        dtype = Reduces(np.dtype, ("i8", False, True), (3, "<", None, None, None, 1000, 1, 63))
        assert_array_equal(loaded(pickle.dumps(array_with((1,), dtype, False, bytes(8)))).numpy(), [0])

    @pytest.mark.parametrize(
        "data",
        [
            pickle.dumps(array_with((2**32,), np.dtype("f4"), False, bytes(4))),
            pickle.dumps(array_with((2**32,), np.dtype(object), False, [None])),
            pickle.dumps(Reduces(np.ndarray, ((2**32,),))),
            pickle.dumps(Reduces(bytearray, (2**32,))),
            pickle.dumps(np.zeros(1, "i4,O")),
            *(b"\x80\x05" + code + (2**33).to_bytes(8, "little") for code in (pickle.BINBYTES8, pickle.BYTEARRAY8)),
            b"\x80\x04N" + pickle.LONG_BINPUT + b"\xff\xff\xff\x0f",
            bytes(16) + b"\x08\0\0\0\x08\x05\x10\xff\xff\xff\xff\x0f",
            b"<html>Not found</html>\n",
        ],
        ids=lambda data: str(len(data)),
    )
    def test_false_sizes_allocate_nothing(self, data, tmp_path):
        (path := tmp_path / "bad.pdparams").write_bytes(data)
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match=r"cannot read .*bad\.pdparams"):
                paddle.load(path)
            assert tracemalloc.get_traced_memory()[1] < 2**20
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize("name", ["linear-2.pdparams", "nested.pdstate", "binary.pdtensor"])
    def test_every_truncation_is_reported(self, name):
        data = (FIXTURES / "paddle-3.3.1" / name).read_bytes()
        for length in range(len(data)):
            with pytest.raises(ValueError, match=r"truncated|0x00"):
                loaded(data[:length])


def test_a_state_dict_is_saved_as_plain_protocol_4_without_a_copy_of_its_tensors(tmp_path):
    state = {f"w{index}": paddle.rand([500, 500]) for index in range(4)} | {"small": paddle.ones([2])}
    state["tied"] = state["w0"]
    tracemalloc.start()
    paddle.save(state, path := tmp_path / "state.pdparams")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000 and path.stat().st_size < 4_100_000
    instructions = list(pickletools.genops(path.read_bytes()))
    assert instructions[0][1] == 4 == max(opcode.proto for opcode, _, _ in instructions)
    assert "_frombuffer" not in [argument for _, argument, _ in instructions if isinstance(argument, str)]
    stored = pickle.loads(path.read_bytes())
    for key, tensor in state.items():
        assert_array_equal(stored[key], tensor.numpy(), strict=True)


def test_a_loaded_state_dict_is_freed_without_the_collector(tmp_path):
    paddle.save({"w": paddle.ones([300, 300])}, path := tmp_path / "state.pdparams")
    gc.disable()
    try:
        array = weakref.ref(paddle.load(path)["w"]._data)
        assert array() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("protocol", [2, 4])
def test_what_scripts_keep_beside_their_weights(protocol, tmp_path):
    extras = {
        "options": argparse.Namespace(rate=0.1, output=Path("runs/a"), inner=types.SimpleNamespace(depth=3)),
        "history": collections.defaultdict(list, loss=[2.0, 1.5]),
        "counts": [collections.defaultdict(int, a=2), collections.Counter("abb")],
        "recent": collections.deque([1, 2], maxlen=5),
        "started": datetime.datetime(2026, 3, 4, 5, 6, tzinfo=datetime.UTC),
    }
    with warnings.catch_warnings(action="error"):
        paddle.save({"weight": paddle.ones([2]), **extras}, str(tmp_path / "run.pdparams"), protocol=protocol)
    loaded = paddle.load(str(tmp_path / "run.pdparams"))
    assert loaded.pop("weight").tolist() == [1, 1]
    assert loaded == extras
    assert (loaded["history"]["new"], loaded["counts"][0]["new"], loaded["recent"].maxlen) == ([], 0, 5)
