"""A quick, seeded round of what `make fuzz` does at length, and the worst that it has found.

Each runs in a copy of this process with little memory to spare, so that a crash or a hang fails only its own test.
"""

import io
import os
import pickle
import random
import zlib

import numpy as np
import pytest
from fuzz import bounds, operators
from fuzz.parsers import PARSERS
from hypothesis import HealthCheck, given, note, seed, settings
from processes import forked

import paddle
import paddle.nn.functional as F

ROUNDS = {"checkpoint": 2000, "parameters": 1000, "pdmodel": 150, "json": 150, "onnx": 400, "slots": 1000, "idx": 500}
EXAMPLES, SEED = (int(os.environ.get(f"FUZZ_{name}", 0)) for name in ("EXAMPLES", "SEED"))


def survives(function):
    def bounded():
        bounds.limit_memory()
        function()

    assert forked(bounded, None) == 0


@pytest.mark.parametrize("name", PARSERS)
def test_a_changed_file_is_read_or_refused(name):
    def fuzz():
        parser, rng, accepted = PARSERS[name], random.Random(SEED), 0
        assert all(map(parser.accepts, parser.seeds))
        for data in rng.choices(parser.seeds, [1 / len(data) for data in parser.seeds], k=ROUNDS[name]):
            for _ in range(rng.randint(1, 2)):
                data = parser.mutate(data, rng)
            with bounds.deadline():
                accepted += parser.accepts(data)
        assert 0.03 < accepted / ROUNDS[name] < 0.8

    survives(fuzz)


def test_operators_refuse_stray_arguments_or_agree_with_numpy(backend):
    def fuzz():
        for record in (item for item in operators.RECORDS if EXAMPLES or zlib.crc32(item.name.encode()) % 9 == 0):

            @seed(SEED)
            @settings(max_examples=EXAMPLES or 8, deadline=None, database=None, suppress_health_check=list(HealthCheck))
            @given(operators.calls(record))
            def check(call):
                note(record.name)  # noqa: B023 - called at once
                with bounds.deadline():
                    operators.check(record, call, backend, by_value=EXAMPLES > 0)  # noqa: B023

            check()

    survives(fuzz)


IMAGE = paddle.ones([1, 2, 5, 6])
ABSURD = {
    "tensor_split": lambda: paddle.tensor_split(IMAGE, 2**31),
    "split": lambda: paddle.split(IMAGE[:0], 2**31),
    "local_response_norm": lambda: F.local_response_norm(IMAGE, 2**30),
    "unfold": lambda: F.unfold(IMAGE, [2, 2**30], paddings=[0, 2**30]),
    "max_pool2d": lambda: F.max_pool2d(IMAGE, 2**63 - 1, ceil_mode=True),
    "conv2d": lambda: F.conv2d(IMAGE, IMAGE, stride=2**62, padding=2**62),
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_counts_and_sizes_are_refused_at_once(name):
    def attempt():
        with bounds.deadline(), pytest.raises(ValueError, match=r"at most 1,048,576|less than 2\*\*31"):
            ABSURD[name]()

    survives(attempt)


class Call:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def nested_arrays(depth):
    inner = np.empty(1, object)
    for _ in range(depth):
        outer = np.empty(1, object)
        outer[0], inner = inner, outer
    return inner


DOUBLING = pickle.EMPTY_TUPLE + (pickle.DUP + pickle.TUPLE2) * 80  # a tuple that holds 2**80 others
DEEP = pickle.EMPTY_TUPLE + pickle.TUPLE1 * 500_000
BLOCK, NUMBERS = np.zeros(1 << 19, "float32"), list(range(20_000))
BOMBS = {
    "a key that is slow to hash": pickle.EMPTY_DICT + DOUBLING + pickle.NONE + pickle.SETITEM + pickle.STOP,
    "a member that is too deep to hash": pickle.MARK + DEEP + pickle.FROZENSET + pickle.STOP,
    "a member that is slow to hash": b"cbuiltins\nset\n" + DOUBLING + pickle.TUPLE1 * 2 + pickle.REDUCE + pickle.STOP,
    "an index that is slow to convert": pickle.dumps(np.zeros(1), 2)[:-1] + DOUBLING + b"K\0s.",
    "many empty rows": pickle.dumps(Call(list, (np.empty((2**40, 0)),))),
    "many copies of a list": pickle.dumps([Call(list, (NUMBERS,)) for _ in range(20_000)]),
    "many copies of a tensor": pickle.dumps([(str(name), BLOCK) for name in range(20_000)]),
    "a shape that is text": pickle.dumps({"UnpackBigParamInfor@@": {"w": {"slices": [], "OriginShape": ["w", 2**40]}}}),
    "arrays in arrays": pickle.dumps(nested_arrays(110)),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_pickle_cannot_ask_for_endless_work(name):
    def attempt():
        with bounds.deadline(), pytest.raises(ValueError, match=r"repeats its parts|nest more|for a dict|concatenate"):
            paddle.load(io.BytesIO(BOMBS[name]))

    survives(attempt)


def test_the_limits_leave_room_for_real_checkpoints():
    deep, tied = paddle.ones([1]), paddle.ones([1 << 18])
    for _ in range(200):
        deep = {"inner": deep}
    words = np.array(["word" * 500] * 50_000, object)
    for item in (deep, dict.fromkeys(map(str, range(100)), tied), {(n, n): None for n in range(50_000)}, words):
        paddle.save(item, stream := io.BytesIO())
        assert len(paddle.load(io.BytesIO(stream.getvalue()))) == len(item)
