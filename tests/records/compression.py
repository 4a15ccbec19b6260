import numpy as np

import paddle
from records import Call, Record, distinct, normal
from yuloh.ops import compression


def dgc(u, v, *args, **kwargs):
    u, v, encoded, k = u.clone(), v.clone(), paddle.zeros([2, 16]), paddle.zeros([1], "int64")
    return [compression.dgc(u, v, encoded, k, *args, **kwargs), u, v, encoded[1], k]


def dgc_reference(
    u, v, grad, param, step, begin, nranks, sparsity, m=0.9, use_nesterov=False, rampup_step=1, regular_coeff=0,
    regular_type=0,
):  # fmt: skip
    grad = nranks * grad + regular_coeff * [0, np.sign(param), param][regular_type]
    values, k = np.zeros(16), 0
    if step >= begin:
        k = int(u.size * (1 - sparsity[min(int((step - begin) * len(sparsity) / rampup_step), len(sparsity) - 1)]))
        u = m * (u + grad) if use_nesterov else m * u + grad
        v = v + u + grad * use_nesterov
        sent = np.sort(np.argsort(-abs(v), None, "stable")[:k])
        values[:k] = v.flat[sent]
        u.flat[sent] = v.flat[sent] = 0
    return [grad, u, v, values, np.array([k])]


def dgc_momentum(param, grad, rate, velocity, *args, **kwargs):
    param, velocity = param.clone(), velocity.clone()
    compression.dgc_momentum(param, grad, rate, velocity, *args, **kwargs)
    return [param, velocity]


def dgc_momentum_reference(param, grad, rate, velocity, step, begin, nranks, mu, use_nesterov=False):
    grad = grad / nranks
    if step >= begin:
        return [param - rate * grad, velocity]
    velocity = mu * velocity + grad
    return [param - rate * (grad + mu * velocity if use_nesterov else velocity), velocity]


def state():
    return normal(4, 8), distinct(4, 8), normal(4, 8), normal(4, 8)


RAMP = {"sparsity": [0.5, 0.75, 0.875], "rampup_step": 6}

RECORDS = [
    Record(
        dgc,
        dgc_reference,
        [
            Call(*state(), 0, 0, 2, sparsity=[0.75]),
            Call(*state(), 2, 3, 1, **RAMP, regular_coeff=0.5, regular_type=1),
            Call(*state(), 5, 3, 2, **RAMP, regular_coeff=0.5, regular_type=2, use_nesterov=True, m=0.5),
            Call(*state(), 99, 3, 2, **RAMP),
            Call(*np.ones((4, 8)), 0, 0, 1, sparsity=[0.75]),
        ],
        [(Call(*state()[:3], normal(8), 0, 0, 1, sparsity=[0.5]), ValueError, "four float32 tensors of one shape")],
        dtypes=("float32",),
        derivatives=0,
    ),
    Record(
        dgc_momentum,
        dgc_momentum_reference,
        [
            Call(normal(3, 4), normal(3, 4), 0.1, normal(3, 4), step, 1, 2, 0.9, use_nesterov=nesterov)
            for step, nesterov in ((0, False), (0, True), (1, False))
        ],
        derivatives=0,
    ),
]
