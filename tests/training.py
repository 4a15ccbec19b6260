"""A small training run that uses every kind of state: weights, statistics, moments, a schedule and random numbers."""

import hashlib

import numpy as np

import paddle
from paddle import nn


class Run:
    def __init__(self, compiled=False, dropout=0.2):
        self.network = nn.Sequential(
            *(nn.Conv2D(3, 16, 3), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten()),
            *(nn.Dropout(dropout), nn.Linear(256, 64), nn.GELU(), nn.Linear(64, 4)),
        )
        self.schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.CosineAnnealingDecay(0.01, 9), 3, 0, 0.01)
        self.optimizer = paddle.optimizer.AdamW(
            self.schedule, parameters=self.network.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1)
        )
        self.forward = paddle.jit.to_static(self.loss) if compiled else self.loss

    def loss(self, images, labels):
        return nn.functional.cross_entropy(self.network(images), labels)

    def train(self, steps, batch=None):
        for _ in range(steps):
            self.forward(*batch or (paddle.randn([32, 3, 10, 10]), paddle.randint(0, 4, [32]))).backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            self.schedule.step()
        return self

    def save(self, path):
        state = self.network.state_dict(), self.optimizer.state_dict(), paddle.get_rng_state()
        paddle.save(state, path)

    def load(self, path):
        weights, moments, random = paddle.load(path)
        self.network.set_state_dict(weights)
        self.optimizer.set_state_dict(moments)
        paddle.set_rng_state(random)
        return self

    def digest(self):
        arrays = [tensor.numpy() for tensor in self.network.state_dict().values()]
        assert all(np.isfinite(array).all() for array in arrays)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
