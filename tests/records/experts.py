"""Routing tokens to experts, nucleus sampling, quantized matrices and the like, against plain loops."""

import ml_dtypes
import numpy as np

import paddle
from paddle.incubate.nn import functional as fused
from paddle.nn import functional as F
from records import Call, Fixed, Record, distinct, integers, normal, uniform
from yuloh.ops import float8, packed_weights
from yuloh.ops.masked_attention import packed_logsumexp
from yuloh.ops.neural.nucleus import nucleus_choice

WIDE = ("float64", "float32")


def dispatch(x, gates, bias, k, capacity, use_pad):
    ids = np.argsort(-(gates + (0 if bias is None else bias)), 1)[:, :k]
    rows, demand = np.zeros((gates.shape[1] * capacity, x.shape[1])), np.zeros(gates.shape[1], "int64")
    weights, places = np.zeros(ids.shape), np.zeros(ids.shape[::-1], "int32")
    for (choice, token), expert in np.ndenumerate(ids.T):
        if demand[expert] < capacity:
            places[choice, token] = place = expert * capacity + demand[expert]
            rows[place], weights[token, choice] = x[token], gates[token, expert]
        demand[expert] += 1
    return rows, weights, places, demand.cumsum(), ids.astype("int32")


def permute(x, scale, ids, probs, experts, counts, alignment, return_expert_indices=False):
    rows, row_map = [], np.full((len(x), experts), -1, "int32")
    for expert in range(experts):
        for token, choice in np.argwhere(ids == expert):
            row_map[token, expert] = len(rows)
            rows.append((x[token], probs[token, choice], scale[token], np.int32(expert)))
        rows += [(x[0] * 0, 0.0, scale[0] * 0, np.int32(-1))] * (-len(rows) % alignment)
    tokens, *more = map(np.array, zip(*rows))
    return [tokens, row_map, *more[: 2 + return_expert_indices]]


def unpermute(rows, row_map, ids, probs, tokens, experts, using_weighted_combine=False):
    total, chances = np.zeros((tokens, rows.shape[1])), np.zeros(ids.shape)
    for token, choice in np.argwhere(ids >= 0):
        chances[token, choice] = probs[place := row_map[token, ids[token, choice]]]
        total[token] += rows[place] * (probs[place] if using_weighted_combine else 1)
    return total, chances


def nucleus(x, ps, threshold, chances):
    ids = []
    for row, p, least, chance in zip(x, ps, np.zeros(len(x)) if threshold is None else threshold, chances):
        first, *others = np.argsort(-row)
        kept = [first]
        for token in others:
            kept += [token] * bool(row[kept].sum() < p and row[token] >= least)
        ids.append([kept[np.searchsorted(row[kept].cumsum(), chance * row[kept].sum())]])
    return np.take_along_axis(x, np.array(ids), 1), np.array(ids)


def through_float8(x, height, powers_of_two):
    levels, scales = float8.block_quantize(x, height, powers_of_two)
    return float8.block_dequantize(levels, scales, height), scales


def blockwise(x, height, powers_of_two):
    x, scales = x.astype("float32"), np.zeros((-(-len(x) // height), -(-x.shape[1] // 128)), "float32")
    for i, j in np.ndindex(scales.shape):
        block = x[i * height : (i + 1) * height, j * 128 : (j + 1) * 128]
        scale = np.abs(block).max() / 448 or 1
        scales[i, j] = 2 ** np.ceil(np.log2(scale)) if powers_of_two else scale
        block[...] = (block / scales[i, j]).astype(ml_dtypes.float8_e4m3fn).astype("float32") * scales[i, j]
    return x, scales


def through_integers(x, algo, arch=None, group_size=-1):
    return packed_weights.unpacked_weight(
        *packed_weights.weight_quantize(x, algo, arch, group_size), algo, arch, group_size
    )


def on_a_grid(x, algo, arch=None, group_size=-1):
    groups = x.reshape(-1, len(x) if group_size == -1 else group_size, x.shape[1])
    step = np.abs(groups).max(1, keepdims=True) / (7 if "4" in algo else 127)
    return (np.round(groups / step) * step).reshape(x.shape)


def inliers(x, threshold):
    x, usual = x.copy(), np.abs(x).max(0) <= threshold
    x[:, usual] = on_a_grid(x[:, usual].T, "int8").T
    return x


def product(x, y, transpose_x=False, transpose_y=False, bias=0, scale=1, output_dtype="float16", act="identity"):
    result = (x.T if transpose_x else x) @ (y.T if transpose_y else y) * scale + bias
    return (result.clip(0) if act == "relu" else result).astype(output_dtype)


ROUTES = np.array([[0, 2], [-1, 1], [-1, -1], [2, 1]], "int32")
ROW_MAP = np.array([[0, -1, 4], [-1, 2, -1], [-1, -1, -1], [-1, 3, 5]], "int32")
CHANCES = Fixed([[0.0625, 0.5, 0.1875, 0.25]] * 3)


def normalizers(q, k, query_starts, key_starts, scale, causal):
    scores = np.einsum("qhs,khs->hqk", q, k.repeat(2, 1)) * scale
    return np.log((np.exp(scores) * [[1, 0, 0], [0, 1, 1 - causal], [0, 1, 1]]).sum(2))


RECORDS = [
    Record(
        packed_logsumexp,
        normalizers,
        [
            Call(normal(3, 4, 2), normal(3, 2, 2), *[np.array([0, 1, 3, 3, 3])] * 2, 0.5, causal)
            for causal in (False, True)
        ],
    ),
    Record(
        fused.moe_gate_dispatch,
        dispatch,
        [
            Call(normal(5, 2), distinct(5, 3), None, 2, 3, True),
            Call(normal(4, 2), distinct(4, 3), Fixed([0, 9, 0]), 1, 2, True),
        ],
        [(Call(normal(4, 2), normal(3, 3), None, 1, 2, True), ValueError, "a row for each token")],
        dtypes=WIDE,
    ),
    Record(
        fused.moe_combine,
        lambda x, weights, places: np.einsum("skh,sk->sh", x[places if len(places) == 3 else places.T], weights),
        [
            Call(normal(5, 4), normal(3, 2), integers(0, 5, 3, 2)),
            Call(normal(5, 4), normal(3, 2), integers(0, 5, 2, 3)),
        ],
        [(Call(normal(5, 4), normal(1, 1), np.array([[5]])), IndexError, "5")],
    ),
    Record(
        fused.int_bincount,
        lambda x, low, high, dtype="int64": (x.reshape(-1, 1) == np.arange(low, high)).sum(0).astype(dtype),
        [Call(integers(-2, 7, 4, 5), -1, 5), Call(integers(0, 3, 6), 0, 4, "int32")],
        [(Call(normal(2), 0, 2), ValueError, "expected integers")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        F.moe_permute,
        permute,
        [
            Call(normal(4, 3), normal(4, 1), ROUTES, normal(4, 2), 3, [1, 2, 2], 2),
            Call(normal(4, 3), normal(4, 2), ROUTES, normal(4, 2), 4, [1, 2, 2, 0], 4, return_expert_indices=True),
        ],
        [(Call(normal(4, 3), None, ROUTES, normal(4, 2), 3, [1, 1, 2], 1), ValueError, "more tokens than")],
        dtypes=WIDE,
    ),
    Record(
        F.moe_unpermute,
        unpermute,
        [Call(normal(6, 3), ROW_MAP, ROUTES, normal(6), 4, 3, using_weighted_combine=on) for on in (False, True)],
        [(Call(normal(6, 3), ROW_MAP, ROUTES, normal(6), 5, 3), ValueError, "row map")],
    ),
    Record(
        nucleus_choice,
        nucleus,
        [
            Call(CHANCES, Fixed([0, 0.7, 1]), None, Fixed([0.9, 0.9, 0.99])),
            Call(CHANCES, Fixed([1, 1, 1]), Fixed([0.9, 0.2, 0.1]), uniform(0.8, 0.9, 3)),
        ],
        [(Call(CHANCES, normal(2), None, normal(3)), ValueError, "a p for each row")],
        derivatives=0,
    ),
    Record(
        through_float8,
        blockwise,
        [
            Call(normal(3, 130) * [[1], [0], [1e4]], 1, True),
            Call(normal(130, 5), 128, False),
            Call(Fixed([[56, 3]]), 1, True),
        ],
        [(Call(normal(3), 1, True), ValueError, "a matrix")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        through_integers,
        on_a_grid,
        [
            Call(normal(128, 16), "weight_only_int8", None, 64),
            Call(normal(64, 16), "weight_only_int4"),
            Call(normal(64, 16), "weight_only_int4", 70),
            Call(normal(3, 5), "llm.int8"),
        ],
        [
            (Call(normal(4, 16), "weight_only_int8"), ValueError, "multiples of 64"),
            (Call(normal(4, 4), "w4a8"), ValueError, "w4a8"),
        ],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        packed_weights.rounded_inliers,
        inliers,
        [Call(normal(3, 4) * [1, 50, 1, 1], 6.0)],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        paddle.linalg.fp8_fp8_half_gemm_fused,
        product,
        [Call(normal(2, 3), normal(3, 4)), Call(normal(3, 2), normal(4, 3), True, True, normal(4), 0.5, act="relu")],
        [(Call(normal(2, 2), normal(2, 2), act="tanh"), ValueError, "tanh")],
        dtypes=("float32",),
        derivatives=0,
    ),
]
