"""What the modules of the zoo describe their models with. Each number comes from a name, the same on both sides."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import paddle

MODELS: dict[str, Callable[[bool], "Subject"]] = {}
PROGRAMS: dict[str, Callable[[], object]] = {}


def model(build):
    """Register a function that gives a Subject: a small one to check, or with `large` a realistic one to time."""
    MODELS[build.__name__] = build
    return build


def program(run):
    """Register a function that runs a library's own loop, and gives figures."""
    PROGRAMS[run.__name__] = run
    return run


class Feed:
    """An input of an exported model, with the axes whose sizes the file leaves unknown."""

    def __init__(self, tensor, *unknown):
        self.array = tensor.numpy()
        self.shape = [None if axis in unknown else size for axis, size in enumerate(self.array.shape)]


@dataclass
class Subject:
    layer: paddle.nn.Layer
    loss: Callable  # of the layer
    feeds: list | None  # the arguments to export with, or None for a model that the library never exports
    optimizer: str = "Momentum"
    deployed: Callable = lambda layer: layer  # what is exported in place of the layer
    uses: dict[str, Callable] = field(default_factory=dict)  # further figures of the trained layer, such as its text
    is_touchy: bool = False  # Paddle's own gradients move by several percent if the weights move by 1e-6


def let_concat_take_scalars():
    """Before Paddle 2.5, a sum or an item of a shape was a vector, and the libraries of that time join them."""
    concat = paddle.concat

    def joined(x, axis=0):
        return concat([part if part.ndim else part.reshape([1]) for part in x] if type(x) in (list, tuple) else x, axis)

    paddle.concat = joined


def generator(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name, *shape):
    return paddle.to_tensor(generator(name).standard_normal(shape).astype("float32"))


def integers(name, low, high, *shape):
    return paddle.to_tensor(generator(name).randint(low, high, shape).astype("int64"))


def settled(layer):
    """The layer with seeded weights and without dropout, since the two sides draw different random numbers."""
    matrices = {id(part.weight) for part in layer.sublayers(True) if isinstance(part, paddle.nn.Linear)}
    for name, parameter in layer.named_parameters():
        old, leaf = parameter.numpy(), name.rpartition(".")[2]
        if old.dtype.kind != "f":
            continue
        noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(old.shape, "float32")
        if leaf == "_variance":
            new = 1 + 0.1 * np.abs(noise)
        elif old.ndim > 1:
            new = noise / np.sqrt(old.shape[0] if id(parameter) in matrices else old[0].size)
        else:
            new = 1 + 0.1 * noise if leaf in ("weight", "scale", "gamma") else 0.05 * noise
        parameter.set_value(np.asarray(new, old.dtype))
    for part in layer.sublayers(True):
        if isinstance(part, paddle.nn.Dropout | paddle.nn.Dropout2D | paddle.nn.Dropout3D):
            part.p = 0.0
        for rate in ("dropout", "drop_prob"):
            if isinstance(getattr(part, rate, None), float | np.floating | np.ndarray):
                setattr(part, rate, 0.0)
        if hasattr(part, "_momentum"):  # running statistics that fit the data keep the signal alive in evaluation
            part._momentum = 0.25
    return layer
