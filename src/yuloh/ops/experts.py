"""Mixtures of experts: sending each token to the rows of its experts, and gathering what they give."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math.sorting import ranking
from yuloh.ops.requirements import provided


def _check_tokens(**matrices: Value) -> None:
    if any(x.ndim != 2 or x.shape[0] != next(iter(matrices.values())).shape[0] for x in matrices.values()):
        shapes = ", ".join(f"{name} {list(x.shape)}" for name, x in matrices.items())
        raise ValueError(f"expected matrices with a row for each token, got {shapes}")


def _placed(rows: Value, places: Value, count: int) -> Value:
    """`count` rows, which are zero but where `places` puts one of `rows`. The place `count` is nowhere."""
    frame = E.full((count + 1, *rows.shape[places.ndim :]), 0, rows.dtype)
    return E.narrow(E.scatter(frame, [places], rows), 0, 0, count)


@operator("moe_gate_dispatch", outputs=["y", "combine_weights", "scatter_index", "expert_offset", "expert_id"])
def moe_gate_dispatch(
    x: Value, gate_logits: Value, corr_bias: Value | None, k: int, capacity: int, use_pad: bool, name: str | None = None
) -> tuple[Value, Value, Value, Value, Value]:
    """Send each token to its `k` best experts. Each has `capacity` rows, and takes first choices before second ones.

    Gives those rows; the gates [tokens, k] and the rows' numbers [k, tokens], both 0 where there was no room; the
    running total of the experts' demand; and the experts [tokens, k]. `corr_bias` sways only the choice.
    """
    _check_tokens(x=x, gate_logits=gate_logits)
    experts = gate_logits.shape[1]
    if not (use_pad and 0 < k <= experts and capacity > 0):
        raise ValueError(f"expected use_pad, k up to {experts} and a capacity, got {use_pad}, {k} and {capacity}")
    ids = ranking(gate_logits if corr_bias is None else gate_logits + corr_bias, 1, True, k)
    queue = E.reshape(E.swap_axes(ids), (ids.size, 1))
    asks = E.cast(E.equal(queue, E.iota((experts,))), E.INT64)
    turns = E.reshape(E.gather(E.cumulative_sum(asks, axis=0), E.along_axis(queue, 1)) - 1, ids.shape[::-1])
    fits, places = turns < capacity, E.swap_axes(ids) * capacity + turns
    rows = _placed(E.expand_dims(x, 0), E.where(fits, places, experts * capacity), experts * capacity)
    gates = E.where(E.swap_axes(fits), E.gather(gate_logits, E.along_axis(ids, 1)), 0)
    demand = E.cumulative_sum(E.reduce_sum(asks, 0), axis=0)
    return rows, gates, E.cast(E.where(fits, places, 0), E.INT32), demand, E.cast(ids, E.INT32)


@operator("moe_combine")
def moe_combine(x: Value, combine_weights: Value, scatter_index: Value, name: str | None = None) -> Value:
    """For each token, a weighted sum of `k` rows. Weights are [tokens, k], and places that or [k, tokens]."""
    if scatter_index.shape != combine_weights.shape:
        scatter_index = E.swap_axes(scatter_index)
    if x.ndim != 2 or combine_weights.ndim != 2 or scatter_index.shape != combine_weights.shape:
        raise ValueError(f"{x.type}, {combine_weights.type} and {scatter_index.type} are not rows, weights and places")
    return E.cast(E.reduce_sum(E.gather(x, [scatter_index]) * E.expand_dims(combine_weights, 2), 1), x.dtype)


@operator("int_bincount")
def int_bincount(x: Value, low: int, high: int, dtype: DTypeLike = None, name: str | None = None) -> Value:
    """How often each integer from `low` up to `high` occurs. Others are not counted."""
    if not E.is_integer(x.dtype) or high < low:
        raise ValueError(f"expected integers and low <= high, got {x.dtype}, {low} and {high}")
    bins = E.where((x >= low) & (x < high), E.cast(x, E.INT64) - low, high - low)
    counts = E.scatter(E.full((high - low + 1,), 0, numpy_dtype(dtype, x.dtype)), [bins], 1, combine="add")
    return E.narrow(counts, 0, 0, high - low)


@operator("moe_permute", outputs=["Rows", "RowMap", "Probs", "Scales", "Experts"])
def moe_permute(
    hidden_states: Value,
    scale: Value | None,
    expert_routemap_topk: Value,
    expert_prob_topk: Value,
    num_experts: int,
    tokens_per_expert: Sequence[int],
    padding_alignment: int,
    do_gather: bool = True,
    using_ue8m0_scale: bool = False,
    return_expert_indices: bool = False,
    override_buffer_size: int = -1,
    name: str | None = None,
) -> tuple[Value, ...]:
    """Copy each token to the experts that it names, where -1 is none. Each expert's rows are padded with zeros.

    Gives those rows, each token's row at each expert or -1, and the rows' probabilities and scales; with
    `return_expert_indices` also each row's expert or -1. Rows that are not asked for, or scales, come empty.
    """
    _check_tokens(hidden_states=hidden_states, expert_routemap_topk=expert_routemap_topk, probs=expert_prob_topk)
    if len(tokens_per_expert) != num_experts or padding_alignment < 1 or override_buffer_size != -1:
        raise ValueError(f"expected {num_experts} counts of tokens, a positive alignment and no override_buffer_size")
    padded = [-(-count // padding_alignment) * padding_alignment for count in tokens_per_expert]
    *firsts, total = itertools.accumulate(padded, initial=0)
    starts, room = (E.stack([E.constant(count, E.INT64) for count in counts]) for counts in (firsts, padded))
    ids = E.in_range(expert_routemap_topk, -1, num_experts, "expert")
    asks = E.reduce_max(E.equal(E.expand_dims(ids, 2), E.iota((num_experts,))), 1)
    turns = E.cumulative_sum(E.cast(asks, E.INT64), axis=0)
    turns = provided(turns, turns <= room, "an expert gets more tokens than tokens_per_expert says")
    row_map = E.where(asks, starts + turns - 1, -1)
    places = E.where(ids >= 0, E.gather(row_map, E.along_axis(ids, 1)), total)

    def spread(rows: Value | None, dtype: E.DType) -> Value:
        return E.full((0,), 0, dtype) if rows is None else _placed(E.expand_dims(rows, 1), places, total)

    rows, probs = (
        spread(hidden_states if do_gather else None, hidden_states.dtype),
        _placed(expert_prob_topk, places, total),
    )
    results = rows, E.cast(row_map, E.INT32), probs, spread(scale, E.FLOAT32)
    return (*results, _placed(E.cast(ids, E.INT32) + 1, places, total) - 1) if return_expert_indices else results


@operator("moe_unpermute", outputs=["Out", "Probs"])
def moe_unpermute(
    hidden_states_unzipped: Value,
    zipped_expertwise_rowmap: Value,
    expert_routemap_topk: Value,
    token_prob_unzipped: Value,
    total_zipped_tokens: int,
    num_experts: int,
    using_mix_precision: bool = True,
    using_weighted_combine: bool = False,
    name: str | None = None,
) -> tuple[Value, Value]:
    """The sum of the rows that `moe_permute` made of each token, perhaps weighted, and their probabilities."""
    row_map, ids = zipped_expertwise_rowmap, expert_routemap_topk
    _check_tokens(zipped_expertwise_rowmap=row_map, expert_routemap_topk=ids)
    if row_map.shape != (total_zipped_tokens, num_experts):
        raise ValueError(f"expected a row map of shape {[total_zipped_tokens, num_experts]}, got {list(row_map.shape)}")
    places = E.where(ids >= 0, E.gather(row_map, E.along_axis(ids, 1)), -1)  # which reads a row of zeros
    probs = E.gather(E.pad(E.reshape(token_prob_unzipped, (token_prob_unzipped.size,)), [(0, 1)]), [places])
    rows = E.gather(E.pad(hidden_states_unzipped, [(0, 1), (0, 0)]), [places])
    total = E.reduce_sum(rows * E.expand_dims(probs, 2) if using_weighted_combine else rows, 1)
    return E.cast(total, hidden_states_unzipped.dtype), probs
