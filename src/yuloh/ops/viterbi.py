"""The Viterbi algorithm."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math import argmax

Values = list[Value]


def _advance(states: Values, items: Values, constants: Values) -> tuple[Values, Values]:
    """The best score of a path that ends in each tag, one step on."""
    (best,), (emitted, running), (transitions,) = states, items, constants
    return [E.where(running, E.reduce_max(E.expand_dims(best, 2) + transitions, 1) + emitted, best)], []


def _retrace(states: Values, items: Values, constants: Values) -> tuple[Values, Values]:
    (following,), (best, running), (arrivals,) = states, items, constants
    return [E.where(E.squeeze(running, 1), argmax(best + E.gather(arrivals, [following]), 1), following)], []


@operator("viterbi_decode", outputs=("Scores", "Path"))
def best_paths(potentials: Value, transitions: Value, lengths: Value, include_bos_eos_tag: bool) -> tuple[Value, Value]:
    """The best score of each sequence, and its tags with zeros after its end."""
    if potentials.ndim != 3 or transitions.shape != potentials.shape[2:] * 2 or lengths.shape != potentials.shape[:1]:
        given = ", ".join(str(list(item.shape)) for item in (potentials, transitions, lengths))
        raise ValueError(f"expected shapes [batch, steps, tags], [tags, tags] and [batch], got {given}")
    (batch, steps, tags), transitions = potentials.shape, E.stop_gradient(E.cast(transitions, potentials.dtype))
    if steps < 1 or tags < 1 + include_bos_eos_tag:
        raise ValueError(f"there are too few steps or tags in the shape {list(potentials.shape)}")
    first, rest = E.split(E.swap_axes(E.stop_gradient(potentials), 0, 1), [1, steps - 1])
    start, stop = (E.narrow(transitions, 0, tags - back, 1) if include_bos_eos_tag else 0 for back in (1, 2))
    running = E.iota((steps - 1, batch, 1), 0) + 1 < E.expand_dims(lengths, 1)
    (history,), _ = E.scan(_advance, [E.squeeze(first, 0) + start], [rest, running], [transitions])
    totals, earlier = E.final_state(history) + stop, E.narrow(history, 0, 0, steps - 1)
    (path,), _ = E.scan(_retrace, [argmax(totals, 1)], [earlier, running], [E.swap_axes(transitions)], reverse=True)
    return E.reduce_max(totals, 1), E.swap_axes(E.where(E.iota(path.shape, 0) < lengths, path, 0))
