"""Deep gradient compression: only the largest entries of a gradient are sent, and the rest wait and build up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.updates import Step, rule

__all__ = ["dgc", "dgc_momentum"]

NO_DECAY, L1_DECAY, L2_DECAY = range(3)


def counts_sent(size: int, sparsity: Sequence[float]) -> list[int]:
    """How many entries are sent at each stage of the ramp."""
    if not sparsity or not all(0 <= share < 1 for share in sparsity):
        raise ValueError(f"sparsity must list shares in [0, 1), got {list(sparsity)}")
    return [max(int(size * (1 - share)), 1) for share in sparsity]


def _largest(values: np.ndarray, count: np.ndarray, room: int) -> list[np.ndarray]:
    is_sent, encoded = np.zeros(len(values), bool), np.zeros((2, room), np.float32)
    if k := int(count):
        sizes = values.view(np.int32) & 0x7FFFFFFF  # in the order of the magnitudes, with NaN above all
        least = np.partition(sizes, -k)[-k]
        np.greater(sizes, least, out=is_sent)
        is_sent[np.flatnonzero(sizes == least)[: k - np.count_nonzero(is_sent)]] = True
        positions = np.flatnonzero(is_sent)
        encoded[0, :k], encoded[1, :k] = positions.astype(np.uint32).view(np.float32), values[positions]
    return [is_sent, encoded]


_LARGEST = E.Primitive(
    "largest_entries",
    lambda values, count, room: [E.Type(values.shape, E.BOOL), E.Type((2, room), E.FLOAT32)],
    _largest,
    multiple=True,
)


@operator(
    "dgc",
    names={"encoded": "EncodeGrad", "k": "k", "current_step": "current_step", "nranks": "nranks"},
    outputs=("Grad_out", "UOut", "VOut", "EncodeGradOut", "kOut"),
    updates=["u", "v", "encoded", "k"],
)
def dgc(
    u: Value,
    v: Value,
    encoded: Value,
    k: Value,
    grad: Value,
    param: Value,
    current_step: Operand,
    rampup_begin_step: Operand,
    nranks: Operand,
    m: float = 0.9,
    use_nesterov: bool = False,
    sparsity: Sequence[float] = (0.999,),
    rampup_step: float = 1,
    regular_coeff: float = 0.0,
    regular_type: int = NO_DECAY,
) -> Sequence[Value]:
    """Gives `nranks * grad` plus the decay. From `rampup_begin_step` on, it also adds that to the velocity `u`, and
    `u` to the backlog `v`, whose `k` largest entries it moves into `encoded`: the bits of their positions, then values.
    """
    if {x.type for x in (u, v, grad, param)} != {E.Type(param.shape, E.FLOAT32)}:
        raise ValueError(
            f"expected four float32 tensors of one shape, got {[str(x.type) for x in (u, v, grad, param)]}"
        )
    if max(counts := counts_sent(param.size, sparsity)) > encoded.shape[-1]:
        raise ValueError(f"{max(counts)} entries do not fit into shape {list(encoded.shape)}")
    decay: Any = [0, E.cast(param > 0, E.FLOAT32) - E.cast(param < 0, E.FLOAT32), param][regular_type]
    grad = E.reshape(E.cast(nranks, E.FLOAT32), ()) * grad + regular_coeff * decay

    elapsed = E.reshape(E.cast(current_step, E.FLOAT64) - E.cast(rampup_begin_step, E.FLOAT64), ())
    count = E.constant(0, E.INT64)
    for stage, size in enumerate(counts):
        count = E.where(elapsed * len(counts) >= stage * rampup_step, size, count)

    velocity = m * (u + grad) if use_nesterov else m * u + grad
    backlog = v + velocity + grad if use_nesterov else v + velocity
    is_sent, encoded = _LARGEST.results(E.reshape(backlog, [param.size]), count, room=encoded.shape[-1])
    # An entry that is sent also loses its momentum, which by now is stale.
    is_sent = E.reshape(is_sent, param.shape)
    u, v = (E.where(is_sent, 0, E.where(elapsed >= 0, new, old)) for new, old in ((velocity, u), (backlog, v)))
    return grad, u, v, encoded, E.reshape(count, k.shape)


@rule("dgc_momentum", "velocity")
def dgc_momentum(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    velocity: Value,
    current_step: Operand,
    rampup_begin_step: Operand,
    nranks: Operand,
    mu: Operand,
    master_param: Value | None = None,
    use_nesterov: bool = False,
) -> Sequence[Value | None]:
    """Momentum on `grad / nranks` before `rampup_begin_step`. From then on plain SGD, since `dgc` has the momentum."""
    step = Step(param, grad, master_param)
    grad, mu = step.grad / step.scalar(nranks), step.scalar(mu)
    is_early = E.reshape(E.less(current_step, rampup_begin_step), ())
    new = mu * step.read(velocity) + grad
    direction = E.where(is_early, grad + mu * new if use_nesterov else new, grad)
    return [*step.descended(step.scalar(learning_rate) * direction), E.where(is_early, new, velocity)]
