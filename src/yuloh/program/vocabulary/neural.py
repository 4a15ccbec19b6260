"""Activations, dropout, lookups, recurrence and losses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops import array as A
from yuloh.ops import math as M
from yuloh.ops import neural as N
from yuloh.ops.neural.activation import leak
from yuloh.ops.recurrent import GATE_COUNTS, rnn
from yuloh.program.ir import OpDesc
from yuloh.program.vocabulary.attributes import FRESH_SEED, attribute, dtype_code
from yuloh.program.vocabulary.entry import alike, defines, entry, on_host, only, registered, unused
from yuloh.program.vocabulary.spatial import LAYOUT, layout

alike(
    "relu elu celu selu gelu silu softsign logsigmoid hard_shrink softshrink tanh_shrink thresholded_relu log_softmax"
)
alike("gather_tree bilinear_tensor_product")
alike("softmax", data_format=unused("AnyLayout"))
alike("leaky_relu", alpha=0.02)
alike("hard_sigmoid", slope=0.2)
alike("brelu", t_min=0.0, t_max=24.0)
alike("softplus", beta=1.0, threshold=20.0)
alike("maxout", groups=int)
alike("mish", threshold=unused(20.0, check=lambda threshold: not 0 < threshold < 15))  # lower would be visible
alike("label_smooth", epsilon=0.0)
alike("log_loss", epsilon=float)
entry("bce_loss", "X Label -> Out", lambda x, label: N.binary_cross_entropy(x, label, reduction="none"))
entry("kldiv_loss", "X Target -> Loss", N.kl_div, reduction="mean", log_target=False)
entry("nll_loss", "X Label Weight? -> Out Total_weight", N.nll_loss, ignore_index=-100, reduction="mean")


@defines("relu6", "X -> Out")
def _relu6(x: Value, *, threshold: float = 6.0) -> Value:
    return N.relu6(x) if threshold == 6 else N.hardtanh(x, 0, threshold)


@defines("hard_swish", "X -> Out")
def _hard_swish(x: Value, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Value:
    usual = (threshold, scale, offset) == (6, 6, 3)
    return N.hardswish(x) if usual else x * _relu6(x + offset, threshold=threshold) / scale


@defines("swish", "X -> Out")
def _swish(x: Value, *, beta: float = 1.0) -> Value:
    return N.swish(x) if beta == 1 else x * M.sigmoid(x * beta)


@defines("prelu", "X Alpha -> Out", mode=attribute("all", among=("all", "channel", "element")), data_format=LAYOUT)
def _prelu(x: Value, alpha: Value, mode: str, data_format: str) -> Value:
    if mode == "element":
        return leak(x, E.reshape(alpha, x.shape[1:]))
    return N.prelu(x, A.flatten(alpha), layout(data_format))


_drop, _expectation = registered("dropout"), registered("dropout_expectation")
_RATE = attribute(0.5, within=(0, 1), to="p")


@defines(
    "dropout",
    "X Seed? -> Out Mask",
    dropout_prob=_RATE,
    dropout_implementation=attribute("downgrade_in_infer", among=("downgrade_in_infer", "upscale_in_train"), to="mode"),
    fresh_seed=FRESH_SEED,
)
def _dropout(
    x: Value,
    given: Value | None,
    p: float,
    mode: str,
    fresh_seed: Value,
    *,
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
) -> tuple[Value, ...]:
    upscale = mode == "upscale_in_train"
    if is_test:
        return (x if upscale else _expectation(x, p),)
    chosen = E.cast(E.reshape(given, ()), E.INT64) if given is not None else seed if fix_seed else fresh_seed
    mask = _drop(E.full(x.shape, 1, E.FLOAT32), chosen, p, None, False)
    return _drop(x, chosen, p, None, upscale), M.cast(mask, "uint8")


def _lookup(ids: Value, table: Value, *, padding_idx: int = -1) -> Value:
    return registered("lookup_table_v2")(ids, table, None if padding_idx == -1 else padding_idx, False)


def _lookup_column(ids: Value, table: Value, padding_idx: int) -> Value:
    return _lookup(E.reshape(ids, ids.shape[:-1]), table, padding_idx=padding_idx)


def _wants_sparse_gradient(op: OpDesc) -> bool:
    return bool(op.attrs.get("is_sparse")) and not op.block._var_recursive(op.inputs["W"][0]).stop_gradient


def _lookup_sparsely(ids: Any, table: Any, padding_idx: int) -> Any:
    return N.embedding(ids, table, None if padding_idx == -1 else padding_idx, sparse=True)


entry("lookup_table_v2", "Ids W -> Out", _lookup).on_host_if(_wants_sparse_gradient, _lookup_sparsely, ["W@GRAD"])
entry("lookup_table", "Ids W -> Out", _lookup_column, padding_idx=-1).on_host_if(
    _wants_sparse_gradient, lambda ids, *rest, **named: _lookup_sparsely(ids.squeeze(-1), *rest, **named), ["W@GRAD"]
)


@defines(
    "one_hot_v2",
    "X -> Out",
    depth=attribute(int, slots="depth_tensor"),
    dtype=dtype_code(),
    allow_out_of_range=only(False),
)
def _one_hot(x: Value, depth: int, dtype: E.DType) -> Value:
    return E.cast(registered("one_hot_v2")(x, depth), dtype)


on_host(
    "sequence_mask",
    "X -> Y",
    lambda x, maxlen, dtype: N.sequence_mask(x, None if maxlen < 0 else maxlen, dtype),
    lambda x, maxlen, dtype: Value(E.Type((*x.shape, E.DATA_DEPENDENT if maxlen < 0 else maxlen), dtype)),
    maxlen=attribute(-1, slots="MaxLenTensor"),
    out_dtype=dtype_code("int64", to="dtype"),
)


@defines(
    "rnn",
    "Input PreState* WeightList* SequenceLength? -> Out State* DropoutState Reserve",
    mode=attribute("RNN_TANH", among=tuple(GATE_COUNTS)),
    num_layers=attribute(1, within=(1, math.inf)),
    dropout_prob=attribute(_RATE, default=0.0),
    input_size=unused(10),
    hidden_size=unused(100),
    fresh_seed=FRESH_SEED,
)
def _rnn(
    x: Value,
    initial: Sequence[Value],
    weights: Sequence[Value],
    lengths: Value | None,
    mode: str,
    num_layers: int,
    p: float,
    fresh_seed: Value,
    *,
    is_bidirec: bool = False,
    is_test: bool = False,
    seed: int = 0,
) -> tuple[Value, list[Value]]:
    """A stack of layers over [time, batch, features]. The matrices of all the cells come before their biases."""
    directions = 1 + is_bidirec
    cells = num_layers * directions
    if len(weights) not in (2 * cells, 4 * cells) or any(state.shape[:1] != (cells,) for state in initial):
        raise ValueError(f"{cells} cells cannot have {len(weights)} weights and states of {initial[0].type}")
    finals = []
    for layer in range(num_layers):
        if layer and p and not is_test:
            x = _drop(x, (seed or fresh_seed) ^ layer, p, None, True)
        outputs = []
        for cell in range(layer * directions, (layer + 1) * directions):
            h, c, *_ = *(A.unbind(state)[cell] for state in initial), None
            biases: Any = weights[2 * cells :][2 * cell : 2 * cell + 2] or (None, None)
            backward = cell % directions == 1
            y, *last = rnn(x, h, c, *weights[2 * cell : 2 * cell + 2], *biases, None, mode, lengths, backward, True)
            outputs.append(y)
            finals.append(last)
        x = A.concat(outputs, -1)
    return x, [A.stack(states) for states in zip(*finals)]


@defines("softmax_with_cross_entropy", "Logits Label -> Loss Softmax", numeric_stable_mode=unused(True))
def _softmax_loss(
    x: Value,
    label: Value,
    *,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Value, Value]:
    loss = N.cross_entropy(x, label, None, ignore_index, "none", soft_label, axis, use_softmax)
    return loss if loss.ndim == x.ndim else E.expand_dims(loss, axis), N.softmax(x, axis) if use_softmax else x


@defines("cross_entropy cross_entropy2", "X Label -> Y XShape MatchX", soft_label=False, ignore_index=-100)
def _cross_entropy(x: Value, label: Value, **settings: Any) -> Value:
    loss = _softmax_loss(x, label, use_softmax=False, **settings)[0]
    return loss if label.ndim == x.ndim else E.squeeze(loss, -1)


@defines("sigmoid_cross_entropy_with_logits", "X Label pos_weight? -> Out")
def _logistic_loss(
    x: Value, label: Value, weight: Value | None, *, normalize: bool = False, ignore_index: int = -100
) -> Value:
    counts = E.not_equal(label, ignore_index)
    loss = E.where(counts, N.binary_cross_entropy_with_logits(x, label, None, "none", weight), 0)
    return loss / E.maximum(M.sum(counts, dtype=x.dtype), 1) if normalize else loss


@defines("huber_loss", "X Y -> Out Residual", delta=float)
def _huber_loss(x: Value, y: Value, delta: float) -> tuple[Value, Value]:
    return N.smooth_l1_loss(x, y, "none", delta), y - x


@defines("accuracy", "Out Indices Label -> Accuracy Correct Total")
def _accuracy(scores: Value, best: Value, label: Value) -> tuple[Value, ...]:
    hits = M.any(E.equal(best, E.reshape(label, (label.size, 1))), 1)
    return M.mean(E.cast(hits, E.FLOAT32)), M.sum(hits, dtype=E.INT32), E.constant(hits.size, E.INT32)
