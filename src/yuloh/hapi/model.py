"""Ready-made loops for training, evaluating and running a network."""

from __future__ import annotations

import inspect
import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import yuloh
from yuloh import nn
from yuloh.core.conversion import as_tensor
from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor
from yuloh.distributed import get_world_size
from yuloh.formats.files import all_or_none
from yuloh.hapi.callbacks import Callback, CallbackList, EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger
from yuloh.hapi.compiled_step import EAGER_STEPS, CompiledStep
from yuloh.hapi.model_summary import summary
from yuloh.hapi.precision import Precision
from yuloh.hapi.programs import Programs
from yuloh.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from yuloh.io.checks import require, require_positive
from yuloh.lists import as_list, leaves
from yuloh.metric import Metric
from yuloh.nn.initializer.initializer import in_static_mode
from yuloh.optimizer.groups import is_variable
from yuloh.static import InputSpec

Callbacks = Callback | Sequence[Callback] | None
Specs = InputSpec | Sequence[InputSpec] | Mapping[str, InputSpec] | None


def _loader(
    data: Any, batch_size: int, num_workers: int, shuffle: bool = False, drop_last: bool = False, shared: bool = False
) -> Any:
    """Batches of a dataset or, if `shared`, of this rank's part of it. Anything else is taken to give batches."""
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=num_workers)
    if isinstance(data, Dataset):
        ranks, rank = (None, None) if shared else (1, 0)
        sampler = DistributedBatchSampler(data, batch_size, ranks, rank, shuffle, drop_last)
        return DataLoader(data, batch_sampler=sampler, num_workers=num_workers)
    return data


def _steps(loader: Any, limit: int | None = None) -> int | None:
    try:
        return len(loader) if limit is None else min(len(loader), limit)
    except TypeError:
        return None


@using_mode(recorder=None)
def _tensors(items: Any) -> list[Tensor]:
    return [as_tensor(item) for item in as_list(items)]


@using_mode(recorder=None)
def _on_host(tensor: Any) -> Any:
    if not isinstance(tensor, Tensor):
        return tensor
    return (tensor.astype("float32") if tensor.dtype is yuloh.bfloat16 else tensor).numpy()


def _state_of(owner: Any) -> dict[str, Any]:
    return {key: item.get_value() if is_variable(item) else item for key, item in owner.state_dict().items()}


class Model:
    """A network with its optimizer, loss and metrics.

    A sample's first fields are the network's inputs, and the rest are labels. There are as many inputs as `inputs`
    describes, or else as `forward` has positional parameters. Losses and metrics get the outputs, then the labels.
    """

    def __init__(self, network: nn.Layer, inputs: Specs = None, labels: Specs = None) -> None:
        self.network, self.mode, self.stop_training = network, "train", False
        parameters = inspect.signature(network.forward).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._inputs = (
            [inputs[name] for name in names if name in inputs] if isinstance(inputs, Mapping) else as_list(inputs)
        )
        self._labels = as_list(labels)
        self._input_count = len(self._inputs) or len(names) or 1
        self._last_inputs: list[Tensor] = []
        self._accumulating = False  # whether there are gradients that no update has used
        self._programs = Programs(self._inputs) if in_static_mode() else None
        self.prepare()

    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | Mapping[str, Any] | None = None,
    ) -> None:
        """Choose how to train. `amp_configs` is a level of mixed precision, or `auto_cast` and `GradScaler` options."""
        if loss is not None and not callable(loss):
            raise TypeError(f"the loss must be a layer or a function, got {type(loss).__name__}")
        for metric in as_list(metrics):
            require(isinstance(metric, Metric), f"a metric must be a paddle.metric.Metric, got {type(metric).__name__}")
        self._precision = Precision(amp_configs)
        if self._programs and (self._precision.level != "O0" or get_world_size() > 1):
            raise NotImplementedError("(Unimplemented) Model: amp_configs and several ranks need dynamic mode")
        self._precision.decorate(self.network, optimizer)
        if optimizer is not None and get_world_size() > 1 and not isinstance(self.network, yuloh.DataParallel):
            yuloh.DataParallel(self.network)  # from now on, backward averages the network's gradients
        self._optimizer, self._loss, self._metrics = optimizer, loss, as_list(metrics)
        self._compiled_step: CompiledStep | None = None

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.network.parameters(*args, **kwargs)

    def _forward(self, mode: str, inputs: Any, labels: Any = ()) -> tuple[list[Any], list[Tensor]]:
        """The outputs and the losses. A program that trains also updates the weights."""
        self.mode, self._last_inputs = mode, _tensors(inputs)
        self.network.train() if mode == "train" else self.network.eval()
        if self._programs:
            return self._programs.run((mode, self._loss, self._optimizer), self._record, self._last_inputs, [*labels])
        with self._precision.casting():
            return self._compute(self._last_inputs, labels)

    def _compute(self, inputs: list[Tensor], labels: list[Tensor]) -> tuple[list[Any], list[Tensor]]:
        outputs = as_list(self.network(*inputs))
        return outputs, [] if self._loss is None or self.mode == "test" else as_list(self._loss(*outputs, *labels))

    def _record(self, inputs: list[Tensor], labels: list[Tensor]) -> tuple[list[Any], list[Tensor]]:
        outputs, losses = self._compute(inputs, labels)
        if self.mode == "train":
            self._optimizer.minimize(sum(losses[1:], losses[0]))
        return outputs, losses

    def _measure(self, outputs: list[Any], labels: list[Tensor], losses: list[Tensor]) -> tuple[list[Any], list[Any]]:
        with using_mode(grad=False, recorder=None):
            measures = [m.update(*map(_on_host, as_list(m.compute(*outputs, *labels)))) for m in self._metrics]
            return list(map(_on_host, losses)), measures

    def _train(self, inputs: Any, labels: Any, update: bool) -> tuple[list[Any], list[Any]]:
        self._require_prepared()
        require(update or not self._programs, "gradients can be accumulated only in dynamic mode")
        labels = _tensors(labels)
        outputs, losses = self._forward("train", inputs, labels)
        if not self._programs:
            self._precision.backward(sum(losses[1:], losses[0]))
            self._accumulating = True
            if update:
                self._update()
        return self._measure(outputs, labels, losses)

    def _train_compiled(self, inputs: Any, labels: Any) -> tuple[list[Any], list[Any]]:
        """`_train` with an update, as one program."""
        self.mode, self._last_inputs, labels = "train", _tensors(inputs), _tensors(labels)
        self.network.train()
        self._compiled_step = self._compiled_step or CompiledStep()
        outputs, losses = self._compiled_step(self.network, self._loss, self._optimizer, self._last_inputs, labels)
        return self._measure(outputs, labels, losses)

    def _require_prepared(self) -> None:
        require(self._optimizer is not None and self._loss is not None, "give prepare() an optimizer and a loss first")

    def _update(self) -> None:
        self._precision.step(self._optimizer)
        self._accumulating = False

    def _eval(self, inputs: Any, labels: Any) -> tuple[list[Any], list[Any]]:
        labels = _tensors(labels)
        with yuloh.no_grad():
            outputs, losses = self._forward("eval", inputs, labels)
        return self._measure(outputs, labels, losses)

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """One step, or without `update` only its gradients. Gives the losses, paired with the metrics if any."""
        losses, measures = self._train(inputs, labels, update)
        return (losses, measures) if measures else losses

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """A batch's losses or metrics, or the pair if there are both."""
        losses, measures = self._eval(inputs, labels)
        return (losses, measures) if losses and measures else losses or measures

    def predict_batch(self, inputs: Any) -> list[np.ndarray]:
        with yuloh.no_grad():
            return list(map(_on_host, self._forward("test", inputs)[0]))

    def _metric_names(self) -> list[str]:
        return ["loss"] * (self._loss is not None) + leaves([metric.name() for metric in self._metrics])

    def _figures(self, losses: list[Any]) -> dict[str, Any]:
        """The latest batch's losses and the metrics so far."""
        values = [[loss.item() if loss.size == 1 else loss for loss in losses]] if losses else []
        return dict(zip(self._metric_names(), values + leaves([metric.accumulate() for metric in self._metrics])))

    def _pass(
        self,
        phase: str,
        batches: Iterable[Any],
        callbacks: CallbackList,
        run: Callable[[int, list[Any], list[Any]], dict[str, Any]],
    ) -> dict[str, Any]:
        """Call `run(step, inputs, labels)` for each batch, and give the last logs."""
        logs: dict[str, Any] = {}
        for metric in self._metrics:
            metric.reset()
        for step, batch in enumerate(batches):
            fields = leaves(batch)
            callbacks.notify(f"{phase}_batch_begin", step, logs)
            logs |= run(step, fields[: self._input_count], fields[self._input_count :])
            logs |= {"step": step, "batch_size": next(iter(getattr(fields[0], "shape", ())), 1)}
            callbacks.notify(f"{phase}_batch_end", step, logs)
            if phase == "train" and self.stop_training:
                break
        return logs

    def _evaluate(self, loader: Any, callbacks: CallbackList, limit: int | None = None) -> dict[str, Any]:
        def run(step: int, inputs: list[Any], labels: list[Any]) -> dict[str, Any]:
            return self._figures(self._eval(inputs, labels)[0])

        callbacks.notify("eval_begin", {"steps": _steps(loader, limit), "metrics": self._metric_names()})
        logs = self._pass("eval", itertools.islice(loader, limit), callbacks, run)
        callbacks.notify("eval_end", logs)
        return logs

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train on a dataset or a loader, for `epochs` or else for `num_iters` batches.

        `batch_size` may be a pair, for training and for evaluation. The gradients of `accumulate_grad_batches` batches
        are added up for each update.
        """
        require(train_data is not None, "fit needs train_data")
        require_positive(eval_freq=eval_freq, accumulate_grad_batches=accumulate_grad_batches)
        self._require_prepared()
        sizes = as_list(batch_size)
        loader = _loader(train_data, sizes[0], num_workers, shuffle, drop_last, shared=True)
        eval_loader = _loader(eval_data, sizes[-1], num_workers)
        steps, remaining, counter = _steps(loader), num_iters, itertools.count()
        require(steps != 0, "the training data makes no batch")
        if num_iters is not None and steps is not None:
            epochs = math.ceil(num_iters / steps)

        is_compilable = accumulate_grad_batches == 1 and self._precision.level == "O0" and not self._programs

        def run(step: int, inputs: list[Any], labels: list[Any]) -> dict[str, Any]:
            update = (step + 1) % accumulate_grad_batches == 0 or step + 1 == steps
            if next(counter) >= EAGER_STEPS and is_compilable:
                return self._figures(self._train_compiled(inputs, labels)[0])
            return self._figures(self._train(inputs, labels, update)[0])

        for callback in (given := as_list(callbacks)):
            if isinstance(callback, EarlyStopping):
                callback.save_dir = save_dir or callback.save_dir
        standard = [ProgBarLogger(log_freq, verbose), ModelCheckpoint(save_freq, save_dir), LRScheduler()]
        params = {"batch_size": sizes[0], "epochs": epochs, "steps": steps, "metrics": self._metric_names()}
        self.stop_training = False
        logs: dict[str, Any] = {}
        with CallbackList(given, standard, self, verbose=verbose, **params) as hooks:
            hooks.notify("train_begin", None)
            for epoch in range(epochs):
                hooks.notify("epoch_begin", epoch, None)
                logs = self._pass("train", itertools.islice(loader, remaining), hooks, run)
                if self._accumulating:  # a stream ends without notice
                    self._update()
                if remaining is not None:
                    remaining -= logs.get("step", -1) + 1
                hooks.notify("epoch_end", epoch, logs)
                if eval_loader is not None and epoch % eval_freq == 0:
                    logs = self._evaluate(eval_loader, hooks)
                if self.stop_training or remaining == 0:
                    break
            hooks.notify("train_end", logs)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """The metrics over all the data, by name. As in Paddle, "loss" is that of the last batch alone."""
        names, standard = self._metric_names(), [ProgBarLogger(log_freq, verbose)]
        with CallbackList(as_list(callbacks), standard, self, verbose=verbose, metrics=names) as hooks:
            logs = self._evaluate(_loader(eval_data, batch_size, num_workers), hooks, num_iters)
        return {name: logs[name] for name in names if name in logs}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[Any]:
        """For each of the network's outputs a tuple of batches, or with `stack_outputs` one array."""
        loader = _loader(test_data, batch_size, num_workers)
        results: list[list[np.ndarray]] = []

        def run(step: int, inputs: list[Any], labels: list[Any]) -> dict[str, Any]:
            results.append(self.predict_batch(inputs))
            return {}

        with CallbackList(
            as_list(callbacks), [ProgBarLogger(100, verbose)], self, verbose=verbose, metrics=[]
        ) as hooks:
            hooks.notify("predict_begin", {"steps": _steps(loader)})
            hooks.notify("predict_end", self._pass("predict", loader, hooks, run))
        return [np.concatenate(batches) if stack_outputs else batches for batches in zip(*results)]

    def _training_state(self) -> dict[str, Any]:
        """What has state besides the network, by the suffix of its file."""
        owners = {".pdopt": self._optimizer, ".pdscaler": self._precision.scaler}
        return {suffix: owner for suffix, owner in owners.items() if owner is not None}

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write the weights to `path` + ".pdparams", and the optimizer's state to `path` + ".pdopt".

        Without `training`, write a model for inference instead, which takes the declared inputs or else the latest.
        """
        if self._programs:
            self._programs.initialize()
        if not training:
            require(
                bool(self._inputs or self._last_inputs), "give Model its inputs, or run it, before saving for inference"
            )
            seen = [InputSpec([None, *tensor.shape[1:]][: tensor.ndim], tensor.dtype) for tensor in self._last_inputs]
            return yuloh.jit.save(self.network, path, self._inputs or seen)
        with all_or_none():
            for suffix, owner in {".pdparams": self.network, **self._training_state()}.items():
                yuloh.save(_state_of(owner), f"{path}{suffix}")

    def load(self, path: str | os.PathLike[str], skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Read what `save` wrote. With `skip_mismatch`, weights that are missing or of another shape are left alone."""
        stem, extension = os.path.splitext(path)
        stem = stem if extension in (".pdparams", ".pdopt") else os.fspath(path)
        require(os.path.exists(f"{stem}.pdparams"), f"there is no file {stem}.pdparams")
        if self._programs:
            self._programs.initialize()
        stored, weights = yuloh.load(f"{stem}.pdparams"), _state_of(self.network)
        for key, weight in weights.items():
            if key in stored and list(stored[key].shape) == weight.shape:
                continue
            found = f"has shape {list(stored[key].shape)}" if key in stored else "is missing"
            problem = f"{key} {found} in {stem}.pdparams, and the network needs shape {list(weight.shape)}"
            if not skip_mismatch:
                raise ValueError(problem)
            warnings.warn(f"skipped: {problem}", stacklevel=2)
            stored[key] = weight
        self.network.set_state_dict(stored)
        for suffix, owner in {} if reset_optimizer else self._training_state().items():
            if os.path.exists(stem + suffix):
                (owner.set_state_dict if owner is self._optimizer else owner.load_state_dict)(yuloh.load(stem + suffix))

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network. By default the inputs are as described, or as last seen."""
        seen = [InputSpec.from_tensor(tensor) for tensor in self._last_inputs]
        return summary(self.network, input_size or self._inputs or seen or None, dtype)
