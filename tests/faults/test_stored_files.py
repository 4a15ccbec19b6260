"""Files of the first release, and fresh ones, in each format. `test_checkpoints` has those of `paddle.save`."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import inference, static

FIXTURES = Path(__file__).parents[1] / "fixtures"
writer = SimpleNamespace(**runpy.run_path(FIXTURES / "write_stored.py"))


@pytest.fixture(scope="module", params=["yuloh", "fresh"])
def folder(request, tmp_path_factory):
    if request.param != "fresh":
        return FIXTURES / request.param
    writer.write(fresh := tmp_path_factory.mktemp("fresh"))
    return fresh


@pytest.fixture
def expected(folder):
    return dict(np.load(folder / "expected.npz"))


@pytest.mark.parametrize("suffix", [".json", ".pdmodel", ".onnx"])
def test_networks(folder, expected, suffix):
    config = inference.Config(f"{folder}/network{suffix}", f"{folder}/network.pdiparams")
    assert_allclose(inference.create_predictor(config).run([writer.IMAGES])[0].numpy(), expected["network"], 1e-5)


@pytest.mark.parametrize("suffix", [".json", ".pdmodel"])
def test_control_flow(folder, suffix):
    assert paddle.jit.load(folder / f"loop{suffix}")(paddle.to_tensor(writer.ROWS)).tolist() == [4.5, 1]


def test_tensors(folder):
    assert_array_equal(paddle.load(folder / "rows.safetensors")["rows"].numpy(), writer.ROWS)
    for name in ("sequences", "binary-sequences"):
        sequences = paddle.load(folder / f"{name}.pdtensor")
        assert (sequences.lod(), np.array(sequences).tolist()) == ([[0, 2, 3]], writer.ROWS.tolist())
    paddle.distributed.load_state_dict(state := {}, folder / "ranks")
    assert (state["rows"].tolist(), state["step"]) == (writer.ROWS.tolist(), 7)


def test_the_random_state(folder):
    paddle.set_rng_state(state := paddle.load(folder / "random.pdstate"))
    assert paddle.get_rng_state() == state and state[0][1] > 0


def test_training_goes_on(folder, expected):
    (model := writer.high_level_model()).load(folder / "fitted")
    assert_allclose(writer.trained_losses(model), expected["fitted"], 1e-5)
    losses = writer.program_losses(lambda program: static.load(program, folder / "program"))
    assert_allclose(losses, expected["program"], 1e-5)
