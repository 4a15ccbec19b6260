"""Layers for click-through and retrieval models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Constant
from yuloh.nn.param_attr import ParamAttr
from yuloh.ops import neural, recommendation
from yuloh.program.ir import Role
from yuloh.static.layer_helper import LayerHelper
from yuloh.static.nn.common import known_sizes

__all__ = ["sparse_embedding", "data_norm", "nce"]

_TABLE_CLASSES = ("CommonSparseTable", "SSDSparseTable", "MemorySparseTable")
_SAMPLERS = ("uniform", "log_uniform", "custom_dist")


def sparse_embedding(
    input: Tensor,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: Any = None,
    table_class: str = "MemorySparseTable",
    param_attr: Any = None,
    dtype: DTypeLike = "float32",
    slot: int | None = None,
) -> Tensor:
    """`embedding` with a sparse gradient. A last axis of size 1 in the ids gives way to the rows."""
    if table_class not in _TABLE_CLASSES:
        raise ValueError(f"(InvalidArgument) sparse_embedding: table_class is one of {_TABLE_CLASSES}")
    if not (entry is None or hasattr(entry, "guard")):
        raise ValueError(f"(InvalidArgument) sparse_embedding: entry is one of paddle.distributed's, got {entry!r}")
    table = (helper := LayerHelper("sparse_embedding")).create_parameter(param_attr, size, dtype)
    if entry is not None:
        entry.guard(helper.main_program.global_block(), table.name)
    ids = input.squeeze(-1) if input.ndim > 1 and input._spec.shape[-1] == 1 else input
    return neural.embedding(ids, table, padding_idx, sparse=True)


def data_norm(
    input: Tensor,
    act: str | None = None,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    slot_dim: int = -1,
    sync_stats: bool = False,
    summary_decay_rate: float = 0.9999999,
    enable_scale_and_shift: bool = False,
) -> Tensor:
    """The columns of a matrix, standardized by all the batches before. A clone for testing adds none to them.

    `param_attr` may be a dict of the first "batch_size", "batch_sum", "batch_square", "scale_w" and "bias".
    With `slot_dim`, a slot of that many columns gives zeros where its first column is zero.
    """
    if sync_stats:
        raise NotImplementedError("(Unimplemented) data_norm: the statistics cannot be shared between ranks")
    helper, shape = LayerHelper("data_norm", act=act, name=name), known_sizes("data_norm", input, -1)
    first = {"batch_size": 1e4, "batch_sum": 0.0, "batch_square": 1e4, "scale_w": 1.0, "bias": 0.0}
    first |= param_attr if isinstance(param_attr, Mapping) else {}

    def parameter(key: str, trainable: bool = False) -> Tensor:
        full_name = f"{name or 'dn'}.{key.replace('square', 'square_sum')}"
        attr = ParamAttr(full_name, Constant(float(first[key])), trainable=trainable)
        return helper.create_parameter(attr, shape, input.dtype)

    affine = [parameter(key, True) if enable_scale_and_shift else None for key in ("scale_w", "bias")]
    sums = list(map(parameter, ("batch_size", "batch_sum", "batch_square")))
    result, means, _ = recommendation.data_norm(input, *sums, *affine, slot_dim)
    with using_mode(grad=False), helper.main_program.in_role(Role.Optimize):
        for total, added in zip(sums, recommendation.data_norm_summary(input, means, epsilon, slot_dim)):
            store(total, total * summary_decay_rate + added)
    return helper.append_activation(result)


def nce(
    input: Tensor,
    label: Tensor,
    num_total_classes: int,
    sample_weight: Tensor | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Any = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Tensor:
    """Noise-contrastive estimation (Gutmann and Hyvärinen, 2010): a loss for each row, against random classes."""
    negatives = 10 if num_neg_samples is None else num_neg_samples
    if sampler not in _SAMPLERS or negatives < 1 or input.ndim != 2:
        raise ValueError(
            f"(InvalidArgument) nce takes a matrix, some negative samples and a sampler among {_SAMPLERS}, "
            f"got {input._spec.type}, {negatives} and {sampler!r}"
        )
    chances = np.asarray(custom_dist, np.float64) if sampler == "custom_dist" else None
    if chances is not None and not (chances.shape == (num_total_classes,) and chances.min() >= 0 < chances.sum()):
        raise ValueError(f"(InvalidArgument) nce: custom_dist must give {num_total_classes} probabilities")
    helper = LayerHelper("nce", name=name)
    weight = helper.create_parameter(param_attr, [num_total_classes, *known_sizes("nce", input, 1)], input.dtype)
    bias = helper.create_parameter(bias_attr, [num_total_classes, 1], input.dtype, is_bias=True)
    classes, noise = recommendation.nce_classes(
        label,
        seed or next_seed(),
        None if chances is None else to_tensor(chances),
        num_total_classes,
        negatives,
        sampler,
    )
    logits = (neural.embedding(classes, weight, sparse=is_sparse) * input.unsqueeze(1)).sum(-1)
    if bias is not None:
        logits = logits + neural.embedding(classes, bias, sparse=is_sparse).squeeze(-1)
    cost = recommendation.nce_cost(logits, noise, negatives) / (negatives + 1)
    return cost if sample_weight is None else cost * sample_weight.reshape([-1, 1])
