"""Train a convolutional network on handwritten digits, then save it, reload it and predict.

python examples/train_digits.py               scikit-learn's 8x8 digits, which need no download
python examples/train_digits.py --data DIR    MNIST or Fashion-MNIST, from the four IDX files in DIR
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np

import paddle
from paddle import nn


class Images(paddle.io.Dataset):
    """Grey images with values from 0 to 1, and their labels."""

    def __init__(self, images, labels):
        self.images, self.labels = images[:, None].astype("float32"), labels.astype("int64").reshape(-1, 1)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]

    def __len__(self):
        return len(self.labels)


def load_digits():
    """The training set, and the quarter of the digits that is held out."""
    from sklearn import datasets

    digits = datasets.load_digits()
    held_out, train = np.split(np.random.default_rng(0).permutation(len(digits.target)), [len(digits.target) // 4])
    return [Images(digits.images[part] / 16, digits.target[part]) for part in (train, held_out)]


def load_idx(folder, prefix):
    def find(name):
        return str(folder / name if (folder / name).exists() else folder / f"{name}.gz")

    files = paddle.vision.datasets.MNIST(find(f"{prefix}-images-idx3-ubyte"), find(f"{prefix}-labels-idx1-ubyte"))
    pixels = np.asarray(files.images, "float32") / 255
    side = math.isqrt(pixels.shape[1])
    return Images(pixels.reshape(-1, side, side), np.asarray(files.labels))


def build_network(side):
    def block(source, target):
        convolution = nn.Conv2D(source, target, 3, padding=1, bias_attr=False)
        return nn.Sequential(convolution, nn.BatchNorm2D(target), nn.ReLU(), nn.MaxPool2D(2))

    head = nn.Flatten(), nn.Linear(64 * (side // 4) ** 2, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)
    return nn.Sequential(block(1, 32), block(32, 64), *head)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, help="by default 12 for the digits, and 3 with --data")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    epochs = options.epochs or (3 if options.data else 12)
    paddle.set_device(options.device)
    paddle.seed(options.seed)
    np.random.seed(options.seed)  # for the shuffle

    train, held_out = (
        [load_idx(options.data, prefix) for prefix in ("train", "t10k")] if options.data else load_digits()
    )
    side = train.images.shape[-1]
    batches = paddle.io.DataLoader(train, batch_size=options.batch_size, shuffle=True)
    model = paddle.Model(build_network(side))
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(2e-3, T_max=epochs * len(batches))
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())

    started = time.perf_counter()
    model.fit(batches, epochs=epochs, log_freq=200, verbose=1)
    print(f"Trained on {len(train)} images for {epochs} epochs in {time.perf_counter() - started:.1f} s")

    reloaded = paddle.Model(build_network(side))
    reloaded.prepare()
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/digits")
        reloaded.load(f"{folder}/digits")
    (scores,) = reloaded.predict(held_out, batch_size=256, stack_outputs=True, verbose=0)
    predicted, labels = scores.argmax(1), held_out.labels[:, 0]
    print(f"The reloaded model predicts {predicted[:10]} for {labels[:10]}")
    print(f"Held-out accuracy: {np.mean(predicted == labels):.2%} of {len(labels)} images")


if __name__ == "__main__":
    main()
