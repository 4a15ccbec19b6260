import numpy as np
import update_references as reference

import paddle
from records import Call, Record, normal, uniform
from yuloh.ops import scaling, update_variants, updates


def rule(name, *samples, errors=(), first_state=3):
    """The record of an update rule, run on copies. Its results are the parameter and the accumulators."""

    def run(*args, **kwargs):
        args = [item.clone() if paddle.is_tensor(item) else item for item in args]
        (getattr(updates, name, None) or getattr(update_variants, name))(*args, **kwargs)
        return [args[0], *(item for item in args[first_state:] if paddle.is_tensor(item))]

    return Record(run, getattr(reference, name), list(samples), list(errors), derivatives=0, name=name)


def start(*shape):
    return normal(*shape), normal(*shape), 0.1


def moments(*shape):
    return normal(*shape), uniform(0.5, 2, *shape), np.array([0.5]), np.array([0.75]), 0.9, 0.99, 1e-2


def unscaled(x, scale, found):
    x, found = x.clone(), found.clone()
    scaling.check_finite_and_unscale(x, scale, found)
    return x, found


COUNTS = (1, 10), (4, 10), (3, 16383)  # within a window, at its end, and where the first sum spills

RECORDS = [
    rule(
        "sgd",
        Call(*start(3, 4)),
        Call(*start(), decay=0.5),
        Call(*start(0, 2)),
        Call(normal(3), normal(3), np.array([0.5])),
        errors=[
            (Call(normal(3, 4), normal(4), 0.1), ValueError, r"sgd: the gradient has shape \[4\], expected \[3, 4\]"),
            (Call(np.arange(3), normal(3), 0.1), TypeError, "floating-point"),
        ],
    ),
    rule(
        "momentum",
        Call(*start(3, 4), normal(3, 4), 0.9),
        Call(*start(5), normal(5), 0.5, decay=0.25, rescale_grad=0.5, use_nesterov=True),
        errors=[(Call(*start(3, 4), normal(4), 0.9), ValueError, r"an accumulator has shape \[4\]")],
    ),
    rule(
        "lars_momentum",
        Call(*start(3, 4), normal(3, 4), 0.9, 0.1, 0.2, 0.5),
        Call(*start(5), normal(5), 0.5, 0.1, 0.0, 0.0),
    ),
    rule(
        "adam",
        Call(*start(3, 4), *moments(3, 4)),
        Call(*start(), *moments(), decay=0.5),
        Call(*start(5), *moments(5), uniform(0.5, 2, 5)),
    ),
    rule("adamw", Call(*start(3, 4), *moments(3, 4)), Call(*start(5), *moments(5), uniform(0.5, 2, 5), coeff=0.5)),
    rule(
        "lamb",
        Call(*start(3, 4), *moments(3, 4), 0.1),
        Call(*start(4), *moments(4), 0.0),
        Call(*start(4), *moments(4), 0.0, always_adapt=True),
        Call(np.zeros(4), normal(4), 0.1, *moments(4), 0.1),
    ),
    rule("adamax", Call(*start(3, 4), normal(3, 4), uniform(0.5, 2, 3, 4), np.array([0.5]), 0.9, 0.99, 1e-2)),
    rule("adagrad", Call(*start(3, 4), uniform(0, 2, 3, 4), 1e-2)),
    rule(
        "rmsprop",
        Call(*start(4), normal(4), uniform(1, 2, 4), uniform(0, 0.5, 4), 0.9, 1e-2, 0.0),
        Call(*start(4), normal(4), uniform(1, 2, 4), uniform(0, 0.5, 4), 0.9, 1e-2, 0.5, centered=True),
    ),
    rule("adadelta", Call(*start(3, 4), uniform(1, 2, 3, 4), uniform(1, 2, 3, 4), 0.9, 1e-2)),
    rule("nadam", Call(*start(4), normal(4), uniform(1, 2, 4), np.array([0.25]), np.array([3]), 0.9, 0.5, 1e-2, 0.5)),
    rule("radam", *(Call(*start(4), normal(4), uniform(1, 2, 4), np.array([t]), 0.5, 0.875, 1e-2) for t in (1, 20))),
    rule("rprop", Call(normal(9), normal(9), normal(9), uniform(0.1, 1, 9), (0.2, 0.8), (0.5, 1.2)), first_state=2),
    rule("asgd", *(Call(*start(2), normal(2), normal(3, 2), np.array([t])) for t in (1, 5))),
    rule("lookahead", *(Call(normal(4), normal(4), np.array([t]), 0.25, 3) for t in (0, 1, 2)), first_state=1),
    rule(
        "average_accumulates",
        *(Call(*(normal(3) for _ in range(4)), *np.array([[n], [2], [t]]), 0.5, 2, 9) for n, t in COUNTS),
        first_state=1,
    ),
    Record(
        scaling.squared_l2_norm,
        lambda x: (x**2).sum(),
        [Call(normal(3, 4)), Call(normal(0)), Call(np.array([300.0, 400.0]))],
        result_dtypes=lambda dtype: "float64" if dtype == "float64" else "float32",
        tolerance=10,
    ),
    Record(
        scaling.clip_factor,
        lambda squares, limit: limit / np.maximum(np.sqrt(sum(squares)), limit),
        [Call([np.array(9.0), np.array(16.0)], 2.0), Call([np.array(1.0)], 2.0)],
    ),
    Record(
        scaling.clip_by_norm,
        lambda x, limit: x * limit / max(np.linalg.norm(x), limit),
        [Call(normal(3, 4), 0.5), Call(normal(3), 100.0), Call(normal(0), 1.0)],
    ),
    Record(
        unscaled,
        lambda x, scale, found: [x / scale, found | ~np.isfinite(x).all()],
        [
            Call(normal(3, 4), 4.0, np.array(False)),
            Call(normal(3), 4.0, np.array(True)),
            Call(np.array([1, -np.inf]), 4.0, np.array(False)),
            Call(np.array([np.nan, 1]), 4.0, np.array(False)),
            Call(normal(0), 4.0, np.array(False)),
        ],
        derivatives=0,
    ),
]
