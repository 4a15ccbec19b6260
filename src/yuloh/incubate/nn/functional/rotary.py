"""Rotary position embeddings."""

from __future__ import annotations

from yuloh import Tensor, arange, concat, stack

__all__ = ["fused_rotary_position_embedding"]


def _quarter_turned(x: Tensor, adjacent: bool) -> Tensor:
    if adjacent:
        return stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    first, second = x.chunk(2, -1)
    return concat([-second, first], -1)


def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:
    """Rotate pairs of features by angles that grow with the position, in inputs of shape [batch, length, heads, size].

    A pair is two adjacent features, or without `use_neox_rotary_style` one from each half. `sin` and `cos` hold a row
    of `size` for each position, and `position_ids`, of shape [batch, length], chooses among the rows.
    """
    if q.ndim != 4 or q.shape[3] % 2 or (sin is None) != (cos is None):
        raise ValueError(
            "(InvalidArgument) fused_rotary_position_embedding needs four axes, the last of an even size, "
            f"and both or neither of sin and cos; got shape {list(q.shape)}"
        )
    length, size = q.shape[0 if time_major else 1], q.shape[3]
    positions = arange(length).unsqueeze(0) if position_ids is None else position_ids
    positions = (positions.T if time_major else positions).unsqueeze(-1)
    if sin is None or cos is None:
        dtype = "float64" if q._spec.dtype == "float64" else "float32"
        rates = rotary_emb_base ** (arange(0, size, 2).astype(dtype) / -size)
        rates = rates.repeat_interleave(2) if use_neox_rotary_style else rates.tile([2])
        angles = positions.astype(dtype).unsqueeze(-1) * rates
        sin, cos = angles.sin(), angles.cos()
    elif sin.ndim == 4 and sin.shape[0] != 1 and sin.shape[:2] == q.shape[:2] and position_ids is None:
        pass  # each sample has its own rows already
    else:
        sin, cos = (table.reshape([-1, size])[positions] for table in (sin, cos))
    return tuple(
        None if x is None else (x * cos + _quarter_turned(x, use_neox_rotary_style) * sin).astype(x.dtype)
        for x in (q, k, v)
    )
