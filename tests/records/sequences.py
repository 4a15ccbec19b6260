import numpy as np
from scipy.special import expit, softmax

import paddle.nn.functional as F
from records import Call, Fixed, Record, booleans, normal
from yuloh.ops import attention, recurrent


def cell(x, h, c, weight_ih, weight_hh, bias_ih, bias_hh, weight_ho, mode):
    h = np.zeros((len(x), weight_hh.shape[1])) if h is None else h
    from_x = x @ weight_ih.T + (0 if bias_ih is None else bias_ih)
    from_h = h @ weight_hh.T + (0 if bias_hh is None else bias_hh)
    if mode == "LSTM":
        i, f, g, o = np.split(from_x + from_h, 4, 1)
        c = expit(f) * (0 if c is None else c) + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        return [h if weight_ho is None else h @ weight_ho, c]
    if mode == "GRU":
        r, z, _ = np.split(expit(from_x + from_h), 3, 1)
        return [z * h + (1 - z) * np.tanh(np.split(from_x, 3, 1)[2] + r * np.split(from_h, 3, 1)[2])]
    return [np.tanh(from_x + from_h) if mode == "RNN_TANH" else np.maximum(from_x + from_h, 0)]


def rnn(x, h, c, *weights, sequence_length=None, is_reverse=False, time_major=False, zero_padding=True):
    """One sample at a time."""
    x = x.swapaxes(0, 1) if time_major else x
    blanks = [np.zeros_like(state) for state in cell(x.sum(1), None, None, *weights)]
    last = [blank if given is None else given.copy() for blank, given in zip(blanks, (h, c))]
    outputs = np.zeros((*x.shape[:2], last[0].shape[1]))
    for sample in range(len(x)):
        for t in range(x.shape[1])[:: -1 if is_reverse else 1]:
            states = [state[sample, None] for state in last]
            following = cell(x[sample, t, None], *[*states, None][:2], *weights)
            is_within = sequence_length is None or t < sequence_length[sample]
            outputs[sample, t] = following[0][0] if is_within or not zero_padding else 0
            for state, new in zip(last, following if is_within else states):
                state[sample] = new[0]
    return [outputs.swapaxes(0, 1) if time_major else outputs, *last]


def weights(mode, biased=True, projection=0):
    """For 3 features and a hidden size of 4."""
    rows = 4 * recurrent.GATE_COUNTS[mode]
    biases = (normal(rows), normal(rows)) if biased else (None, None)
    matrices = normal(rows, 3) / 2, normal(rows, projection or 4) / 2
    return *matrices, *biases, normal(4, projection) if projection else None, mode


def dot_product_attention(query, key, value, attn_mask=None, is_causal=False, scale=None):
    key, value = (np.repeat(x, query.shape[-2] // x.shape[-2], -2) for x in (key, value))
    scores = np.einsum("...lhd,...shd->...hls", query, key) * (scale or query.shape[-1] ** -0.5)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    return np.einsum("...hls,...shd->...lhd", softmax(scores, -1), value)


def multi_head_attention(query, key, value, mask, seed, dropout, need_weights):
    scores = query @ key.mT / np.sqrt(query.shape[-1])
    weights = softmax(scores if mask is None else np.where(mask, scores, -np.inf), -1)
    return [np.concatenate((weights @ value).swapaxes(0, 1), -1), weights][: 1 + need_weights]


def visible(*shape):
    """A mask that leaves each query its first key."""
    return booleans(*shape) | (np.arange(shape[-1]) == 0)


RECORDS = [
    Record(
        recurrent.rnn_cell,
        cell,
        [
            Call(normal(2, 3), normal(2, 4), normal(2, 4), *weights("LSTM")),
            Call(normal(2, 3), None, None, *weights("LSTM", projection=2)),
            Call(normal(2, 3), normal(2, 4), None, *weights("GRU")),
            Call(normal(2, 3), normal(2, 4), None, *weights("RNN_RELU", biased=False)),
        ],
        errors=[
            (Call(normal(2, 5), None, None, *weights("GRU")), ValueError, "5 features, but the cell takes 3"),
            (Call(normal(2, 3), normal(3, 4), None, *weights("GRU")), ValueError, r"\[2, 4\], got \[3, 4\]"),
        ],
        tolerance=2,
    ),
    Record(
        recurrent.rnn,
        rnn,
        [
            Call(normal(2, 4, 3), normal(2, 4), normal(2, 4), *weights("LSTM")),
            Call(normal(4, 2, 3), None, None, *weights("LSTM", False, 2), is_reverse=True, time_major=True),
            Call(normal(3, 4, 3), normal(3, 4), None, *weights("GRU"), sequence_length=np.array([4, 0, 2])),
            Call(
                *(normal(2, 3, 3), None, None, *weights("RNN_TANH", biased=False)),
                sequence_length=np.array([1, 2]),
                is_reverse=True,
                zero_padding=False,
            ),
            Call(normal(2, 3, 3), None, None, *weights("RNN_RELU", biased=False)),
            Call(normal(2, 0, 3), normal(2, 4), None, *weights("RNN_TANH", biased=False)),
        ],
        errors=[
            (Call(normal(2, 3), None, None, *weights("GRU")), ValueError, r"got shape \[2, 3\]"),
            (Call(normal(2, 1, 3), None, None, *weights("GRU"), np.array([1])), ValueError, r"\[2\], got \[1\]"),
        ],
        tolerance=4,
    ),
    Record(
        F.scaled_dot_product_attention,
        dot_product_attention,
        [
            Call(normal(2, 3, 2, 4), normal(2, 5, 2, 4), normal(2, 5, 2, 3), normal(2, 1, 3, 5)),
            Call(normal(1, 3, 4, 2), normal(1, 4, 2, 2), normal(1, 4, 2, 2), visible(4, 3, 4), scale=0.3),
            Call(normal(3, 2, 4), normal(5, 1, 4), normal(5, 1, 4), Fixed(normal(5)), is_causal=True),
            Call(normal(0, 3, 2, 4), normal(0, 3, 2, 4), normal(0, 3, 2, 4)),
        ],
        errors=[
            (Call(normal(1, 3, 3, 4), normal(1, 3, 2, 4), normal(1, 3, 2, 4)), ValueError, "do not match"),
            (Call(normal(3, 2, 4), normal(3, 1, 4), normal(3, 1, 4), enable_gqa=False), ValueError, "enable_gqa"),
            (Call(*[normal(1, 3, 2, 4)] * 3, normal(2, 1, 3, 3)), ValueError, r"mask of shape \[2, 1, 3, 3\]"),
            (Call(*[normal(1, 3, 2, 4)] * 3, dropout_p=2), ValueError, "got 2"),
            (Call(*[normal(3, 4)] * 3), ValueError, r"got \[3, 4\]"),
        ],
        tolerance=2,
    ),
    Record(
        attention.multi_head_attention,
        multi_head_attention,
        [
            Call(normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 4), visible(3, 5), None, None, True),
            Call(normal(1, 3, 1, 2), normal(1, 3, 2, 2), normal(1, 3, 2, 2), None, None, None, False),
        ],
        tolerance=2,
    ),
    Record(
        attention.split_heads,
        lambda x, heads: np.stack(np.split(x, heads, 2), 1),
        [Call(normal(2, 3, 6), 2), Call(normal(2, 0, 6), 3)],
        errors=[(Call(normal(2, 3, 5), 2), ValueError, r"multiple of 2\], got \[2, 3, 5\]")],
    ),
    Record(
        attention.additive_mask,
        lambda mask, dtype: np.where(mask, 0, -1e4 if dtype == "float16" else -1e9).astype(dtype),
        [Call(booleans(2, 3), "float32"), Call(np.array([1, 0]), "float16")],
        dtypes=("float32",),
        derivatives=0,
    ),
]
