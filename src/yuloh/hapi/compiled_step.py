"""The step that `Model.fit` compiles: forward, backward and the update, as one program."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor, nn
from yuloh.jit import StaticFunction
from yuloh.lists import as_list

EAGER_STEPS = 10  # a shorter run would not repay the compilation


def _step(
    network: nn.Layer, loss: Any, optimizer: Any, inputs: list[Tensor], labels: list[Tensor]
) -> tuple[list[Any], list[Tensor]]:
    outputs = as_list(network(*inputs))
    losses = as_list(loss(*outputs, *labels))
    sum(losses[1:], losses[0]).backward()
    optimizer.step()
    optimizer.clear_grad()
    return outputs, losses


class CompiledStep(StaticFunction):
    """Nobody asked for this compilation, so where it is not safe the step is wholly eager."""

    tries_parts = False

    def __init__(self) -> None:
        super().__init__(_step)
