"""Losses over trees, clusters and alignments, and attention with described masks."""

import numpy as np
from scipy.special import log_softmax, softmax

import paddle.nn.functional as F
from records import Call, Record, integers, normal, uniform

WIDE = ("float64", "float32")


def hsigmoid_loss(x, label, classes, weight, bias=None, table=None, code=None):
    """In the complete tree, node n has the children 2n + 1 and 2n + 2, and the leaves follow the inner nodes."""

    def path(sample):
        if table is not None:
            return [(node, turn) for node, turn in zip(table[sample], code[sample]) if node >= 0]
        steps, node = [], label[sample] + classes - 1
        while node:
            steps.append(divmod(node - 1, 2))
            node = steps[-1][0]
        return steps

    logits = x @ weight.T + (0 if bias is None else bias.ravel())
    longest = int(np.ceil(np.log2(classes))) if table is None else table.shape[1]
    losses = [[np.logaddexp(0, z[node]) - turn * z[node] for node, turn in path(i)] for i, z in enumerate(logits)]
    return np.array([[sum(steps) + (longest - len(steps)) * np.log(2)] for steps in losses])


def margin_cross_entropy(x, label, m1=1.0, m2=0.5, m3=0.0, scale=64.0, return_softmax=False, reduction="mean"):
    x, at = x.copy(), (np.arange(len(x)), label.ravel())
    x[at] = np.cos(m1 * np.arccos(x[at]) + m2) - m3
    losses = -log_softmax(x * scale, 1)[at][:, None]
    return (losses, softmax(x * scale, 1)) if return_softmax else losses.mean()


def adaptive_log_softmax(x, label, head_weight, tails, cutoffs, bias):
    head = log_softmax(x @ head_weight + bias, 1)
    rare = [head[:, [cutoffs[0] + i]] + log_softmax(x @ a @ b, 1) for i, (a, b) in enumerate(tails)]
    found = np.hstack([head[:, : cutoffs[0]], *rare])[np.arange(len(x)), label]
    return found, -found.mean()


def rnnt_loss(x, label, frames, lengths, blank, fastemit_lambda, reduction="mean"):
    def onward(b, t, u):
        if t == frames[b]:
            return 0 if u == lengths[b] else -np.inf
        by_symbol = x[b, t, u, label[b, u]] + onward(b, t, u + 1) if u < lengths[b] else -np.inf
        return np.logaddexp(x[b, t, u, blank] + onward(b, t + 1, u), by_symbol)

    losses = -np.array([onward(b, 0, 0) for b in range(len(x))])
    return losses if reduction == "none" else losses.mean()


def attention(q, k, v, visible, scale=None):
    k, v = (np.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = np.einsum("...qhd,...khd->...hqk", q, k) * (scale or q.shape[-1] ** -0.5)
    weights = np.exp(scores) * visible
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    return np.einsum("...hqk,...khd->...qhd", weights, v), weights


def flashmask_attention(q, k, v, bounds=None, causal=False, window_size=None):
    visible = np.ones((len(q), 1 if bounds is None else bounds.shape[1], q.shape[1], k.shape[1]), bool)
    for b, h, key in np.ndindex(bounds.shape[:3]) if bounds is not None else ():
        ends, column = list(bounds[b, h, key]), visible[b, h, :, key]
        ends = {1: [ends[0], None], 2: ends if causal else [ends[0], None, 0, ends[-1]], 4: ends}[len(ends)]
        for start, stop in zip(ends[::2], ends[1::2]):
            column[start:stop] = False
    visible = np.tril(visible) if causal else visible
    visible = np.triu(np.tril(visible, window_size), -window_size) if window_size else visible
    return attention(q, k, v, np.repeat(visible, q.shape[2] // visible.shape[1], 1))[0]


def flash_attn_unpadded(q, k, v, q_starts, k_starts, most_q, most_k, scale, causal):
    sequences = zip(np.split(q, q_starts[1:-1]), *(np.split(x, k_starts[1:-1]) for x in (k, v)))
    return np.concatenate(
        [attention(q, k, v, np.tri(len(q), len(k), len(k) - len(q) * causal), scale)[0] for q, k, v in sequences]
    )


def heads(length=4):
    return normal(2, length, 4, 3), normal(2, 4, 2, 3), normal(2, 4, 2, 3)


def packed(causal):
    starts = np.array([0, 2, 5], "int32"), np.array([0, 3, 7], "int32")
    return Call(normal(5, 2, 3), normal(7, 2, 3), normal(7, 2, 3), *starts, 3, 4, 0.4, causal=causal)


LATTICE = normal(3, 4, 3, 5), np.array([[1, 2], [4, -1], [3, 3]]), np.array([4, 2, 1]), np.array([2, 1, 0])
TREE = np.array([[0, 1, -1], [2, -1, -1]]), np.array([[1, 0, 0], [1, 1, 0]])
CLUSTERS = normal(3, 4), [[normal(3, 2), normal(2, 3)], [normal(3, 1), normal(1, 2)]], [2, 5, 7], normal(4)

RECORDS = [
    Record(
        F.hsigmoid_loss,
        hsigmoid_loss,
        [
            Call(normal(3, 2), np.array([0, 3, 4]), 5, normal(4, 2), normal(4, 1)),
            Call(normal(2, 2), np.array([0, 1]), 3, normal(3, 2), None, *TREE),
        ],
        errors=[(Call(normal(1, 2), np.array([3]), 3, normal(2, 2)), ValueError, "label 3")],
        dtypes=WIDE,
    ),
    Record(
        F.margin_cross_entropy,
        margin_cross_entropy,
        [
            Call(uniform(-0.2, 0.2, 3, 4), integers(0, 4, 3)),
            Call(uniform(-0.9, 0.9, 3, 4), integers(0, 4, 3, 1), 1.2, 0.1, 0.2, 3, return_softmax=True, reduction=None),
        ],
        errors=[(Call(normal(1, 2), np.array([0]), group=object()), NotImplementedError, "ranks")],
        dtypes=WIDE,
    ),
    Record(
        F.adaptive_log_softmax_with_loss,
        adaptive_log_softmax,
        [Call(normal(5, 3), np.array(label), *CLUSTERS) for label in ([6, 0, 2, 4, 1], [0, 1, 1, 0, 5])],
        errors=[(Call(normal(1, 3), np.array([7]), *CLUSTERS), ValueError, "label 7")],
        dtypes=WIDE,
    ),
    Record(
        F.rnnt_loss,
        rnnt_loss,
        [Call(*LATTICE, 0, 0.0), Call(*LATTICE, 3, 0.0, "none")],
        errors=[(Call(*LATTICE, 5), ValueError, "blank 5"), (Call(*LATTICE[:3], LATTICE[2]), ValueError, "length 4")],
        dtypes=WIDE,
    ),
    Record(
        F.flash_attention.flash_attention,
        lambda q, k, v, _, causal, __: attention(q, k, v, np.tri(q.shape[1], 4, 4 - q.shape[1] * causal)),
        [Call(*heads(), 0.0, False, True), Call(*heads(2), 0.0, True, True)],
        errors=[(Call(*heads(), 0.5, rng_name="local"), NotImplementedError, "generator")],
        dtypes=WIDE,
    ),
    Record(
        lambda qkv: F.flash_attn_qkvpacked(qkv)[0],
        lambda qkv: attention(*np.moveaxis(qkv, 2, 0), 1)[0],
        [Call(normal(2, 3, 3, 2, 2))],
        dtypes=WIDE,
        name="flash_attn_qkvpacked",
    ),
    Record(
        F.flashmask_attention,
        flashmask_attention,
        [
            Call(*heads(), window_size=1),
            *(Call(*heads(), integers(0, 5, 2, 2, 4, n), causal=c) for n, c in [(1, 1), (2, 1), (2, 0), (4, 0)]),
        ],
        errors=[(Call(*heads(), integers(0, 5, 2, 2, 4, 1)), ValueError, "cannot have shape")],
        dtypes=WIDE,
    ),
    Record(
        lambda *args, causal: F.flash_attention.flash_attn_unpadded(*args, causal=causal)[0],
        flash_attn_unpadded,
        [packed(False), packed(True)],
        dtypes=WIDE,
        name="flash_attn_unpadded",
    ),
]
