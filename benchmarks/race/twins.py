"""The same architectures and optimizers in PyTorch, for timing only."""

import itertools

import torch
import torch.nn.functional as F
from torch import nn


class Tokens(nn.Module):
    def __init__(self, embed, body, pool, head):
        super().__init__()
        self.embed, self.body, self.pool, self.head = embed, body, pool, head

    def forward(self, tokens):
        return self.head(self.pool(self.body(self.embed(tokens))))


class Residual(nn.Module):
    def __init__(self, body, shortcut, after):
        super().__init__()
        self.body, self.shortcut, self.after = nn.Sequential(*body), nn.Sequential(*shortcut), after

    def forward(self, x):
        return self.after(self.body(x) + self.shortcut(x))


def conv(a, b, size, stride=1, groups=1, act=None):
    layers = [nn.Conv2d(a, b, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(b)]
    return layers + ([act(inplace=True)] if act else [])


def classifier(layers, width):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


def resnet(depths, bottleneck):
    layers, a = [*conv(3, 64, 7, 2, act=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for index in range(depth):
            mid, stride = 64 << stage, 2 if stage and not index else 1
            b = 4 * mid if bottleneck else mid
            if bottleneck:
                body = conv(a, mid, 1, act=nn.ReLU) + conv(mid, mid, 3, stride, act=nn.ReLU)
                body += conv(mid, b, 1)
            else:
                body = conv(a, b, 3, stride, act=nn.ReLU) + conv(b, b, 3)
            layers.append(Residual(body, conv(a, b, 1, stride) if a != b else [], nn.ReLU(True)))
            a = b
    return classifier(layers, a)


def mobilenet():
    layers, a = conv(3, 32, 3, 2, act=nn.ReLU6), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expand, b, repeats, stride in stages:
        for index in range(repeats):
            mid = a * expand
            body = conv(a, mid, 1, act=nn.ReLU6) if expand > 1 else []
            body += conv(mid, mid, 3, 1 if index else stride, mid, nn.ReLU6) + conv(mid, b, 1)
            layers += [Residual(body, [], nn.Identity())] if index else body
            a = b
    return classifier(layers + conv(a, 1280, 1, act=nn.ReLU6), 1280)


def encoder(vocab, width, heads, depth):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, "gelu", batch_first=True)
    body = nn.TransformerEncoder(layer, depth)
    return Tokens(nn.Embedding(vocab, width), body, lambda h: h.mean(1), nn.Linear(width, 10))


def dense(*widths):
    layers = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def block(a, b):
    return [nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)]


MODELS = {
    "mlp": lambda: dense(784, 512, 256, 10),
    "convnet": lambda: nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(3136, 10)),
    "resnet18": lambda: resnet([2, 2, 2, 2], False),
    "resnet50": lambda: resnet([3, 4, 6, 3], True),
    "mobilenet": mobilenet,
    "encoder": lambda: encoder(8000, 256, 4, 4),
    "bert": lambda: encoder(30000, 768, 12, 12),
    "lstm": lambda: Tokens(
        nn.Embedding(8000, 128), nn.LSTM(128, 128, 2, batch_first=True), lambda h: h[0][:, -1], nn.Linear(128, 10)
    ),
    "ctr": lambda: Tokens(
        nn.Embedding(1_000_000, 16, sparse=True), nn.Flatten(), nn.Identity(), dense(416, 128, 64, 10)
    ),
}


def prepare(name, x, mode):
    model, x = MODELS[name](), torch.tensor(x)
    if x.ndim == 4:
        model, x = (t.to(memory_format=torch.channels_last) for t in (model, x))
    settings = {"compile": "default", "graphs": "reduce-overhead"}
    return model, (torch.compile(model, mode=settings[mode]) if mode in settings else model), x


def train(name, x, y, mode):
    model, call, x = prepare(name, x, mode)
    y, parameters = torch.tensor(y), list(model.parameters())
    if name in ("resnet18", "mobilenet"):
        optimizers = [torch.optim.SGD(parameters, 1e-3, 0.9, fused=True)]
    elif name == "ctr":
        optimizers = [torch.optim.SparseAdam(parameters[:1], 1e-4), torch.optim.Adam(parameters[1:], 1e-4, fused=True)]
    else:
        optimizers = [torch.optim.Adam(parameters, 1e-4, fused=True)]

    def step():
        loss = F.cross_entropy(call(x), y)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def infer(name, x, mode):
    model, call, x = prepare(name, x, mode)
    model.eval()
    return torch.no_grad()(lambda: call(x).sum().item())


def chain(name, x):
    weight = torch.eye(x.shape[-1], requires_grad=True)
    bias, shift = torch.full(x.shape[-1:], 1e-3, requires_grad=True), torch.tensor(0.01)
    link = {
        "scale": lambda h: torch.add(shift, h, alpha=1.0001),
        "matmul": lambda h: h @ weight,
        "linear": lambda h: h @ weight + bias,
    }[name]

    def step():
        h = leaf = torch.tensor(x, requires_grad=True)
        for _ in range(1000):
            h = link(h)
        h.sum().backward()
        return leaf.grad.sum().item()

    return step
