"""Predictors, their configuration and their handles."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import paddle
from paddle import inference
from yuloh.engine.timings import timing_kernels

OLD, NEW = (Path(__file__).parent / "fixtures" / f"paddle-{version}" for version in ("2.6.2", "3.3.1"))
ARRAYS = np.load(NEW / "convnet.npz")
IMAGE, SCORES = ARRAYS["image"], ARRAYS["arr_0"]


def config():
    return inference.Config(str(NEW / "convnet.json"), str(NEW / "convnet.pdiparams"))


def handles(predictor):
    return predictor.get_input_handle("image"), predictor.get_output_handle(predictor.get_output_names()[0])


def scores(predictor, image):
    return predictor.run([image])[0].numpy()


@pytest.fixture
def predictor():
    return inference.create_predictor(config())


def test_handles_are_taken_early_and_reused(predictor):
    source, result = handles(predictor)
    assert predictor.get_output_names() == ["fetch_name_0", "fetch_name_1"]
    assert (source.shape(), source.type()) == ([-1, 3, -1, -1], inference.DataType.FLOAT32)
    for rows in (slice(0, 2), slice(1, 2)):
        image = IMAGE[rows].copy()
        source.reshape(image.shape)
        assert source.shape() == list(image.shape)
        source.copy_from_cpu(image)
        image[...] = 0
        assert predictor.run() is None
        result.copy_to_cpu()[...] = 0
        assert result.shape() == list(SCORES[rows].shape)
        np.testing.assert_allclose(result.copy_to_cpu(), SCORES[rows], atol=1e-6)


def test_run_takes_tensors_and_leaves_earlier_results_alone(predictor):
    first, _ = predictor.run([paddle.to_tensor(IMAGE, stop_gradient=False)])
    predictor.run([IMAGE * 0])
    assert first.stop_gradient
    np.testing.assert_allclose(first.numpy(), SCORES, atol=1e-6)


def test_a_predictor_works_in_static_mode():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            np.testing.assert_allclose(scores(inference.create_predictor(config()), IMAGE), SCORES, atol=1e-6)
    finally:
        paddle.disable_static()
    assert not program.global_block().ops


def test_ways_to_name_a_model(tmp_path):
    for name in ("convnet.pdmodel", "convnet.pdiparams"):
        shutil.copy(OLD / name, tmp_path)
    stepwise = inference.Config()
    stepwise.set_prog_file(str(OLD / "convnet.pdmodel"))
    stepwise.set_params_file(str(OLD / "convnet.pdiparams"))
    arrays = np.load(OLD / "convnet.npz")
    for each in (inference.Config(tmp_path), inference.Config(OLD, "convnet"), inference.Config(stepwise)):
        np.testing.assert_allclose(scores(inference.Predictor(each), arrays["image"]), arrays["arr_0"], atol=1e-6)
    with pytest.raises(ValueError, match="names no model"):
        inference.create_predictor(inference.Config())
    with pytest.raises(ValueError, match="no such parameter file"):
        inference.create_predictor(inference.Config(str(NEW / "convnet.json"), ""))


def test_switches_are_remembered_and_change_nothing(predictor):
    tuned = config()
    tuned.disable_mkldnn()
    tuned.enable_mkldnn_bfloat16()
    tuned.switch_ir_optim(False)
    tuned.set_cpu_math_library_num_threads(3)
    tuned.pass_builder().set_passes(["a", "b"])
    tuned.delete_pass("a")
    assert (tuned.mkldnn_enabled(), tuned.ir_optim(), tuned.cpu_math_library_num_threads()) == (False, False, 3)
    assert tuned.pass_builder().all_passes() == ["b"]
    assert "convnet.json" in tuned.summary()
    np.testing.assert_array_equal(scores(inference.create_predictor(tuned), IMAGE), scores(predictor, IMAGE))


@pytest.mark.parametrize("method", ["enable_tensorrt_engine", "enable_xpu", "enable_custom_device"])
def test_other_devices_are_refused(method):
    with pytest.raises(NotImplementedError, match="run on the CPU"):
        getattr(config(), method)(100)


def test_mistakes_are_named_and_leave_no_stale_answer(predictor):
    source, result = handles(predictor)
    with pytest.raises(ValueError, match="no input 'x', only"):
        predictor.get_input_handle("x")
    with pytest.raises(ValueError, match="is an output"):
        result.copy_from_cpu(IMAGE)
    with pytest.raises(ValueError, match="one tensor for each"):
        predictor.run([IMAGE, IMAGE])
    with pytest.raises(ValueError, match=r"operator conv2d.*convnet\.json"):
        predictor.run([IMAGE[:, :2]])
    source.copy_from_cpu(IMAGE)
    predictor.run()
    with pytest.raises(ValueError, match="image is declared as"):
        source.copy_from_cpu(IMAGE.astype("float64"))
    with pytest.raises(ValueError, match="image, which was not fed"):
        predictor.run()
    with pytest.raises(RuntimeError, match="holds nothing"):
        result.copy_to_cpu()


@pytest.mark.parametrize("shared", [True, False])
def test_eight_threads_get_their_own_answers(predictor, shared):
    rng, pool, step = np.random.default_rng(0), inference.PredictorPool(config(), 8), threading.Barrier(8)
    images = [rng.standard_normal((2, 3, 48, 48 + k % 3), "float32") * (k + 1) for k in range(8)]

    def serve(k):
        own = pool.retrieve(0 if shared else k)
        source, result = handles(own)
        for _ in range(5):
            source.copy_from_cpu(images[k])
            step.wait(60)
            own.run()
            step.wait(60)
            yield result.copy_to_cpu()

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda k: list(serve(k)), range(8)))
    for image, repeated in zip(images, answers):
        np.testing.assert_allclose(repeated, [scores(predictor, image)] * 5, atol=1e-6)


def test_one_thread_may_feed_and_another_run(predictor):
    source, result = handles(predictor)
    with ThreadPoolExecutor(1) as worker:
        for row in (0, 1):
            source.copy_from_cpu(IMAGE[row : row + 1])
            worker.submit(predictor.run).result()
            np.testing.assert_allclose(result.copy_to_cpu()[0], SCORES[row], atol=1e-6)


def test_a_clone_has_its_own_inputs(predictor):
    handles(predictor)[0].copy_from_cpu(IMAGE)
    with pytest.raises(ValueError, match="not fed"):
        predictor.clone().run()


@pytest.mark.parametrize("folder", [OLD, NEW])
def test_batch_norm_is_folded_into_the_weights(folder):
    program = next(path for path in folder.glob("convnet.*") if path.suffix in (".json", ".pdmodel"))
    predictor = inference.create_predictor(inference.Config(str(program), str(folder / "convnet.pdiparams")))
    assert b"batch_norm" in program.read_bytes()
    with timing_kernels() as log:
        scores(predictor, np.ones((8, 3, 64, 64), "float32"))
    assert log and not any("sqrt" in timing.label for timing in log)
