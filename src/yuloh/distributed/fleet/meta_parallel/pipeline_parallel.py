"""Running a pipeline: micro-batches go forward from stage to stage, and their gradients come back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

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

__all__ = ["PipelineParallel", "PipelineParallelWithInterleave"]


def _tracked(nest: Any) -> list[Tensor]:
    return [item for item in flatten(nest) if isinstance(item, Tensor) and not item.stop_gradient]


def _overwritable(item: Any) -> Any:
    return item.clone() if isinstance(item, Tensor) else item


def _travelling(item: Any) -> Any:
    """A tensor without its history or name. Any that wanted a gradient still does, each for itself."""
    if not isinstance(item, Tensor):
        return item
    twin = wrap(item._data, item._spec.device)
    twin.stop_gradient = item.stop_gradient
    return twin


class _Turn(NamedTuple):
    """One micro-batch's way through one of this stage's chunks."""

    batch: int
    chunk: int


class _Pass(NamedTuple):
    wanting: list[Tensor]  # the inputs whose gradients the stage before wants
    outputs: Any
    labels: Any  # at the end of the model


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
        self.num_model_chunks = layers.get_num_virtual_stages()
        # Virtual stages form a ring, in which one neighbour may send both ways at once.
        self._onward, self._backward_link = self.pp_group.twin(), self.pp_group.twin()
        self._before, self._after = ((self.stage_id + step) % self.num_stages for step in (-1, 1))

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

    def _turns(self) -> list[_Turn]:
        """In the order of the forward passes: as many micro-batches as there are stages go through each chunk."""
        if self.num_model_chunks > 1 and self.accumulate_steps % self.num_stages:
            raise ValueError(
                f"(InvalidArgument) with virtual stages, accumulate_steps={self.accumulate_steps} must be a multiple "
                f"of pp_degree={self.num_stages}"
            )
        turns = (_Turn(b, c) for b in range(self.accumulate_steps) for c in range(self.num_model_chunks))
        return sorted(turns, key=lambda turn: (turn.batch // self.num_stages, turn.chunk))

    def _begins(self, turn: _Turn) -> bool:
        return self.is_pipeline_first_stage() and turn.chunk == 0

    def _ends(self, turn: _Turn) -> bool:
        return self.is_pipeline_last_stage() and turn.chunk == self.num_model_chunks - 1

    def _forward_passes(self, data: Any) -> Iterator[tuple[_Turn, _Pass]]:
        batches, read = self._micro_batches(data), {}
        for turn in self._turns():
            if turn.chunk == 0:
                read[turn.batch] = next(batches)
            (inputs, labels), wanting = read[turn.batch], []
            if turn.chunk == self.num_model_chunks - 1:
                del read[turn.batch]
            if not self._begins(turn):
                wanting = _tracked(inputs := self._onward.receive_object(self._before))
                inputs = map_structure(_overwritable, inputs)
            outputs = self._layers(inputs, **{"chunk_id": turn.chunk} if self.num_model_chunks > 1 else {})
            if not self._ends(turn):
                self._onward.send_object(map_structure(_travelling, outputs), self._after)
            yield turn, _Pass(wanting, outputs, labels)

    def _backward(self, turn: _Turn, done: _Pass) -> None:
        if self._ends(turn):
            done.outputs.backward()
        else:
            pairs = zip(_tracked(done.outputs), self._backward_link.receive_object(self._after), strict=True)
            used = [(output, gradient) for output, gradient in pairs if gradient is not None]
            run_backward([pair[0] for pair in used], [pair[1] for pair in used], retain_graph=False)
        if not self._begins(turn):
            self._backward_link.send_object([_travelling(x.grad) for x in done.wanting], self._before)

    def _loss(self, outputs: Any, labels: Any, index: int) -> Tensor:
        if (loss_fn := self._layers._loss_fn[index]) is None:
            raise ValueError("(InvalidArgument) the PipelineLayer has no loss_fn")
        return loss_fn(outputs, labels)

    def _shared_loss(self, losses: list[Tensor], apart: bool = False) -> Tensor:
        """The last stage's losses or their mean, on every stage."""
        finish_tasks()
        joined = self._onward.broadcast_object(stack(losses) if losses else None, self.num_stages - 1)
        return joined if apart else joined.mean(0)

    def forward_backward_pipeline(
        self, data: Any, scaler: Any = None, loss_fn_idx: int = 0, return_micro_batch_loss: bool = False
    ) -> Tensor:
        """Add the gradients of the micro-batches' mean loss, and give that loss."""
        chunks, later_stages = self.num_model_chunks, self.num_stages - self.stage_id - 1
        ahead = later_stages if chunks == 1 else 2 * later_stages + (chunks - 1) * self.num_stages  # to keep them busy
        backward_turns = (turn._replace(chunk=chunks - 1 - turn.chunk) for turn in self._turns())
        waiting, losses = dict[_Turn, _Pass](), []
        with self.no_sync():
            for turn, done in self._forward_passes(data):
                if self._ends(turn):
                    losses.append((loss := self._loss(done.outputs, done.labels, loss_fn_idx)).detach())
                    done = done._replace(outputs=(scaler.scale(loss) if scaler else loss) / self.accumulate_steps)
                waiting[turn] = done
                if len(waiting) > ahead:
                    self._backward(due := next(backward_turns), waiting.pop(due))
            for due in backward_turns:
                self._backward(due, waiting.pop(due))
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
            passes = [done for turn, done in self._forward_passes(data) if turn.chunk == self.num_model_chunks - 1]
            if compute_loss:
                mine = passes if self.is_pipeline_last_stage() else []
                return self._shared_loss([self._loss(done.outputs, done.labels, loss_fn_idx) for done in mine])
        finish_tasks()
        return [done.outputs for done in passes]


PipelineParallelWithInterleave = PipelineParallel
