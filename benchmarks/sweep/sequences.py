"""The sequence (LoD) operators, each as a static program. Paddle 3 has dropped them, so their peer is Paddle 2.6."""

import functools
import itertools

import numpy as np

# By variant: the number of sequences, the most rows in one, and the width of a row.
_SIZES = {"tiny": (4, 6, 8), "medium": (64, 80, 32), "large": (256, 256, 128), "new lengths": (64, 80, 32)}

# `S` is `static.nn`. The rows `x`, the `column` and the `ids` have the same sequences; `each` has a row for each.
_TABLE = """
S.sequence_pool(x, "sum")
S.sequence_pool(x, "average")
S.sequence_pool(x, "max")
S.sequence_last_step(x)
S.sequence_softmax(column)
S.sequence_conv(x, width, 3)
S.sequence_reverse(x)
S.sequence_concat([x, x])
S.sequence_expand(each, x)
S.sequence_expand_as(each, x)
S.sequence_pad(x, zero, longest)[0]
S.sequence_pad(x, zero)[0]
S.sequence_unpad(padded, lengths)
S.sequence_slice(x, lengths // 2, lengths - lengths // 2)
S.sequence_reshape(x, width // 2)
!S.sequence_enumerate(ids, 3)
"""
_fresh_rows = itertools.count(1)  # they go on from turn to turn


def _program(P, expression, variant, with_gradient):
    """A function of no arguments that feeds a batch and fetches the result, or the gradient of its sum."""
    (count, longest, width), rng = _SIZES[variant], np.random.default_rng(0)
    lengths = rng.integers(1, longest * 3 // 4, count)  # which leaves them room to grow
    declared = {
        "x": ([None, width], "float32", 1),
        "column": ([None, 1], "float32", 1),
        "ids": ([None, 1], "int64", 1),
        "each": ([None, width], "float32", 0),
        "padded": ([None, longest, width], "float32", 0),
        "lengths": ([None] if "unpad" in expression else [None, 1], "int64", 0),
    }
    code = compile(expression, "<case>", "eval")
    used = [name for name in code.co_names if name in declared]
    with P.static.program_guard(main := P.static.Program(), startup := P.static.Program()):
        names = {name: P.static.data(name, *declared[name]) for name in used}
        (subject := names[used[0]]).stop_gradient = not with_gradient
        constants = {"S": P.static.nn, "width": width, "longest": longest, "zero": P.zeros([1])}
        result = eval(code, names | constants)
        fetches = P.static.gradients(result.sum(), subject) if with_gradient else [result]
    (executor := P.static.Executor(P.CPUPlace())).run(startup)
    numbers = rng.standard_normal(count * longest * width, "float32")

    def fed(name, lengths):
        shape, dtype, levels = declared[name]
        shape = [lengths.sum() if levels else count, *shape[1:]]
        data = (lengths if name == "lengths" else numbers[: np.prod(shape)]).reshape(shape).astype(dtype, copy=False)
        return P.base.create_lod_tensor(data, [lengths.tolist()], P.CPUPlace()) if levels else data

    def batch(extra_rows=0):
        longer = lengths + (np.arange(count) + extra_rows) // count
        return {name: fed(name, longer) for name in used}

    run = functools.partial(executor.run, main, fetch_list=fetches, return_numpy=False)
    if variant == "new lengths":

        def step():
            return run(feed=batch(next(_fresh_rows) % 1000))

        for _ in range(8):  # Yuloh takes longer over the first few lengths, as it learns which sizes change
            step()
        return step
    return functools.partial(run, feed=batch())


SEQUENCE_CASES = {
    f"{line.lstrip('!')}: {variant}{suffix}": functools.partial(
        _program, expression=line.lstrip("!"), variant=variant, with_gradient=bool(suffix)
    )
    for variant in _SIZES
    for line in filter(None, _TABLE.splitlines())
    for suffix in ["", ", with gradient"][: 2 - line.startswith("!")]
}
