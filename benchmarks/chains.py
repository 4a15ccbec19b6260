"""The cost of one operator: long chains of tiny ones, forward and backward, eager and compiled.

It is an ordinary Paddle program. Run it with either implementation; `--eager` leaves the compiled mode out.
"""

import statistics
import sys
import time

import numpy as np

import paddle

# The input, the other operands, one link, and the number of links.
CHAINS = {
    "scale": (np.full((2, 4, 4, 4), 5), [], lambda x, _: paddle.scale(x, 2.0, 3.0), 4000),
    "matmul": (np.ones((2, 2)), [np.full((2, 2), 2)], lambda x, w: paddle.matmul(x, w[0]), 4000),
    "mlp": (
        np.ones((4, 16)),
        [np.full((16, 16), 2), np.full(16, 3)] * 1000,
        lambda x, w: paddle.matmul(x, w.pop()) + w.pop(),
        1000,
    ),
}


def loss_of(x, operands, link, length):
    remaining = operands[::-1]
    for _ in range(length):
        x = link(x, remaining)
    return x.sum()


def eager(start, operands, link, length):
    leaves = [paddle.to_tensor(array, "float32", stop_gradient=False) for array in (start, *operands)]

    def step():
        loss_of(leaves[0], leaves[1:], link, length).backward()
        for leaf in leaves:
            leaf.clear_gradient(False)

    return step


def compiled(start, operands, link, length):
    """The operands are parameters, and each one's gradient is stored in the scope."""
    paddle.enable_static()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        x = paddle.static.data("x", start.shape)
        x.stop_gradient = False
        initializers = [paddle.nn.initializer.Constant(float(array.flat[0])) for array in operands]
        weights = [
            paddle.create_parameter(array.shape, "float32", default_initializer=initializer)
            for array, initializer in zip(operands, initializers)
        ]
        gradient, *others = paddle.static.gradients(loss_of(x, weights, link, length), [x, *weights])
        for other in others:
            other.persistable = True
    paddle.disable_static()
    executor, feed = paddle.static.Executor(), {"x": start.astype("float32")}
    executor.run(startup)
    return lambda: executor.run(main, feed, [gradient])


def milliseconds(step):
    times = []
    for _ in range(43):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times[3:])


if __name__ == "__main__":
    for name, chain in CHAINS.items():
        modes = [eager] if "--eager" in sys.argv else [eager, compiled]
        print(f"{name:8}", *(f"{mode.__name__} {milliseconds(mode(*chain)):8.3f} ms" for mode in modes), sep="   ")
