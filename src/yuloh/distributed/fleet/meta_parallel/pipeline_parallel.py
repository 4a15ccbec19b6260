"""Running a pipeline: micro-batches go forward from stage to stage, and their gradients come back."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from yuloh.core.mode import using_mode
from yuloh.core.tape import run_backward
from yuloh.core.tensor import Tensor, wrap
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.meta_parallel.parallel_layers.pp_layers import PipelineLayer
from yuloh.distributed.fleet.meta_parallel.tensor_parallel import TensorParallel
from yuloh.distributed.fleet.strategy import DistributedStrategy
from yuloh.distributed.group import finish_tasks
from yuloh.ops.array import stack
from yuloh.utils.structure import flatten, map_structure

__all__ = ["PipelineParallel"]


def _tracked(nest: Any) -> list[Tensor]:
    return [item for item in flatten(nest) if isinstance(item, Tensor) and not item.stop_gradient]


def _travelling(item: Any) -> Any:
    """A tensor without its history or name. Any that wanted a gradient still does, each for itself."""
    if not isinstance(item, Tensor):
        return item
    twin = wrap(item._data)
    twin.stop_gradient = item.stop_gradient
    return twin


class PipelineParallel(TensorParallel):
    """Trains a `PipelineLayer` on `accumulate_steps` micro-batches, alternating one forward and one backward pass.

    A batch is a pair of inputs, which the first stage reads, and labels, which the last reads. Each is a tensor or a
    tuple of them, to be cut along the first axis, or a list of micro-batches. An iterator may give the pairs instead.
    """

    def __init__(self, layers: PipelineLayer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> None:
        if not isinstance(layers, PipelineLayer):
            raise TypeError(f"(InvalidType) pipeline parallelism needs a PipelineLayer, got {type(layers).__name__}")
        super().__init__(layers, hcg, strategy)
        self.pp_group = hcg.get_pipe_parallel_group()
        self.stage_id, self.num_stages = self.pp_group.rank, self.pp_group.nranks
        self.accumulate_steps = strategy.pipeline_configs["accumulate_steps"]
        self.micro_batch_size = strategy.pipeline_configs["micro_batch_size"]
        if self.accumulate_steps < 1:
            raise ValueError(f"(InvalidArgument) accumulate_steps must be positive, got {self.accumulate_steps}")
        self._link = self.pp_group.twin()

    def is_pipeline_first_stage(self, ignore_virtual: bool = False) -> bool:
        return self.stage_id == 0

    def is_pipeline_last_stage(self, ignore_virtual: bool = False) -> bool:
        return self.stage_id == self.num_stages - 1

    def _part(self, item: Any, step: int) -> Any:
        if isinstance(item, tuple):
            return tuple(self._part(member, step) for member in item)
        if isinstance(item, dict):
            return {key: self._part(member, step) for key, member in item.items()}
        if item is None:
            return None
        size = 1 if isinstance(item, list) else self.micro_batch_size
        if len(item) != size * self.accumulate_steps:
            raise ValueError(
                f"(InvalidArgument) a batch of {len(item)} is not accumulate_steps={self.accumulate_steps} "
                f"micro-batches of {size}"
            )
        return item[step] if isinstance(item, list) else item[step * size : (step + 1) * size]

    def _micro_batches(self, data: Any) -> Iterator[tuple[Any, Any]]:
        first, last = self.is_pipeline_first_stage(), self.is_pipeline_last_stage()
        for step in range(self.accumulate_steps):
            if isinstance(data, Iterator):
                yield next(data)
            else:
                yield self._part(data[0], step) if first else None, self._part(data[1], step) if last else None

    def _forward(self, inputs: Any) -> tuple[list[Tensor], Any]:
        """Run this stage. Gives the tensors whose gradients the one before it wants, and the results."""
        wanting = []
        if not self.is_pipeline_first_stage():
            inputs = self._link.receive_object(self.stage_id - 1)
            wanting = _tracked(inputs)
            inputs = map_structure(
                lambda x: x.clone() if isinstance(x, Tensor) else x, inputs
            )  # layers may overwrite it
        outputs = self._layers(inputs)
        if not self.is_pipeline_last_stage():
            self._link.send_object(map_structure(_travelling, outputs), self.stage_id + 1)
        return wanting, outputs

    def _backward(self, wanting: list[Tensor], outputs: Any) -> None:
        if self.is_pipeline_last_stage():
            outputs.backward()
        else:
            pairs = zip(_tracked(outputs), self._link.receive_object(self.stage_id + 1), strict=True)
            used = [(output, gradient) for output, gradient in pairs if gradient is not None]
            run_backward([pair[0] for pair in used], [pair[1] for pair in used], retain_graph=False)
        if not self.is_pipeline_first_stage():
            self._link.send_object([_travelling(x.grad) for x in wanting], self.stage_id - 1)

    def _loss(self, outputs: Any, labels: Any, index: int) -> Tensor:
        if (loss_fn := self._layers._loss_fn[index]) is None:
            raise ValueError("(InvalidArgument) the PipelineLayer has no loss_fn")
        return loss_fn(outputs, labels)

    def _shared_loss(self, losses: list[Tensor], apart: bool = False) -> Tensor:
        """The last stage's losses or their mean, on every stage."""
        finish_tasks()
        joined = self._link.broadcast_object(stack(losses) if losses else None, self.num_stages - 1)
        return joined if apart else joined.mean(0)

    def forward_backward_pipeline(
        self, data: Any, scaler: Any = None, loss_fn_idx: int = 0, return_micro_batch_loss: bool = False
    ) -> Tensor:
        """Add the gradients of the micro-batches' mean loss, and give that loss."""
        waiting: collections.deque[tuple[list[Tensor], Any]] = collections.deque()
        losses = []
        with self.no_sync():
            for inputs, labels in self._micro_batches(data):
                wanting, outputs = self._forward(inputs)
                if self.is_pipeline_last_stage():
                    losses.append((loss := self._loss(outputs, labels, loss_fn_idx)).detach())
                    outputs = (scaler.scale(loss) if scaler else loss) / self.accumulate_steps
                waiting.append((wanting, outputs))
                if len(waiting) == self.num_stages - self.stage_id:  # enough are under way to keep later stages busy
                    self._backward(*waiting.popleft())
            while waiting:
                self._backward(*waiting.popleft())
        self._layers.allreduce_shared_weight_gradients()
        if self._reducer and self.grad_need_sync:
            self._reducer.finish()
        return self._shared_loss(losses, return_micro_batch_loss)

    def train_batch(
        self,
        data: Any,
        optimizer: Any,
        lr_scheduler: Any = None,
        scaler: Any = None,
        loss_fn_idx: int = 0,
        return_micro_batch_loss: bool = False,
    ) -> Tensor:
        """One step of training. Every stage gets the loss."""
        self._layers.train()
        loss = self.forward_backward_pipeline(data, scaler, loss_fn_idx, return_micro_batch_loss)
        if scaler:
            scaler.step(optimizer)
            scaler.update()
        else:
            optimizer.step()
        optimizer.clear_grad()
        if lr_scheduler:
            lr_scheduler.step()
        return loss

    def eval_batch(self, data: Any, compute_loss: bool = False, loss_fn_idx: int = 0) -> Any:
        """The mean loss or, without `compute_loss`, this stage's results for each micro-batch."""
        self._layers.eval()
        with using_mode(grad=False):
            results = [(self._forward(inputs)[1], labels) for inputs, labels in self._micro_batches(data)]
            if compute_loss:
                mine = results if self.is_pipeline_last_stage() else []
                return self._shared_loss([self._loss(*pair, loss_fn_idx) for pair in mine])
        finish_tasks()
        return [outputs for outputs, _ in results]
