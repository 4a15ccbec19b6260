"""The operators that libraries call directly, with all their arguments by position, and the gradients of some."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import yuloh
from yuloh import Tensor
from yuloh.autograd.products import vjp
from yuloh.incubate.nn import functional as fused
from yuloh.nn import functional as F
from yuloh.ops.scaling import squared_l2_norm

# These take what the public functions of their names take, in the same order.
_AS_PUBLIC = {
    yuloh: "abs add add_ add_n assign bmm cast clip clip_ concat cos divide equal erf exp expand gather gather_nd "
    "greater_than less_than log matmul maximum mean minimum multiply multiply_ numel pow reshape rsqrt scale scale_ "
    "sigmoid sin split sqrt square squeeze stack subtract subtract_ sum take_along_axis tanh tile topk transpose "
    "unsqueeze where",
    F: "gelu leaky_relu log_softmax one_hot relu silu softmax swiglu",
    fused: "fused_bias_act fused_rms_norm_ext moe_combine moe_gate_dispatch",
}
globals().update({name: getattr(home, name) for home, names in _AS_PUBLIC.items() for name in names.split()})
globals().update(squared_l2_norm=squared_l2_norm)


def full(shape: Sequence[int], value: float, dtype: Any, place: Any) -> Tensor:
    return yuloh.full(shape, value, dtype, device=place)


def full_like(x: Tensor, value: float, dtype: Any, place: Any) -> Tensor:
    return yuloh.full_like(x, value, dtype, device=place)


def argsort(x: Tensor, axis: int, descending: bool, stable: bool = False) -> tuple[Tensor, Tensor]:
    order = x.argsort(axis, descending, stable)
    return x.take_along_axis(order, axis), order


def cross_entropy_with_softmax(
    input: Tensor, label: Tensor, soft_label: bool, use_softmax: bool, stable: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    """The probabilities and the losses."""
    if not use_softmax:
        raise NotImplementedError("(Unimplemented) cross_entropy_with_softmax needs use_softmax; see cross_entropy")
    loss, softmax = F.softmax_with_cross_entropy(input, label, soft_label, ignore_index, stable, True, axis)
    return softmax, loss


def flash_attn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    fixed_seed_offset: Tensor | None,
    attn_mask: Tensor | None,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
) -> tuple[Tensor, Tensor | None, None, None]:
    """The result and perhaps the weights. The last two results would serve only Paddle's own gradient kernel."""
    if attn_mask is not None and not return_softmax:
        return F.scaled_dot_product_attention(q, k, v, attn_mask, dropout, causal, not is_test), None, None, None
    if attn_mask is not None:
        raise NotImplementedError("(Unimplemented) flash_attn gives no weights when it has a mask")
    settings: dict[str, Any] = {"fixed_seed_offset": fixed_seed_offset, "rng_name": rng_name, "training": not is_test}
    return *F.flash_attention.flash_attention(q, k, v, dropout, causal, return_softmax, **settings), None, None


def fused_linear_param_grad_add(
    x: Tensor, dout: Tensor, dweight: Tensor | None, dbias: Tensor | None, multi_precision: bool, has_bias: bool
) -> tuple[Tensor, Tensor | None]:
    """The gradients of a linear map's weight and bias, added in place to those that are given."""

    def added(total: Tensor | None, part: Tensor) -> Tensor:
        return part if total is None else total.add_(part.astype(total.dtype))

    with yuloh.no_grad():
        x, dout = (item.flatten(0, -2).to("float32" if multi_precision else None) for item in (x, dout))
        return added(dweight, x.T @ dout), added(dbias, dout.sum(0)) if has_bias else None


def _gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor] | Tensor, gradient: Tensor) -> Any:
    with yuloh.no_grad():
        return vjp(function, inputs, gradient)[1]


def matmul_grad(x: Tensor, y: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool) -> tuple[Tensor, Tensor]:
    return _gradients(lambda a, b: yuloh.matmul(a, b, transpose_x, transpose_y), [x, y], out_grad)


def swiglu_grad(x: Tensor, y: Tensor | None, out_grad: Tensor) -> tuple[Tensor, Tensor | None]:
    return (_gradients(F.swiglu, x, out_grad), None) if y is None else _gradients(F.swiglu, [x, y], out_grad)


def fused_rms_norm_ext_grad(
    x: Tensor, scale: Tensor, invvar: Tensor, y_grad: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    return _gradients(lambda a, b: fused.fused_rms_norm_ext(a, b, epsilon)[0], [x, scale], y_grad)


def reshape_grad(x: Tensor, out_grad: Tensor) -> Tensor:
    return out_grad.reshape(x.shape)


def gather_grad(x: Tensor, index: Tensor, out_grad: Tensor, axis: int = 0) -> Tensor:
    return _gradients(lambda a: yuloh.gather(a, index, axis), x, out_grad)


def topk_grad(x: Tensor, indices: Tensor, out_grad: Tensor, k: int, axis: int, largest: bool, sorted: bool) -> Tensor:
    return _gradients(lambda a: a.take_along_axis(indices, axis), x, out_grad)
