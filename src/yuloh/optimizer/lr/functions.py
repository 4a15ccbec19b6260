"""Schedules as functions, which in static mode give a variable."""

from __future__ import annotations

from yuloh.core.mode import current_mode
from yuloh.core.tensor import Tensor
from yuloh.ops.math import increment, minimum
from yuloh.optimizer.lr.decay import NoamDecay


def noam_decay(d_model: int, warmup_steps: int, learning_rate: float | Tensor = 1.0) -> NoamDecay | Tensor:
    """A `NoamDecay`, or in static mode its rate for the count of runs so far, this one included."""
    if current_mode().recorder is None:
        return NoamDecay(d_model, warmup_steps, float(learning_rate))
    from yuloh.static import create_global_var  # eager scripts need not load it

    step = increment(create_global_var([1], 0, "int64", persistable=True)).astype("float32")
    return learning_rate * d_model**-0.5 * minimum(step * warmup_steps**-1.5, step**-0.5)
