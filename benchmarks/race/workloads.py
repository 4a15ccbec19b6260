"""The timed workloads: ordinary Paddle programs, run unchanged on either implementation."""

import numpy as np

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import models


class Encoder(nn.Layer):
    def __init__(self, vocab, width, heads, depth):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.head = nn.Linear(width, 10)

    def forward(self, tokens):
        return self.head(self.encoder(self.embed(tokens)).mean(axis=1))


class Recurrent(nn.Layer):
    def __init__(self, vocab, width):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.lstm = nn.LSTM(width, width, num_layers=2)
        self.head = nn.Linear(width, 10)

    def forward(self, tokens):
        return self.head(self.lstm(self.embed(tokens))[0][:, -1])


class ClickThrough(nn.Layer):
    def __init__(self, vocab, slots):
        super().__init__()
        self.embed = nn.Embedding(vocab, 16, sparse=True)
        self.top = nn.Sequential(
            nn.Linear(slots * 16, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
        )

    def forward(self, ids):
        return self.top(self.embed(ids).flatten(1))


def convnet():
    def block(a, b):
        return [nn.Conv2D(a, b, 3, padding=1), nn.BatchNorm2D(b), nn.ReLU(), nn.MaxPool2D(2)]

    return nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 49, 10))


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)),
    "convnet": convnet,
    "resnet18": lambda: models.resnet18(num_classes=10),
    "resnet50": lambda: models.resnet50(num_classes=10),
    "mobilenet": lambda: models.mobilenet_v2(num_classes=10),
    "encoder": lambda: Encoder(8000, 256, 4, 4),
    "bert": lambda: Encoder(30000, 768, 12, 12),
    "lstm": lambda: Recurrent(8000, 128),
    "ctr": lambda: ClickThrough(1_000_000, 26),
}


def build(name):
    """The model with weights drawn from NumPy and no dropout, so results can be compared."""
    model, rng = MODELS[name](), np.random.default_rng(0)
    for key, value in sorted(model.state_dict().items()):
        if value.ndim > 1:
            fan_in = np.prod(value.shape[1:]) if value.ndim == 4 else min(value.shape)
            value.set_value((rng.standard_normal(value.shape) / np.sqrt(fan_in)).astype("float32"))
        elif "bias" in key:
            value.set_value(np.zeros(value.shape, "float32"))
    for layer in model.sublayers():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
    return model


def train(name, x, y, mode):
    model = build(name)
    options = {"parameters": model.parameters()}
    if name in ("resnet18", "mobilenet"):
        optimizer = paddle.optimizer.Momentum(1e-3, 0.9, **options)
    else:
        optimizer = paddle.optimizer.Adam(1e-4, lazy_mode=name == "ctr", **options)
    if mode == "static":
        model = paddle.jit.to_static(model, full_graph=True)
    x, y = paddle.to_tensor(x), paddle.to_tensor(y)

    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    if mode == "step":  # only Yuloh compiles the whole of it
        step = paddle.jit.to_static(step, full_graph=True)
    return lambda: float(step(x, y))


def export(name, x, prefix):
    model = build(name)
    model.eval()
    spec = paddle.static.InputSpec([None, *x.shape[1:]], str(x.dtype))
    paddle.jit.save(model, prefix, input_spec=[spec])


def infer(program, params, x, threads, onednn):
    config = paddle.inference.Config(program, params)
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.enable_mkldnn() if onednn else config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])

    def step():
        source.copy_from_cpu(x)
        predictor.run()
        out = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
        return float(np.abs(out.ravel()[::7]).sum())

    return step


def chain(name, x):
    """Per-operator overhead: a long chain of tiny operators, forward and backward."""
    weight = paddle.to_tensor(np.eye(x.shape[-1], dtype="float32"), stop_gradient=False)
    bias = paddle.to_tensor(np.full(x.shape[-1], 1e-3, "float32"), stop_gradient=False)
    link = {
        "scale": lambda h: paddle.scale(h, 1.0001, 0.01),
        "matmul": lambda h: paddle.matmul(h, weight),
        "linear": lambda h: paddle.matmul(h, weight) + bias,
    }[name]

    def step():
        h = leaf = paddle.to_tensor(x, stop_gradient=False)
        for _ in range(1000):
            h = link(h)
        h.sum().backward()
        return float(leaf.grad.sum())

    return step
