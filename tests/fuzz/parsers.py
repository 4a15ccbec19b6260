"""Each parser of ours, with valid files to start from."""

import contextlib
import gzip
import io
import re
import struct
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import paddle
from fuzz import mutations
from yuloh.core.errors import USER_ERRORS
from yuloh.core.mode import using_mode
from yuloh.core.tensor import wrap
from yuloh.formats import multislot, pdiparams, pdmodel
from yuloh.formats.multislot import Slot
from yuloh.formats.reading import load_model
from yuloh.program.execution import Frame, compiled
from yuloh.vision.datasets.idx import read_idx

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Parser(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: list[bytes]
    mutate: Callable = mutations.in_bytes

    def accepts(self, data):
        """Any other exception than these is a fault, MemoryError included."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self.parse(data)
        except (ValueError, NotImplementedError):
            return False
        return True


def stored(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(pattern))
    return [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths]


@contextlib.contextmanager
def as_file(data, suffix=""):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"fuzzed{suffix}")).write_bytes(data)
        yield path


def run(model):
    """On ones, unless it has a loop, which may rightly never end. A program may also ask for too much memory."""
    if any(op.type == "while" for block in model.program.blocks for op in block.ops):
        return
    block, values = model.program.global_block(), dict(model.parameters)
    for name, var in block.vars.items():
        shape = [4 if size < 0 else size for size in var.sizes]
        if (var.persistable or var.is_data) and name not in values:
            if not 0 <= np.prod([max(size, 1) for size in shape], dtype=float) <= 10**5:
                return
            values[name] = wrap(np.ones(shape, var._dtype))
    try:
        with using_mode(grad=False):
            compiled(block, model.fetches).run(Frame(values))
    except MemoryError:
        pass
    except (*USER_ERRORS, RuntimeError) as error:
        assert re.match(r"\(\w+\) ", str(error)), "it has Paddle's category"


def program(data):
    run(load_model(data))


def onnx_model(data):
    with as_file(data, ".onnx") as path:
        run(load_model(path))


def parameters(data):
    pdiparams.read(io.BytesIO(data), list("abcdefgh"))


SLOTS = [Slot("id", multislot.TEXT), Slot("ids", np.dtype("int64")), Slot("dense", np.dtype("float32"), 2)]


def slots(data):
    """The tokenizer is generated code, so what it accepts is also compared with Python's reading."""
    parts = list(multislot.read(io.BytesIO(data), SLOTS, "fuzzed"))
    lines = filter(None, map(bytes.split, data.removeprefix(b"\xef\xbb\xbf").splitlines()))
    samples = [part.between(index, index + 1).columns for part in parts for index in range(len(part))]
    for words, sample in zip(lines, samples, strict=True):
        ids = words[int(words[0]) + 2 : -3]
        assert sample["ids"].values.view("uint64").tolist() == [int(word) % 2**64 for word in ids]
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(sample["dense"].values, np.float32(list(map(float, words[-2:]))), 2e-7)


def idx(data):
    with as_file(data) as path:
        read_idx(path, 3)


SLOT_TEXT = b"1 first 3 7 18446744073709551615 -9223372036854775808 2 0.25 -1e-3\r\n\n1 b\t1 +0 2 inf .5\n"
IDX = struct.pack(">4B3I", 0, 0, 8, 3, 2, 3, 2) + bytes(range(12))

PARSERS = {
    "checkpoint": Parser(
        lambda data: paddle.load(io.BytesIO(data)),
        stored(*(f"*/*.{suffix}" for suffix in ("pdparams", "pdopt", "pdtensor", "pdstate", "safetensors"))),
    ),
    "parameters": Parser(parameters, stored("yuloh/network.pdiparams")),
    "pdmodel": Parser(
        program, stored("*/*.pdmodel", "paddle-2*/*.gz"), mutations.in_protobuf(pdmodel._message_class())
    ),
    "json": Parser(program, stored("*/*.json", "paddle-3*/*.gz"), mutations.in_json),
    "onnx": Parser(onnx_model, stored("*/*.onnx"), mutations.in_protobuf(onnx.ModelProto)),
    "slots": Parser(slots, [SLOT_TEXT]),
    "idx": Parser(idx, [IDX, gzip.compress(IDX, mtime=0)]),
}
