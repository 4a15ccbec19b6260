"""Viterbi decoding, against trying every path."""

import itertools

import numpy as np

from records import Call, Record, normal
from yuloh.ops.viterbi import best_paths


def exhaustive(potentials, transitions, lengths, include_bos_eos_tag):
    def score(rows, path):
        ends = transitions[-1, path[0]] + transitions[-2, path[-1]]
        inner = rows[range(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()
        return inner + ends * include_bos_eos_tag

    scores, paths = np.zeros(len(lengths)), np.zeros(potentials.shape[:2], "int64")
    for index, (rows, length) in enumerate(zip(potentials, lengths)):
        choices = map(list, itertools.product(range(len(transitions)), repeat=length))
        scores[index], paths[index, :length] = max((score(rows, path), path) for path in choices)
    return scores, paths


RECORDS = [
    Record(
        best_paths,
        exhaustive,
        [
            Call(normal(3, 4, 3), normal(3, 3), np.array([4, 1, 3]), True),
            Call(normal(2, 3, 2), normal(2, 2), np.array([2, 3]), False),
            Call(normal(1, 1, 3), normal(3, 3), np.array([1]), True),
        ],
        [(Call(normal(1, 2, 3), normal(2, 2), np.array([1]), True), ValueError, r"got \[1, 2, 3\], \[2, 2\]")],
        dtypes=("float64", "float32"),
        derivatives=0,
    )
]
