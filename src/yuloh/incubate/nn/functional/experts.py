"""Mixtures of experts."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import Tensor, concat, full, matmul, stack

__all__ = ["batched_gemm", "cal_aux_loss"]


def batched_gemm(
    lhs: Tensor, rhs: Tensor, batch_sizes: Sequence[int], trans_lhs: bool = False, trans_rhs: bool = False
) -> Tensor:
    """Each run of `batch_sizes` rows, times its own matrix in `rhs`.

    With `trans_lhs`, `rhs` has such runs too, and the result is a stack of matrices: the gradient of the others.
    """
    runs = lhs.split(list(batch_sizes))
    if trans_lhs:
        return stack([matmul(a, b, True, trans_rhs) for a, b in zip(runs, rhs.split(list(batch_sizes)))])
    return concat([matmul(a, b, False, trans_rhs) for a, b in zip(runs, rhs.unbind(), strict=True)])


def cal_aux_loss(
    gate_prob: Tensor,
    dispatch_mask: Tensor,
    tokens_mask: Tensor | None,
    dispatch_tokens_mask: Tensor | None,
    num_experts: int,
    use_group: bool,
    moe_k: int,
    clip_min: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss that balances the experts' loads, the number of tokens, and each expert's share of them.

    The loss is `num_experts` times the dot product of those shares with the mean probabilities of the gate.
    """
    dtype, masks = gate_prob.dtype, (dispatch_tokens_mask, tokens_mask)
    counts = [mask.astype(dtype).sum().clip(clip_min) for mask in masks if mask is not None]
    tokens = counts[0] if counts else full([], gate_prob.size / num_experts, dtype).clip(clip_min)
    shares = dispatch_mask.detach().astype(dtype).reshape([-1, gate_prob.shape[-1]]).sum(0) / tokens
    loss = shares.dot(gate_prob.sum(0) / tokens) * (num_experts / moe_k if use_group else num_experts)
    if len(counts) == 2 and dispatch_tokens_mask.shape[0] != gate_prob.shape[0]:  # type: ignore[union-attr]
        loss = loss + (counts[0] / counts[1] - 1) * loss.detach()  # reported for all tokens, but trained on these
    return loss, tokens, shares
