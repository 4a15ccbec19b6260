"""Every operator family beside Paddle, forward and backward, to find the slow corners.

    python benchmarks/sweep.py --peer PEERS/bin/python [REGEX]

Each case runs at a tiny, a medium and a large size, and at the medium one in float64 and on a strided input.
The worst ratios are printed first. Each figure is the shortest of several runs.
"""

import argparse
import io
import json
import re
import statistics
import subprocess
import sys
import time

import numpy as np

# By variant: a matrix's shape, and an image's.
SIZES = {
    "tiny": ((4, 8), (1, 4, 6, 6)),
    "medium": ((129, 250), (4, 24, 19, 21)),
    "large": ((1531, 1024), (8, 64, 56, 56)),
    "float64": ((129, 250), (4, 24, 19, 21)),
    "strided": ((129, 250), (4, 24, 19, 21)),
}


def cases(paddle, rows, columns, channels, like):
    """Functions of a matrix `x`, and functions of an image `x`. `like(*shape)` makes another operand."""
    F, rng = paddle.nn.functional, np.random.default_rng(0)

    def integers(high, *shape):
        return paddle.to_tensor(rng.integers(high, size=shape))

    row, other, square = like(columns), like(rows, columns), like(columns, columns)
    labels, picks, across = integers(columns, rows), integers(rows, rows), integers(columns, columns)
    each, mask, scale = integers(columns, rows, 5), integers(2, rows, columns).astype("bool"), like(channels)
    dense, grouped = like(channels, channels, 3, 3), like(channels, channels // 4, 3, 3)
    depthwise, pointwise, grid = like(channels, 1, 3, 3), like(channels, channels, 1, 1), like(1, 17, 17, 2).tanh()
    moments = [(scale * scale).detach() for _ in range(2)]

    def assigned(x, key):
        y = x * 1
        y[key] = 0.5
        return y

    matrices = {
        **{
            name: getattr(paddle, name)
            for name in ["exp", "tanh", "sin", "erf", "abs", "sum", "argmax", "cumsum", "var", "sort"]
        },
        **{
            name: getattr(F, name)
            for name in ["relu", "gelu", "silu", "sigmoid", "softplus", "mish", "hardswish", "softmax"]
        },
        "log": lambda x: paddle.log(x * x),
        "pow": lambda x: x.abs() ** 1.7,
        "add": lambda x: x + other,
        "broadcast multiply": lambda x: x * row,
        "add in place": lambda x: (x * 1).add_(other),
        "compare": lambda x: x > other,
        "where": lambda x: paddle.where(mask, x, other),
        "clip": lambda x: x.clip(-1, 1),
        "cast": lambda x: x.astype("float16"),
        "sum rows": lambda x: x.sum(1),
        "max rows": lambda x: x.max(1),
        "mean columns": lambda x: x.mean(0),
        "argmax rows": lambda x: x.argmax(1),
        "cumsum rows": lambda x: x.cumsum(1),
        "topk": lambda x: x.topk(3)[0],
        "logsumexp": lambda x: x.logsumexp(1),
        "norm": lambda x: paddle.linalg.norm(x, axis=1),
        "matmul": lambda x: x @ square,
        "matmul transposed": lambda x: paddle.matmul(x, other, transpose_y=True),
        "matrix times vector": lambda x: x @ row,
        "vector times matrix": lambda x: x[:1] @ square,
        "einsum": lambda x: paddle.einsum("ij,kj->ik", x, other),
        "linear": lambda x: F.linear(x, square, row),
        "layer norm": lambda x: F.layer_norm(x, [columns], row, row),
        "dropout": lambda x: F.dropout(x, 0.1),
        "cross entropy": lambda x: F.cross_entropy(x, labels),
        "binary cross entropy": lambda x: F.binary_cross_entropy_with_logits(x, other),
        "concat": lambda x: paddle.concat([x, other], 1),
        "stack": lambda x: paddle.stack([x, other]),
        "split": lambda x: paddle.split(x, 2, 1)[0],
        "transpose": lambda x: x.t().reshape([-1]),
        "tile": lambda x: x.tile([2, 1]),
        "flip": lambda x: x.flip(1),
        "roll": lambda x: x.roll(3, 1),
        "tril": paddle.tril,
        "slice": lambda x: x[1:, ::2] * 2,
        "element": lambda x: x[1, 2],
        "gather rows": lambda x: paddle.gather(x, picks),
        "gather columns": lambda x: paddle.index_select(x, across, 1),
        "take along axis": lambda x: paddle.take_along_axis(x, each, 1),
        "embedding": lambda x: F.embedding(picks, x),
        "mask": lambda x: x[mask],
        "assign slice": lambda x: assigned(x, np.s_[1:, 2:]),
        "assign mask": lambda x: assigned(x, mask),
        "scatter": lambda x: paddle.scatter(x, picks, other, overwrite=False),
        "nonzero": lambda x: paddle.nonzero(mask),
        "one hot": lambda x: F.one_hot(labels, columns),
        "zeros": lambda x: paddle.zeros([rows, columns]),
        "randn": lambda x: paddle.randn([rows, columns]),
        "rand": lambda x: paddle.rand([rows, columns]),
        "numpy and back": lambda x: paddle.to_tensor(x.numpy()),
        "save": lambda x: paddle.save({"x": x.detach()}, io.BytesIO()),
    }
    images = {
        "convolution": lambda x: F.conv2d(x, dense, scale, padding=1),
        "strided convolution": lambda x: F.conv2d(x, dense, stride=2),
        "dilated convolution": lambda x: F.conv2d(x, dense, padding=2, dilation=2),
        "pointwise convolution": lambda x: F.conv2d(x, pointwise),
        "grouped convolution": lambda x: F.conv2d(x, grouped, padding=1, groups=4),
        "depthwise convolution": lambda x: F.conv2d(x, depthwise, padding=1, groups=channels),
        "transposed convolution": lambda x: F.conv2d_transpose(x, dense, stride=2),
        "max pool": lambda x: F.max_pool2d(x, 3, 2, 1),
        "average pool": lambda x: F.avg_pool2d(x, 2),
        "adaptive pool": lambda x: F.adaptive_avg_pool2d(x, 1),
        "batch norm": lambda x: F.batch_norm(x, *moments, scale, scale, training=True),
        "group norm": lambda x: F.group_norm(x, 4, weight=scale, bias=scale),
        "pad": lambda x: F.pad(x, [1, 1, 2, 2]),
        "reflect": lambda x: F.pad(x, [1, 1, 2, 2], "reflect"),
        "nearest": lambda x: F.interpolate(x, scale_factor=2),
        "bilinear": lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        "grid sample": lambda x: F.grid_sample(x[:1], grid),
        "pixel shuffle": lambda x: F.pixel_shuffle(x, 2),
        "unfold": lambda x: F.unfold(x, 3),
    }
    return matrices, images


def shortest(function):
    function()
    times = []
    while len(times) < 3 or (sum(times) < 0.03 and len(times) < 300):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return 1e6 * min(times)


def measure(pattern):
    """Microseconds by case, with whichever implementation `import paddle` finds."""
    import paddle

    figures, rng = {}, np.random.default_rng(0)
    for variant, shapes in SIZES.items():

        def like(*shape, variant=variant):
            return paddle.to_tensor(rng.standard_normal(shape), "float64" if variant == "float64" else "float32")

        for shape, functions in zip(shapes, cases(paddle, *shapes[0], shapes[1][1], like)):
            x = like(*shape[:-1], 2 * shape[-1])[..., ::2] if variant == "strided" else like(*shape)
            leaf = x.detach()
            leaf.stop_gradient = False
            for name, function in functions.items():
                if not re.search(pattern, f"{name}, {variant}"):
                    continue
                figures[f"{name}, {variant}"] = shortest(lambda: function(x))  # noqa: B023 - called at once
                if not getattr(y := function(leaf), "stop_gradient", True) and y.is_floating_point():
                    seed = paddle.ones_like(y)
                    both = shortest(lambda: paddle.grad(function(leaf), leaf, seed))  # noqa: B023
                    figures[f"{name}, {variant}, with gradient"] = both
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--peer", help="a Python that has paddlepaddle; without it, the bare figures as JSON")
    parser.add_argument("--most", type=int, default=30, help="how many cases to list")
    options = parser.parse_args()
    if not options.peer:
        return print(json.dumps(measure(options.pattern)))
    runs = [[python, "-Wignore", __file__, options.pattern] for python in (sys.executable, options.peer)]
    ours, theirs = (json.loads(subprocess.check_output(run, text=True).splitlines()[-1]) for run in runs)
    ratios = {name: ours[name] / theirs[name] for name in ours.keys() & theirs.keys()}
    for name in sorted(ratios, key=ratios.get, reverse=True)[: options.most]:
        print(f"{ratios[name]:6.2f}x the time   {ours[name]:10.1f} us against {theirs[name]:10.1f}   {name}")
    slow, mean = sum(ratio > 1.5 for ratio in ratios.values()), 1 / statistics.geometric_mean(ratios.values())
    print(f"{len(ratios)} cases: {mean:.2f}x Paddle's speed as a geometric mean; {slow} take over 1.5x its time")


if __name__ == "__main__":
    main()
