"""Operators on sequences of unequal length. Each reference loops over the sequences."""

import itertools

import numpy as np
from scipy import special

from records import Call, Fixed, Record, distinct, integers, normal, uniform
from yuloh.ops import recommendation
from yuloh.ops import sequences as S


def offsets(*lengths):
    return np.cumsum([0, *lengths], dtype="int64")


def parts(x, edges):
    return [x[start:stop] for start, stop in itertools.pairwise(edges)]


def packed(sequences):
    return [np.concatenate(sequences), offsets(*map(len, sequences))]


def pool(x, edges, pool_type, pad_value=0.0):
    how = {
        "sum": lambda part: part.sum(0),
        "average": lambda part: part.mean(0),
        "sqrt": lambda part: part.sum(0) / len(part) ** 0.5,
        "max": lambda part: part.max(0),
        "first": lambda part: part[0],
        "last": lambda part: part[-1],
    }[pool_type]
    return np.stack([how(part) if len(part) else np.full(x.shape[1:], pad_value) for part in parts(x, edges)])


def windows(x, edges, start, length, filler):
    def row(part, at):
        return part[at] if 0 <= at < len(part) else np.full(x.shape[1:], filler, x.dtype)

    spots = [(part, at + start) for part in parts(x, edges) for at in range(len(part))]
    return np.array([np.concatenate([row(part, at + k) for k in range(length)]) for part, at in spots])


def pad(x, edges, pad_value, maxlen):
    padded = np.broadcast_to(pad_value, (len(edges) - 1, maxlen, *x.shape[1:])).copy()
    for row, part in zip(padded, parts(x, edges)):
        row[: len(part)] = part
    return [padded, np.diff(edges)]


def scatter(x, index, updates, edges):
    result = x.copy()
    for row, columns, amounts in zip(result, parts(index, edges), parts(updates, edges)):
        np.add.at(row, columns.ravel(), amounts.ravel())
    return result


def expand(x, edges, reference):
    sequences = parts(x, range(len(x) + 1) if edges is None else edges)
    return packed([part for part, count in zip(sequences, np.diff(reference)) for _ in range(count)])


def data_norm(x, size, total, squares, scale=1, bias=0, slot_dim=-1):
    y = (x - total / size) * np.sqrt(size / squares) * scale + bias
    shown = np.repeat(x[:, ::slot_dim] != 0, slot_dim, 1) if slot_dim > 0 else 1
    return [y * shown, total / size, np.sqrt(size / squares)]


def nce_cost(logits, chances, negatives):
    model, noise = special.expit(logits), chances * negatives
    guesses = np.hstack([model[:, :-negatives], noise[:, -negatives:]]) / (model + noise)
    return -np.log(guesses).sum(1, keepdims=True)


RAGGED = offsets(2, 0, 3, 1)
SUMS = uniform(1, 2, 4), normal(4), uniform(1, 2, 4)

RECORDS = [
    Record(
        S.sequence_pool,
        pool,
        [
            *(Call(distinct(6, 2), RAGGED, kind, 1.5) for kind in ("sum", "average", "sqrt", "max", "first", "last")),
            Call(distinct(5, 1, 2), offsets(1, 2), "max"),
            Call(normal(0, 2), offsets(0, 0), "last"),
        ],
        errors=[
            (Call(normal(6, 2), RAGGED, "median"), ValueError, "median"),
            (Call(normal(5, 2), RAGGED, "sum"), ValueError, "ends at 6, but there are 5 rows"),
            (Call(normal(3, 2), np.array([0, 4, 3]), "sum"), ValueError, "never decrease"),
        ],
    ),
    Record(
        S.sequence_softmax,
        lambda x, edges: np.concatenate([special.softmax(part, 0) for part in parts(x, edges) if len(part)]),
        [Call(normal(6, 1), RAGGED), Call(np.array([512.0, 508, -512]), offsets(2, 1))],
        errors=[(Call(normal(7, 1), RAGGED), ValueError, "7 rows")],
    ),
    Record(
        S.sequence_conv,
        lambda x, edges, filter, start, length: windows(x, edges, start, length, 0) @ filter,
        [Call(normal(6, 2), RAGGED, normal(6, 3), -1, 3), Call(normal(6, 2), RAGGED, normal(4, 1), 1, 2)],
        errors=[(Call(normal(6, 2), RAGGED, normal(5, 3), -1, 3), ValueError, r"\[5, 3\]")],
    ),
    Record(
        S.lod_reset,
        lambda x, edges: (x, edges.astype("int64")),
        [Call(normal(6, 2), RAGGED), Call(normal(6), RAGGED.astype("int32"))],
        errors=[(Call(normal(5, 2), RAGGED), ValueError, "ends at 6")],
    ),
    Record(
        S.sequence_reverse,
        lambda x, edges: np.concatenate([part[::-1] for part in parts(x, edges)]),
        [Call(normal(6, 2), RAGGED), Call(normal(0), offsets(0))],
    ),
    Record(
        S.sequence_enumerate,
        lambda x, edges, win_size, pad_value: windows(x, edges, 0, win_size, pad_value),
        [Call(integers(0, 9, 6, 1), RAGGED, 3, -1)],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        S.sequence_expand_as,
        lambda x, y, edges: x.repeat(np.diff(edges), 0),
        [Call(normal(4, 2), integers(0, 2, 6, 1), RAGGED)],
        errors=[(Call(normal(3, 2), normal(6, 1), RAGGED), ValueError, "4 sequences, but 3 rows")],
    ),
    Record(
        S.sequence_pad,
        pad,
        [Call(normal(6, 2), RAGGED, normal(1), 3), Call(normal(6, 2), RAGGED, normal(2), 4)],
        errors=[(Call(normal(6, 2), RAGGED, normal(1), 2), ValueError, "length 3 is outside")],
    ),
    Record(
        S.sequence_concat,
        lambda xs, edges: packed([np.concatenate(group) for group in zip(*map(parts, xs, edges))]),
        [Call([normal(6, 2), normal(3, 2), normal(4, 2)], [RAGGED, offsets(0, 0, 1, 2), offsets(1, 1, 1, 1)])],
        errors=[(Call([normal(6, 2), normal(3, 2)], [RAGGED, offsets(3)]), ValueError, r"\[4, 1\]")],
    ),
    Record(
        S.sequence_reshape,
        lambda x, edges, new_dim: packed([part.reshape(part.size // new_dim, new_dim) for part in parts(x, edges)]),
        [Call(normal(6, 4), RAGGED, 2), Call(normal(6, 2), offsets(2, 4), 4)],
        errors=[(Call(normal(6, 2), RAGGED, 4), ValueError, "does not fill rows of 4")],
    ),
    Record(
        S.sequence_scatter,
        scatter,
        [Call(normal(4, 3), np.array([[1], [1], [0], [2], [0], [2]]), normal(6, 1), RAGGED)],
        errors=[(Call(normal(1, 3), np.array([[3]]), normal(1, 1), offsets(1)), ValueError, "index 3")],
    ),
    Record(
        S.sequence_expand,
        expand,
        [Call(normal(6, 2), RAGGED, offsets(2, 1, 0, 3)), Call(normal(4, 2), None, RAGGED)],
        errors=[(Call(normal(3, 2), None, RAGGED), ValueError, "3 sequences, but 4")],
    ),
    Record(
        S.sequence_slice,
        lambda x, edges, starts, lengths: packed([p[a : a + n] for p, a, n in zip(parts(x, edges), starts, lengths)]),
        [Call(normal(6, 2), RAGGED, np.array([1, 0, 1, 0]), np.array([1, 0, 2, 0]))],
        errors=[(Call(normal(3, 2), offsets(3), np.array([2]), np.array([2])), ValueError, "3 rows, so not 2 from 2")],
    ),
    Record(
        S.sequence_unpad,
        lambda x, lengths: packed([row.reshape(len(row), -1)[:n] for row, n in zip(x, lengths)]),
        [Call(normal(3, 4, 2), np.array([4, 0, 1])), Call(normal(2, 3), np.array([1, 2]))],
        errors=[(Call(normal(1, 3), np.array([4])), ValueError, "3 rows, so not 4")],
    ),
    Record(
        S.sequence_erase,
        lambda x, edges, tokens: packed([part[[i not in tokens for i in part[:, 0]]] for part in parts(x, edges)]),
        [Call(np.array([[1], [2], [2], [5], [3], [5]]), RAGGED, (2, 5))],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        recommendation.data_norm,
        data_norm,
        [
            Call(normal(3, 4), *SUMS),
            Call(Fixed([[1, 2, 0, 3], [0, 1, 2, 0]]), *SUMS, normal(4), normal(4), slot_dim=2),
        ],
        errors=[(Call(normal(3, 4), *SUMS, slot_dim=3), ValueError, "whole slots of 3")],
    ),
    Record(recommendation.nce_cost, nce_cost, [Call(normal(3, 5), uniform(0.1, 0.4, 3, 5), 3)]),
]
