import numpy as np

import paddle.nn.functional as F
from records import Call, Record, integers, normal, uniform


def embedding(x, weight, padding_idx=None):
    table = weight.copy()
    if padding_idx is not None:
        table[padding_idx] = 0
    return table[x]


def label_smooth(label, prior_dist=None, epsilon=0.1):
    return (1 - epsilon) * label + epsilon * (1 / label.shape[-1] if prior_dist is None else prior_dist)


def sequence_mask(x, maxlen=None, dtype="int64"):
    return np.greater.outer(x, np.arange(maxlen or x.max(initial=0))).astype(dtype)


def gather_tree(ids, parents):
    sequences = np.empty_like(ids)
    for row, column in np.ndindex(ids.shape[1:]):
        beam = column
        for step in reversed(range(len(ids))):
            sequences[step, row, column], beam = ids[step, row, beam], parents[step, row, beam]
    return sequences


RECORDS = [
    Record(
        F.linear,
        lambda x, weight, bias=0: x @ weight + bias,
        [
            Call(normal(3, 4), normal(4, 5), normal(5)),
            Call(normal(2, 3, 4), normal(4, 2)),
            Call(normal(4), normal(4, 2), normal(2)),
            Call(normal(3, 4), normal(4, 2), normal(3, 1)),
            Call(normal(0, 4), normal(4, 2), normal(2)),
        ],
        errors=[(Call(normal(3, 4), normal(5, 6)), ValueError, r"linear: .*\[3, 4\] and \[5, 6\]")],
    ),
    Record(
        F.bilinear,
        lambda a, b, weight, bias=0: np.einsum("ni,kij,nj->nk", a, weight, b) + bias,
        [
            Call(normal(2, 3), normal(2, 4), normal(5, 3, 4), normal(1, 5)),
            Call(normal(1, 3), normal(1, 2), normal(2, 3, 2)),
        ],
        errors=[(Call(normal(2, 3), normal(2, 4), normal(5, 4, 3)), ValueError, r"\[5, 4, 3\]")],
    ),
    Record(
        F.embedding,
        embedding,
        [
            Call(integers(0, 4, 2, 5), normal(4, 3)),
            Call(np.array([3, 0, 3, 1], "int32"), normal(4, 3), -1),
            Call(np.array(2), normal(4, 3), 0),
            Call(integers(0, 4, 0), normal(4, 3)),
        ],
        errors=[
            (Call(np.array([4]), normal(4, 3)), ValueError, r"embedding: id 4 is outside \[0, 4\)"),
            (Call(np.array([-1]), normal(4, 3)), ValueError, "id -1"),
            (Call(np.array([1]), normal(4, 3), 4), ValueError, "padding_idx 4"),
            (Call(np.array([1]), normal(4)), ValueError, "matrix"),
            (Call(normal(2), normal(4, 3)), TypeError, "integer"),
        ],
    ),
    Record(
        F.one_hot,
        lambda x, num_classes=None: np.eye(num_classes or x.max() + 1, dtype="float32")[x],
        [
            Call(integers(0, 4, 2, 3), 5),
            Call(np.array([0, 2], "int32")),
            Call(np.array(1), 2),
            Call(integers(0, 2, 0), 2),
        ],
        errors=[(Call(np.array([3]), 3), ValueError, "class 3"), (Call(np.array([-1]), 3), ValueError, "class -1")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        F.label_smooth,
        label_smooth,
        [Call(uniform(0, 1, 2, 3)), Call(uniform(0, 1, 2, 3), uniform(0, 1, 1, 3), 0.3)],
        errors=[(Call(normal(2), epsilon=2), ValueError, "got 2")],
    ),
    Record(
        F.sequence_mask,
        sequence_mask,
        [
            Call(integers(1, 5, 2, 3)),
            Call(np.array([0, 2, 9]), 4, "bool"),
            Call(np.array(2), 3, "float32"),
            Call(integers(1, 5, 0)),
        ],
        errors=[(Call(np.array([1]), -2), ValueError, "size -2")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        F.gather_tree,
        gather_tree,
        [
            Call(integers(0, 99, 4, 2, 3), integers(0, 3, 4, 2, 3)),
            Call(integers(0, 9, 1, 1, 2), integers(0, 2, 1, 1, 2)),
        ],
        errors=[(Call(integers(0, 9, 2, 1, 2), integers(2, 3, 2, 1, 2)), ValueError, "parent 2")],
        dtypes=("float32",),
        derivatives=0,
    ),
]
