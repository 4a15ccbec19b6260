"""Load microsoft/resnet-50 into Paddle layers, and check its outputs before and after export.

python examples/pretrained_resnet.py               downloads the weights; needs `pip install huggingface_hub`
python examples/pretrained_resnet.py --from DIR    reads DIR/model.safetensors
"""

import argparse
import importlib.util
import re
import tempfile
from pathlib import Path

import numpy as np

import paddle
from paddle import inference

# Every 200th logit that transformers gives on PyTorch for the two images of `images`.
REFERENCE = [[-8.6136, -8.9411, -8.2536, -5.9920, -9.2532], [-8.5910, -8.7337, -8.4504, -5.6886, -9.2327]]

# From the checkpoint's names to those of paddle.vision's ResNet, in order.
RENAMINGS = [
    (r"resnet\.embedder\.embedder\.", "layer.0."),
    (r"resnet\.encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"running_mean", "_mean"),
    (r"running_var", "_variance"),
    (r"classifier\.1", "fc"),
]


def images():
    return np.random.default_rng(0).standard_normal((2, 3, 224, 224), dtype="float32")


def download():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("microsoft/resnet-50", "model.safetensors")


def pretrained(path):
    state = {}
    for name, tensor in paddle.load(path, safetensors=True).items():
        for pattern, replacement in RENAMINGS:
            name = re.sub(pattern, replacement, name)
        if not name.endswith("num_batches_tracked"):
            state[name] = tensor.T if name == "fc.weight" else tensor  # a Linear's weight is [in, out]
    model = paddle.vision.models.resnet50()
    missing, unexpected = model.set_state_dict(state)
    if missing or unexpected:
        raise SystemExit(f"{path} is not ResNet-50: it lacks {missing[:3]} and has {unexpected[:3]}")
    model.eval()
    return model


def check(how, logits):
    gap = np.abs(np.asarray(logits)[:, ::200] - REFERENCE).max()
    print(f"{how:<14} differs from the reference by at most {gap:.1e}")
    if not gap < 1e-3:
        raise SystemExit("that is too much")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--from", dest="folder", type=Path, help="a folder that holds model.safetensors")
    folder = parser.parse_args().folder
    model = pretrained(folder / "model.safetensors" if folder else download())
    with paddle.no_grad():
        check("the layers", model(paddle.to_tensor(images())))

    spec = [paddle.static.InputSpec([None, 3, None, None], "float32", "images")]
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("resnet.json", "resnet.pdmodel"):
            paddle.jit.save(model, f"{scratch}/{name}", spec)
            predictor = inference.create_predictor(inference.Config(f"{scratch}/{name}", f"{scratch}/resnet.pdiparams"))
            check(name, predictor.run([images()])[0])
        if importlib.util.find_spec("onnx") and importlib.util.find_spec("onnxruntime"):
            import onnxruntime

            paddle.onnx.export(model, f"{scratch}/resnet", spec)
            session = onnxruntime.InferenceSession(f"{scratch}/resnet.onnx")
            check("resnet.onnx", session.run(None, {"images": images()})[0])


if __name__ == "__main__":
    main()
