"""Gradients as functions, for models that write their own backward pass."""

from __future__ import annotations

from yuloh import Tensor, arange, no_grad
from yuloh.autograd.products import vjp
from yuloh.nn import functional as F

__all__ = ["cross_entropy_with_softmax_bwd_w_downcast", "embedding_grad_add_to_", "fused_swiglu_weighted_bwd"]


def cross_entropy_with_softmax_bwd_w_downcast(
    label: Tensor, softmax: Tensor, loss_grad: Tensor, name: str | None = None
) -> Tensor:
    """The gradient of the logits, in bfloat16. A row whose label is no class, such as -100, gets none."""
    rows, labels = softmax.flatten(0, -2), label.reshape([-1, 1])
    is_true = (labels == arange(softmax.shape[-1])).astype(rows.dtype)
    gradient = (rows - is_true) * (loss_grad.reshape([-1, 1]) * is_true.sum(1, keepdim=True))
    return gradient.reshape(softmax.shape).astype("bfloat16")


def embedding_grad_add_to_(
    token_indices: Tensor, main_grad_: Tensor, out_grad: Tensor, name: str | None = None
) -> Tensor:
    """Add each row of `out_grad` to the row of `main_grad_` that its token has."""
    with no_grad():
        return main_grad_.index_add_(token_indices.flatten(), 0, out_grad.flatten(0, -2).astype(main_grad_.dtype))


def fused_swiglu_weighted_bwd(
    o1: Tensor, do2_s: Tensor, unzipped_probs: Tensor, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """For `swiglu(o1)` times a factor for each row: the gradients of both, and that product."""

    def weighted(x: Tensor, probs: Tensor) -> Tensor:
        return (F.swiglu(x.astype(probs.dtype)) * probs.reshape([*x.shape[:-1], 1])).astype(x.dtype)

    product, (inputs, probs) = vjp(weighted, [o1, unzipped_probs], do2_s)
    return inputs, probs, product
