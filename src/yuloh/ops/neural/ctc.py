"""Connectionist temporal classification: the likelihood of a label sequence, summed over its alignments."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.neural.formulas import nonzero_divisor, reduced, scale_gradient
from yuloh.ops.neural.lookup import checked_ids

__all__ = ["ctc_loss"]

NEVER = -1e30  # stands for log(0), but keeps NaN out of the gradient


def shifted(x: Value, count: int, fill: float) -> Value:
    return E.narrow(E.pad(x, [(0, 0), (count, 0)], fill), 1, 0, x.shape[1])


def _advance(states: list[Value], items: list[Value], constants: list[Value]) -> tuple[list[Value], list[Value]]:
    """One frame on: a path stays on its symbol, moves to the next, or skips a blank between different labels."""
    (paths,), (emitted, running), (may_skip,) = states, items, constants
    ways = E.stack([paths, shifted(paths, 1, NEVER), E.where(may_skip, shifted(paths, 2, NEVER), NEVER)])
    return [E.where(running, E.squeeze(E.logsumexp(ways, 0), 0) + emitted, paths)], []


def _log_likelihood(logits: Value, labels: Value, frames: Value, lengths: Value, blank: int) -> Value:
    """The forward algorithm, over the labels with a blank before, between and after them. Counts are columns."""
    batch, width = labels.shape
    pairs = E.stack([labels, E.full(labels.shape, blank, labels.dtype)], -1)
    symbols = E.pad(E.reshape(pairs, (batch, 2 * width)), [(0, 0), (1, 0)], blank)
    positions = E.iota(symbols.shape, 1)
    emitted = E.maximum(E.gather(E.log_softmax(logits), E.along_axis(symbols, 1), 1), NEVER)
    start = E.broadcast_to(E.where(E.equal(positions, 0), 0, E.cast(NEVER, logits.dtype)), symbols.shape)
    may_skip = E.not_equal(symbols, shifted(symbols, 2, blank))
    (history,), _ = E.scan(_advance, [start], [emitted, E.iota(logits.shape, 0) < frames], [may_skip])
    complete = E.equal(positions, 2 * lengths) | E.equal(positions, 2 * lengths - 1)
    return E.logsumexp(E.where(complete, E.final_state(history), NEVER), 1)


@operator(
    "warpctc",
    names={"log_probs": "Logits", "labels": "Label", "input_lengths": "LogitsLength", "label_lengths": "LabelLength"},
    outputs=("Loss",),
)
def ctc_loss(
    log_probs: Value,
    labels: Value,
    input_lengths: Value,
    label_lengths: Value,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Value:
    """The CTC loss of logits [time, batch, classes], to which a softmax is applied, for padded labels [batch, width].

    The mean is of each loss over its label's length. `norm_by_times` divides only the gradient, by the frames used.
    As in Paddle, a sample with too few frames for its label costs nothing; `zero_infinity` extends that to one that
    logits of minus infinity rule out.
    """
    given = (log_probs, labels, input_lengths, label_lengths)
    if log_probs.ndim != 3 or labels.ndim != 2 or any(x.shape[:1] != log_probs.shape[1:2] for x in given[1:]):
        raise ValueError(
            f"expected shapes [time, batch, classes], [batch, width], [batch] and [batch], "
            f"got {', '.join(str(list(x.shape)) for x in given)}"
        )
    (steps, batch, classes), width = log_probs.shape, labels.shape[1]
    if not 0 <= blank < classes:
        raise ValueError(f"blank {blank} is outside [0, {classes})")
    frames = E.reshape(checked_ids(input_lengths, steps + 1, "input length"), (batch, 1))
    lengths = E.reshape(checked_ids(label_lengths, width + 1, "label length"), (batch, 1))
    present = E.iota(labels.shape, 1) < lengths
    labels = checked_ids(E.where(present, labels, blank), classes, "label")

    logits = E.cast(log_probs, E.FLOAT64 if log_probs.dtype == E.FLOAT64 else E.FLOAT32)
    losses = -_log_likelihood(logits, labels, frames, lengths, blank)
    if norm_by_times:
        losses = scale_gradient(losses, 1 / E.cast(nonzero_divisor(frames), losses.dtype))
    losses = E.where(losses > -NEVER / 2, 0 if zero_infinity else math.inf, losses)
    repeats = E.reduce_sum(E.cast(present & E.equal(labels, shifted(labels, 1, -1)), E.INT64), 1, True)
    losses = E.where(frames < lengths + repeats, 0, losses)
    if reduction == "mean":
        losses = losses / nonzero_divisor(lengths)
    return E.cast(reduced(E.squeeze(losses, 1), reduction), E.inexact(log_probs).dtype)
