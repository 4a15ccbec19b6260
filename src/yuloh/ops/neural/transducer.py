"""The loss of a recurrent transducer (Graves, 2012): a label's likelihood, summed over its alignments."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.neural.ctc import NEVER, shifted
from yuloh.ops.neural.formulas import reduced, scale_gradient
from yuloh.ops.neural.lookup import checked_ids

__all__ = ["rnnt_loss"]


def _advance(states: list[Value], items: list[Value], constants: list[Value]) -> tuple[list[Value], list[Value]]:
    """To the next diagonal of the lattice, by a blank that uses up a frame or by the next symbol of the label."""
    (paths,), (blanks, symbols) = states, items
    return [E.squeeze(E.logsumexp(E.stack([paths + blanks, shifted(paths + symbols, 1, NEVER)]), 0), 0)], []


@operator("warprnnt", names={"input": "input", "label": "label"}, outputs=["loss"])
def rnnt_loss(
    input: Value,
    label: Value,
    input_lengths: Value,
    label_lengths: Value,
    blank: int = 0,
    fastemit_lambda: Operand = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Value:
    """The loss of log-probabilities [batch, time, width + 1, classes] for padded labels [batch, width].

    `fastemit_lambda` strengthens the gradient of symbols over that of blanks (Yu et al., 2021), and leaves the loss.
    """
    given = (input, label, input_lengths, label_lengths)
    if input.ndim != 4 or label.shape != (input.shape[0], input.shape[2] - 1):
        raise ValueError(f"shapes {', '.join(str(list(x.shape)) for x in given)} are not those of a lattice and labels")
    batch, steps, states, classes = input.shape
    if not 0 <= blank < classes:
        raise ValueError(f"blank {blank} is outside [0, {classes})")
    frames = E.reshape(checked_ids(input_lengths, steps + 1, "input length"), (batch, 1))
    lengths = E.reshape(checked_ids(label_lengths, states, "label length"), (batch, 1))
    grid = (steps + states - 1, batch, states)  # diagonals, on each of which time + state is the same
    sample, state = E.iota(grid, 1), E.iota(grid, 2)
    time, emitting = E.iota(grid, 0) - state, state < lengths
    following = checked_ids(E.where(emitting, E.pad(label, [(0, 0), (0, 1)]), blank), classes, "label")
    scores = E.cast(input, E.FLOAT64 if input.dtype == E.FLOAT64 else E.FLOAT32)

    def along_diagonals(symbol: Value, allowed: Value) -> Value:
        found = E.gather(scores, [sample, E.minimum(E.maximum(time, 0), steps - 1), state, symbol])
        return E.where(allowed & (time >= 0) & (time < frames), E.maximum(found, NEVER), NEVER)

    blanks = along_diagonals(E.constant(blank, E.INT64), state <= lengths)
    symbols = scale_gradient(along_diagonals(following, emitting), 1 + E.cast(fastemit_lambda, scores.dtype))
    start = E.broadcast_to(E.where(E.equal(E.iota(grid[1:], 1), 0), 0, E.cast(NEVER, scores.dtype)), grid[1:])
    (history,), _ = E.scan(_advance, [start], [blanks, symbols])
    losses = -E.gather(history, [frames + lengths, E.iota((batch, 1)), lengths])
    return E.cast(reduced(E.squeeze(losses, 1), reduction), E.inexact(input).dtype)
