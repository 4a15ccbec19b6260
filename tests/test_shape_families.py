"""A plan that is made from a recording gives the very bits that planning for its shape alone gives.

`SHAPE_SHARE=1 pytest tests/test_shape_families.py` takes every record and sample, and `SHAPE_SEED` other sizes.
"""

import gc
import os
import zlib

import numpy as np
import pytest
from random_programs import RandomProgram

import paddle
from operator_checks import as_tensors, assert_close, elements, listed, pulled_back, rounded, variables
from paddle import nn, static
from records import Call, all_records
from yuloh.core.operator import MAX_PLANS, forget_plans
from yuloh.engine import families
from yuloh.engine.observer import observing
from yuloh.engine.timings import timing_kernels
from yuloh.engine.varying import Term

SHARE, SEED = float(os.environ.get("SHAPE_SHARE", 0)), int(os.environ.get("SHAPE_SEED", 0))
RECORDS = [record for record in all_records() if record.name != "histogramdd"]  # whose result grows exponentially


def each_by_itself():
    """Whoever observes the compiler sees every shape planned in full."""
    return observing(lambda stage, result: None)


@pytest.fixture
def made(monkeypatch):
    """For each time that a plan was asked for, whether a recording gave it."""
    log, ask = [], families._Kind.made
    monkeypatch.setattr(families._Kind, "made", lambda *given: (found := ask(*given), log.append(bool(found)))[0])
    forget_plans()
    return log


def resized(call, sizes):
    """The call with some sizes replaced, in its arrays and in its lists of integers."""

    def array(given):
        return np.resize(given, [sizes.get(size, size) for size in given.shape]).view(type(given))

    def shape(item):
        is_shape = type(item) is list and all(type(n) is int for n in item) and len(item) > 1
        return [sizes.get(n, n) if n > 3 else n for n in item] if is_shape else item

    call = call.map(array)
    return Call(*map(shape, call.args), **{name: shape(item) for name, item in call.kwargs.items()})


def outcome(record, call, dtype):
    """The results and then the gradients, or the exception."""
    tracked = variables(call) if record.derivatives else []
    arguments, tensors = as_tensors(call, dtype, tracked)
    paddle.seed(0)
    try:
        results = listed(arguments(record.function))
        return results + pulled_back(results, [tensors[i] for i in tracked])
    except Exception as error:
        return error


def bits(found):
    if isinstance(found, Exception):
        return repr(found)
    return [(x._spec, x._data.shape, elements(x).tobytes()) for x in found]


def variations(sample, rng):
    """Calls in which one or two of the sizes change: first enough to be recorded, and then all that is awkward."""
    present = sorted({size for array in sample.arrays() for size in array.shape if size > 1})
    chosen = rng.permutation(present)[: rng.integers(1, 3)].tolist()
    series = [rng.choice(np.arange(9, 26), 8, replace=False).tolist() for _ in chosen]
    awkward = [[size] * len(chosen) for size in (0, 1, 8, 16, series[0][0], *present[-1:])] if chosen else []
    calls = [resized(sample, dict(zip(chosen, sizes))) for sizes in (*zip(*series), *awkward)]
    return [call for call in calls if all(array.size < 5000 for array in call.arrays())]


def cases(name, share):
    chosen = [record for record in RECORDS if zlib.crc32(record.name.encode()) % 100 < 100 * (SHARE or share)]
    return [pytest.param(record, name, id=f"{record.name}-{name}") for record in chosen]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("record", "name"), [*cases("numpy", 0.2), *cases("kernels", 0.03)])
def test_a_record_at_many_sizes(record, name, backend):
    rng = np.random.default_rng([SEED, *record.name.encode()])
    dtype = "float32" if "float32" in record.dtypes else record.dtypes[0]
    for index in rng.permutation(len(record.samples))[: 3 if SHARE else 1]:
        calls = variations(rounded(record.samples[index], dtype), rng)
        with backend(name):
            with each_by_itself():
                expected = [bits(outcome(record, call, dtype)) for call in calls]
            forget_plans()
            for call, alone in zip(calls, expected):
                assert bits(outcome(record, call, dtype)) == alone, call


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def test_plans_from_recordings_agree_with_numpy(made):
    weight = normal(40, 24)
    for rows in (300, 420, 350, *np.random.default_rng(SEED).integers(250, 600, 20).tolist(), 0, 1, 24, 40):
        x = paddle.to_tensor(normal(40, rows), stop_gradient=False)
        y = (x.T @ paddle.to_tensor(weight)).tanh()[1:].mean(1)
        y.sum().backward()
        hidden = np.tanh(x.numpy().T @ weight)
        assert_close(y.numpy(), hidden[1:].mean(1), "float32", 4)
        assert_close(x.grad.numpy(), weight @ ((1 - hidden**2) / 24 * (np.arange(rows) > 0)[:, None]).T, "float32", 4)
    assert np.mean(made) > 0.5


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 32), nn.Embedding(200, 32)
        self.encoder, self.recurrent = nn.TransformerEncoderLayer(32, 2, 64, 0.1), nn.GRU(32, 16)

    def forward(self, ids):
        mask = (ids == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        x = self.words(ids) + self.places(paddle.arange(paddle.shape(ids)[1]))
        return self.recurrent(self.encoder(x, mask))[0].mean(1)


@pytest.mark.parametrize("mode", ["eager", "to_static", "predictor"])
def test_a_model_does_not_depend_on_the_lengths_before(mode, made, tmp_path):
    rng, model = np.random.default_rng(SEED), Tagger()
    lengths = [*rng.choice(np.arange(40, 62), 11, replace=False), 32, 64, 1]
    batches = [paddle.to_tensor(rng.integers(50, size=(4, length))) for length in lengths]
    if mode == "predictor":
        paddle.jit.save(model, str(tmp_path / "model"), [static.InputSpec([4, None], "int64")])

    def run():
        forget_plans()
        paddle.seed(0)
        if mode == "predictor":
            predictor = paddle.inference.create_predictor(paddle.inference.Config(str(tmp_path), "model"))
            return [bits(predictor.run([ids])) for ids in batches]
        forward = model if mode == "eager" else paddle.jit.to_static(lambda ids: model(ids), full_graph=True)
        return [bits([y := forward(ids), *paddle.grad(y, model.parameters())]) for ids in batches]

    with each_by_itself():
        expected = run()
    assert run() == expected
    assert sum(made) >= 6  # how many depends on the register tiles and the threads


@pytest.mark.parametrize("seed", range(60 if SHARE else 2))
def test_a_random_program_at_many_batch_sizes(seed, made):
    case = RandomProgram(1000 * SEED + seed, 8, "float32", gradients=seed % 2, unknown_batch=True)
    row = case.feed["a"].shape[1:]
    feeds = [{name: case.array((size, *row)) for name in "ab"} for size in (100, 140, 120, 110, 128, 9, 8, 1, 900, 700)]

    def run():
        program = case.program.copy()
        return [[array.tobytes() for array in case.run(program, runs=1)] for case.feed in feeds]

    with each_by_itself():
        expected = run()
    assert run() == expected


def test_a_plan_from_a_recording_names_its_own_sizes(made):
    def pick(rows, *ids):
        return nn.functional.embedding(paddle.to_tensor([*ids] * 300), paddle.ones([rows, 64])).exp()

    for rows in (100, 200, 300):
        pick(rows, 5)
    made.clear()
    with pytest.raises((ValueError, IndexError), match=r"450.*400"):
        pick(400, 450)
    assert all(made)
    for rows in (500, 600, 700):
        paddle.ones([rows, 64]).exp()
    with timing_kernels() as launched:
        paddle.ones([800, 64]).exp()
    assert launched[-1].label == "exp [800, 64]"


def test_thousands_of_shapes_leave_no_more_behind_than_the_last_few():
    def count_after(sizes):
        for size in sizes:
            paddle.Tensor(np.empty((size, 0), "float32")).sin()
        gc.collect()
        return sum(issubclass(type(item), Term) for item in gc.get_objects()), len(paddle.sin.operator.plans)

    terms, _ = count_after(range(10, 100))
    later_terms, plans = count_after(range(100, 5000))
    assert later_terms <= terms
    assert plans <= MAX_PLANS
