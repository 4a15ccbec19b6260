"""Sampling the next token from the likeliest ones (Holtzman and others, 2020)."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.sorting import ranking


@operator("nucleus_choice", outputs=["Out", "Ids"])
def nucleus_choice(x: Value, ps: Value, threshold: Value | None, chance: Value) -> tuple[Value, Value]:
    """In each row, the token that lies the fraction `chance` of the way through the nucleus, and its probability."""
    if x.ndim != 2 or not x.shape[1] or ps.size not in (1, x.shape[0]):
        raise ValueError(f"expected probabilities [batch, tokens] and a p for each row, got {x.type} and {ps.type}")
    order = ranking(x, 1, descending=True)
    ranked = E.cast(E.gather(x, E.along_axis(order, 1)), E.FLOAT64)
    totals = E.cumulative_sum(ranked, axis=1)
    inside = totals - ranked < E.reshape(ps, (ps.size, 1))
    if threshold is not None:
        inside &= ranked >= E.reshape(threshold, (threshold.size, 1))
    mass = E.reduce_max(E.where(inside, totals, 0), 1, True)
    place = E.reduce_sum(E.cast(totals < mass * E.reshape(chance, (chance.size, 1)), E.INT64), 1, True)
    ids = E.gather(order, E.along_axis(place, 1))
    return E.gather(x, E.along_axis(ids, 1)), ids


@operator("row_chances")
def _chances(x: Value, seed: Operand) -> Value:
    """A number in [0, 1) for each row: from one seed for all, or else from each row's own."""
    seeds = E.as_value(seed)
    return E.noise(E.reshape(seeds, (seeds.size,)), ()) if seeds.ndim else E.noise(seeds, x.shape[:1])


@method
def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draw from the fewest tokens whose probabilities reach `ps`, but none below `threshold` except the first.

    Gives its probability and its id as [batch, 1], and with `return_top` those of the `k` likeliest too.
    """
    if mode != "truncated":
        raise NotImplementedError(f"(Unimplemented) top_p_sampling: the mode must be 'truncated', got {mode!r}")
    chances = _chances(x, topp_seed if topp_seed is not None else next_seed() if seed == -1 else seed)
    drawn = nucleus_choice(x, ps, threshold, chances)
    return (*drawn, *x.topk(k)) if return_top else drawn
