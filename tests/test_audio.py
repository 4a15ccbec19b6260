"""Sound files and features, against SciPy and figures from Paddle 3.3.1."""

import hashlib
import io
import wave
import zipfile

import numpy as np
import pytest
import scipy.fft
from scipy.io import wavfile

import paddle
from paddle import audio
from paddle.audio import functional as F

SIGNAL = np.random.default_rng(0).uniform(-1, 1, (2, 400)).astype("float32")


def test_mel_scales():
    assert [F.hz_to_mel(hertz) for hertz in (3, 1000, 6400.0)] == pytest.approx([0.045, 15, 42])
    assert F.hz_to_mel(6300, htk=True) == pytest.approx(2595)
    hertz = paddle.to_tensor([0.0, 500, 4000], stop_gradient=False)
    for htk in (False, True):
        back = F.mel_to_hz(F.hz_to_mel(hertz, htk), htk)
        np.testing.assert_allclose([back, *paddle.grad(back, hertz)], [hertz, [1, 1, 1]], 1e-5)
    np.testing.assert_allclose(F.mel_frequencies(3, 1000, 40960), [1000, 6400, 40960], 1e-6)
    assert F.fft_frequencies(8000, 4).tolist() == [0, 2000, 4000]


@pytest.mark.parametrize(("norm", "row"), [(None, [0.8531511, 0.319379]), (1, [0.7276155, 0.2723845])])
def test_filters(norm, row):
    np.testing.assert_allclose(F.compute_fbank_matrix(8000, 16, 3, norm=norm)[0], [0, *row, *[0] * 6], atol=1e-6)
    np.testing.assert_allclose(F.compute_fbank_matrix(8000, 8000, 5).sum(1), 1, 1e-4)  # bins of 1 Hz


def test_windows():
    np.testing.assert_allclose(paddle.hamming_window(4, alpha=0.6, beta=0.3), [0.3, 0.6, 0.9, 0.6], 1e-6)
    np.testing.assert_allclose(paddle.kaiser_window(5, False, 3.0), np.kaiser(5, 3), 1e-6)
    np.testing.assert_allclose(paddle.hann_window(6), np.hanning(7)[:-1], 1e-6)
    np.testing.assert_allclose(F.get_window(("gaussian", 1), 3, False), np.exp([-0.5, 0, -0.5]))
    assert (paddle.bartlett_window(0).shape, paddle.blackman_window(1).tolist()) == ([0], [1])
    with pytest.raises(ValueError):
        F.get_window("square-ish", 4)


def test_mfcc_step_by_step():
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(SIGNAL, [(0, 0), (32, 32)], "reflect"), 64, 1)[:, ::16]
    powers = np.abs(np.fft.rfft(frames * np.hanning(65)[:-1])) ** 2
    decibels = 10 * np.log10(powers @ F.compute_fbank_matrix(8000, 64, 8, 50).numpy().T / 2)
    expected = scipy.fft.dct(np.maximum(decibels, decibels.max() - 10), norm="ortho")[..., :5].swapaxes(1, 2)
    layer = audio.features.MFCC(8000, 5, 64, n_mels=8, ref_value=2.0, top_db=10.0)
    assert list(layer.state_dict())[-1] == "_log_melspectrogram._melspectrogram._spectrogram.fft_window"
    for function in (layer, paddle.jit.to_static(layer.forward, full_graph=True)):
        np.testing.assert_allclose(function(paddle.to_tensor(SIGNAL)), expected, atol=1e-3)
    np.testing.assert_allclose(F.create_dct(3, 4, None), scipy.fft.dct(np.eye(4))[:, :3], atol=1e-6)


def test_silence_has_a_finite_gradient():
    silence = paddle.zeros([1, 64]).requires_grad_()
    audio.features.LogMelSpectrogram(n_fft=16, n_mels=2)(silence).sum().backward()
    assert not silence.grad.any()


def test_saving_clips_and_loading_seeks(tmp_path):
    audio.save(path := tmp_path / "a.wav", paddle.to_tensor([[1.0, -2, 0.5], [0, 0.25, -0.5]]), 8000)
    assert wavfile.read(path)[1].T.tolist() == [[32767, -32768, 16384], [0, 8192, -16384]]
    assert vars(audio.info(path)) == {
        "sample_rate": 8000, "num_samples": 3, "num_channels": 2, "bits_per_sample": 16, "encoding": "PCM_S",
    }  # fmt: skip
    assert audio.load(path, 1)[0].tolist() == [[-1, 0.5], [0.25, -0.5]]
    assert audio.load(path, 2, 5, False, False)[0].tolist() == [[16384, -16384]]
    with pytest.raises(ValueError, match="NaN"):
        audio.save(path, paddle.full([1, 2], np.nan), 8000)
    assert audio.load(path, 9)[0].shape == [2, 0]


@pytest.mark.parametrize("content", [b"\x40\xc0", b"\0\0\xc0\0\0\x40", b"\0\0\0\xc0\0\0\0\x40"])
def test_other_widths(content):
    with wave.open(stream := io.BytesIO(), "wb") as sound:
        sound.setparams((1, len(content) // 2, 100, 2, "NONE", ""))
        sound.writeframes(content)
    assert audio.load(io.BytesIO(stream.getvalue()))[0].tolist() == [[-0.5, 0.5]]


@pytest.mark.parametrize("content", [b"", b"ID3 and so on, in another format"])
def test_other_formats_are_refused(tmp_path, content):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(NotImplementedError, match=r"a\.mp3 as a PCM WAV"):
        audio.load(tmp_path / "a.mp3")


def offered(served, files):
    folder, url = served
    wavfile.write(sound := io.BytesIO(), 8000, (SIGNAL[0] * 1000).astype("int16"))
    with zipfile.ZipFile(folder / "sounds.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content or sound.getvalue())
    return {"url": f"{url}/sounds.zip", "md5": hashlib.md5((folder / "sounds.zip").read_bytes()).hexdigest()}


def test_esc50(served, data_home):
    files = {
        "meta/esc50.csv": "filename,fold,target\r\na.wav,1,7\r\nb.wav,2,9\r\n\r\n",
        "audio/a.wav": "",
        "audio/b.wav": "",
    }
    archive = offered(served, {f"ESC-50-master/{name}": content for name, content in files.items()})
    with pytest.raises(OSError, match="MD5"):
        audio.datasets.ESC50(archive=archive | {"md5": "0"})
    assert not list(data_home.iterdir())
    assert [(x.shape, label) for x, label in audio.datasets.ESC50(archive=archive)] == [([400], 9)]
    (served[0] / "sounds.zip").unlink()
    (features, label), *_ = audio.datasets.ESC50("dev", 1, "mfcc", archive, n_mfcc=3, n_fft=200)
    assert (features.shape, audio.datasets.ESC50.label_list[label]) == ([3, 9], "Insects (flying)")


def test_tess(served, data_home):
    names = [f"TESS_Toronto_emotional_speech_set/x/OAF_{name}.wav" for name in ("c_sad", "a_fear", "b_ps")]
    archive = offered(served, dict.fromkeys([*names, "../../escaped.wav"]))
    assert audio.datasets.TESS("train", 2, 2, archive=archive).labels == [2, 6]
    assert audio.datasets.TESS("dev", 2, 2, "spectrogram", archive, n_fft=8)[0][0].shape == [5, 1]
    assert not list(data_home.parent.rglob("escaped.wav"))
