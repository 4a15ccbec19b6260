"""The tasks. Each yields the name of an aspect and a function that observes it, in the model's own folder."""

import contextlib
import os
import pickle
import shutil
import time as clock
from pathlib import Path

import numpy as np
from subjects import PROGRAMS, Feed, generator, settled

import paddle
from paddle.utils import flatten, map_structure

SIDE = paddle.__name__
FORMAT = os.environ["MODEL_FORMAT"]
DESCENT = 0.002  # the share of the loss that a step of plain descent should remove


def arrays(results):
    kinds = paddle.Tensor | np.ndarray | np.generic | int | float
    return [
        np.array(x.numpy() if isinstance(x, paddle.Tensor) else x) for x in flatten(results) if isinstance(x, kinds)
    ]


def prepared(build, large):
    subject = build(large)
    settled(subject.layer).train()
    return subject


@contextlib.contextmanager
def restored(layer):
    state = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
    try:
        yield
    finally:
        layer.set_state_dict(state)


def optimizer_of(subject, rate):
    parameters = [parameter for parameter in subject.layer.parameters() if not parameter.stop_gradient]
    return getattr(paddle.optimizer, subject.optimizer)(learning_rate=rate, parameters=parameters)


def predicted(side):
    """What the Predictor makes of the file that one side has saved."""
    feeds = pickle.loads(Path(side, "feeds").read_bytes())
    config = paddle.inference.Config(f"{side}/model{FORMAT}", f"{side}/model.pdiparams")
    if SIDE == "paddle":  # its passes are not what is being checked, and some of them fail
        config.switch_ir_optim(False)
        config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


class Trial:
    """A model on its way through the aspects."""

    def __init__(self, build):
        self.build, self.subject, self.is_trained = build, None, False

    def loss(self):
        self.subject = prepared(self.build, large=False)
        self.before = self.subject.loss(self.subject.layer)
        return arrays(self.before)

    def gradients(self):
        """The norm of each parameter's gradient. Its part along a random direction is kept too."""
        self.before.backward()
        sketches = []
        for name, parameter in sorted(dict(self.subject.layer.named_parameters()).items()):
            gradient = np.zeros(1) if parameter.grad is None else parameter.grad.numpy().real.astype("float64").ravel()
            sketches.append(
                [np.linalg.norm(gradient), gradient[:4096] @ generator(name).randn(min(gradient.size, 4096))]
            )
        self.norms, self.parts = np.transpose(sketches)
        self.is_trained = True
        return [np.linalg.norm(self.norms, keepdims=True)] if self.subject.is_touchy else [self.norms]

    def step(self):
        rate = DESCENT * abs(self.before.item()) / (self.norms @ self.norms)
        optimizer = optimizer_of(self.subject, float(rate) if self.subject.optimizer == "Momentum" else 1e-5)
        with restored(self.subject.layer):  # so that the rounding of the gradients does not blur what follows
            optimizer.step()
            optimizer.clear_grad()
            return arrays(self.subject.loss(self.subject.layer))

    def evaluation(self):
        self.subject.layer.eval()
        self.deployed = self.subject.deployed(self.subject.layer)
        feeds = [leaf for leaf in flatten(self.subject.feeds) if isinstance(leaf, Feed)]
        self.names = {feed: f"x{index}" for index, feed in enumerate(feeds)}
        self.feeds = {name: feed.array for feed, name in self.names.items()}
        with paddle.no_grad():
            return arrays(self.deployed(*self.arguments(lambda feed: paddle.to_tensor(feed.array))))

    def arguments(self, convert):
        return map_structure(lambda leaf: convert(leaf) if isinstance(leaf, Feed) else leaf, self.subject.feeds)

    def reloaded(self):
        spec = self.arguments(lambda feed: paddle.static.InputSpec(feed.shape, feed.array.dtype, self.names[feed]))
        paddle.jit.save(self.deployed, "paddle/model" if SIDE == "paddle" else f"yuloh/model{FORMAT}", spec)
        Path(SIDE, "feeds").write_bytes(pickle.dumps(self.feeds))
        return arrays(paddle.jit.load(f"{SIDE}/model")(*map(paddle.to_tensor, self.feeds.values())))

    def compiled(self):
        layer = self.subject.layer
        with restored(layer), contextlib.ExitStack() as cleanup:
            cleanup.callback(paddle.jit.to_static(layer).forward.rollback)
            (loss := self.subject.loss(layer)).backward()
            print(Path.cwd().name, paddle.jit.explain(layer))
        return arrays(loss)


def has_saved(side):
    return Path(side, "feeds").exists()


def check(build):
    shutil.rmtree(SIDE, ignore_errors=True)
    np.random.seed(0)
    if build in PROGRAMS.values():
        yield "figures", lambda: arrays(build())
        return
    trial = Trial(build)
    yield "loss", trial.loss
    if hasattr(trial, "before"):
        yield "gradients", trial.gradients
    if trial.is_trained:
        if not trial.subject.is_touchy:
            yield "their directions", lambda: [trial.parts]
        yield "loss after a step", trial.step
        if SIDE == "yuloh":
            yield "to_static", trial.compiled
    if not (subject := trial.subject):
        return
    subject.layer.eval()
    for name, use in subject.uses.items():
        yield name, lambda use=use: arrays(use(subject.layer))
    if subject.feeds:
        yield "evaluation", trial.evaluation
        yield "jit.load", trial.reloaded
        if has_saved(SIDE):
            yield "Predictor", lambda: predicted(SIDE)
    if SIDE == "yuloh" and has_saved("paddle"):
        yield "Paddle's file", lambda: predicted("paddle")


def cross(_):
    if has_saved("yuloh"):
        yield "our file on Paddle", lambda: predicted("yuloh")


def time(build):
    def step_seconds():
        """The least of a few steps. The first, which compiles, is never that."""
        subject = prepared(build, large=True)
        optimizer, seconds = optimizer_of(subject, 1e-9), []
        while len(seconds) < 2 or (sum(seconds[1:]) < 0.5 and len(seconds) < 20):
            start = clock.perf_counter()
            subject.loss(subject.layer).backward()
            optimizer.step()
            optimizer.clear_grad()
            seconds.append(clock.perf_counter() - start)
        return min(seconds)

    yield "step", step_seconds
