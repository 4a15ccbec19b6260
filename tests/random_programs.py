"""Seeded random programs of mixed operators, with gradients and with updates of stored variables."""

import collections

import numpy as np

import paddle
import paddle.nn.functional as F
from paddle import static
from yuloh.core.mutation import store
from yuloh.program.defaults import recording_into


class RandomProgram:
    """Every value is a batch of images of moderate magnitude, so that any step can follow any other."""

    def __init__(self, seed, steps=14, dtype="float64", gradients=True, unknown_batch=False, largest=9):
        self.rng, self.dtype, self.program, self.state = np.random.default_rng(seed), dtype, static.Program(), {}
        self.block, self.leaves, self.always_fetched = self.program.global_block(), [], []
        shape = self.rng.integers(2, [3, largest, largest, largest], endpoint=True).tolist()
        self.feed = {name: self.array(shape) for name in "ab"}
        with recording_into(self.program):
            declared = [-1, *shape[1:]] if unknown_batch else shape
            self.pool = [self.block.create_var(name, declared, dtype, is_data=True) for name in self.feed]
            for var in self.pool:
                var.stop_gradient = False
            self.leaves += self.pool
            kinds = [name for name in vars(RandomProgram) if name.startswith("_step_")]
            for kind in self.rng.choice(kinds, steps):
                self.pool.append(getattr(self, kind)(self.pick()))
            self.results = [self.pool[-1], self.pick(), self.pick(), *self.always_fetched]
            if gradients:
                self.differentiate(updates=True)

    def differentiate(self, updates=False):
        with recording_into(self.program):
            loss = sum((var * var).mean() for var in self.results[:3])
            pairs = [pair for pair in zip(self.leaves, static.gradients(loss, self.leaves)) if pair[1] is not None]
            self.results += [gradient for _, gradient in pairs]
            with paddle.no_grad():
                for var, gradient in pairs if updates else ():
                    if var.persistable:
                        store(var, var - 0.05 * gradient.tanh())

    def run(self, program=None, scope=None, runs=2):
        """The results of each run, and then the stored variables."""
        scope, found = scope or self.new_scope(), []
        paddle.seed(0)
        for _ in range(runs):
            names = [var.name for var in self.results]
            found += static.Executor().run(program or self.program, self.feed, names, scope=scope)
        return found + [np.array(scope.find_var(name).get_tensor()) for name in self.state]

    def new_scope(self):
        scope = static.Scope()
        for name, array in self.state.items():
            scope.var(name).get_tensor().set(array)
        return scope

    def array(self, shape):
        return self.rng.uniform(-1, 1, shape).astype(self.dtype)

    def stored(self, *shape, scale=1.0, shift=0.0, trained=True):
        self.state[name := f"w{len(self.state)}"] = (self.array(shape) * scale + shift).astype(self.dtype)
        var = self.block.create_var(name, shape, self.dtype, persistable=True, stop_gradient=not trained)
        self.leaves += [var] * trained
        return var

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def pick(self, like=None):
        fitting = [var for var in self.pool if like is None or var.sizes == like.sizes]
        return fitting[-min(self.rng.geometric(0.45), len(fitting))]

    def appended(self, type, inputs, slot="Out", into=None, **attrs):
        result = self.block.create_var(dtype=self.dtype) if into is None else into
        self.block.append_op(type, inputs, {slot: result}, attrs)
        return result

    def _step_unary(self, x):
        return self.choice(paddle.tanh, F.sigmoid, F.gelu, paddle.sin, F.relu, F.softmax, lambda x: x * 0.5 + 0.25)(x)

    def _step_binary(self, x):
        return self.choice(paddle.add, paddle.subtract, lambda a, b: a * b.tanh())(x, self.pick(x))

    def _step_repeat(self, x):
        function = self.choice(paddle.cos, F.softmax, lambda x: x.mean(1, keepdim=True) - x)
        return function(x) * 0.5 + function(x).tanh()

    def _step_constant(self, x):
        ramp = paddle.arange(x.sizes[3]).astype(self.dtype)
        return x * (ramp * 0.3 + paddle.ones([1], self.dtype)).cos()

    def _step_view(self, x):
        _, c, h, w = x.sizes
        return self.choice(
            lambda: x.transpose([0, *(1 + self.rng.permutation(3)).tolist()]),
            lambda: x.reshape([-1, h, w, c]),
            lambda: x.flatten(1).tanh().reshape([-1, c, w, h]),
            lambda: x[:, ::-1, :, : max(2, w - 1)],
            lambda: x[:, :, ::2] if h > 2 else x.flip([3]),
            lambda: x[:, :1].expand([-1, 3, h, w]) * self.stored(3, 1, 1),
            lambda: x + x.mean(2, keepdim=True).expand_as(x).sin(),
        )()

    def _step_reduce(self, x):
        axes = (1 + self.rng.permutation(3)[: self.rng.integers(1, 3)]).tolist() + self.choice([], [0])
        return x - 0.5 * self.choice(paddle.mean, paddle.logsumexp, paddle.amax)(x, axes, keepdim=True).tanh()

    def _step_join(self, x):
        axis = self.choice(1, 2, 3)
        if x.sizes[axis] > 8:
            return paddle.split(x, [3, -1], axis)[self.choice(0, 1)]
        return self.choice(lambda: paddle.concat([x, self.pick(x).cos()], axis), lambda: F.pad(x, [1, 0, 0, 1]))()

    def _step_gather(self, x):
        return x.index_select(paddle.to_tensor(self.rng.integers(x.sizes[1], size=4)), 1)

    def _step_product(self, x):
        width = self.choice(3, 8, 17)
        w, b = self.stored(x.sizes[3], width, scale=0.4), self.stored(width)
        y = self.choice(
            lambda: x @ w + b,
            lambda: b + x @ w,
            lambda: F.linear(x, w, b),
            lambda: self.appended(
                "elementwise_add", {"X": self.appended("mul", {"X": x, "Y": w}, x_num_col_dims=3), "Y": b}
            ),
            lambda: paddle.matmul(x.tanh(), self.pick(x).tanh(), transpose_y=True) * 0.3,
        )()
        return self.shown(y) if self.choice(0, 1) else F.relu(self.shown(y))

    def _step_convolution(self, x):
        groups, size = self.choice(1, 1, x.sizes[1]), self.choice(1, 3)
        channels = self.choice(3, 8) if groups == 1 else groups
        w = self.stored(channels, x.sizes[1] // groups, size, size, scale=0.3)
        stride = self.choice(1, 2) if min(x.sizes[2:]) > 3 else 1
        y = self.shown(F.conv2d(x, w, self.choice(None, self.stored(channels)), stride, size // 2, groups=groups))
        if self.choice(0, 1, 1):
            moments = [self.stored(channels, scale=0.5, shift=shift, trained=False) for shift in (0, 1)]
            y = F.batch_norm(y, *moments, self.stored(channels), self.stored(channels), self.choice(False, False, True))
        return y

    def _step_pool(self, x):
        return F.avg_pool2d(x, 3, 1, 1)

    def _step_residual(self, x):
        width = x.sizes[3]
        total = self.shown(self.choice(x, x + self.stored(width)) + self.pick(x) * self.stored(width))
        inputs = {"X": total, "Scale": self.stored(width), "Bias": self.stored(width)}
        if self.choice(0, 1):
            return self.appended("layer_norm", inputs, "Y", begin_norm_axis=3, epsilon=0.125)
        return F.layer_norm(total, width, inputs["Scale"], inputs["Bias"], 0.125)

    def _step_dropout(self, x):
        self.always_fetched += [F.dropout(x, 0.25), F.dropout(x, 0.25)]  # so that the same seeds are always drawn
        return self.always_fetched[-1] - 0.5 * self.always_fetched[-2]

    def _step_overwrite(self, x):
        y = x.tanh()
        before = y.sin()
        self.choice(
            lambda: self.appended("scale", {"X": y}, into=y, scale=-0.5),
            lambda: y.add_(self.pick(x)),
            lambda: y.__setitem__((slice(None), 0), 0.5),
        )()
        return y.sin() - before

    def _step_stored(self, x):
        total, other = (self.stored(*x.sizes[1:], trained=False) for _ in range(2))
        y = x + total
        with paddle.no_grad():
            former = total.flip([1]) if self.choice(0, 1) else total.clone()
            store(total, self.choice(other, total * 0.5 + x.mean(0), total.flip([2]), total[:1] - total))
            store(other, former)
        return y * total.cos()

    def shown(self, var):
        """Sometimes let later steps see a value from the middle of a pattern."""
        self.pool += self.choice([], [], [var])
        return var


def operator_types(program):
    return [op.type for op in program.global_block().ops]


def operator_counts(program):
    return collections.Counter(operator_types(program))


def assert_all_close(actual, expected, tolerance=1e-9, note=""):
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        atol = tolerance * max(float(np.abs(want).max()), 1)
        np.testing.assert_allclose(got, want, rtol=0, atol=atol, equal_nan=False, err_msg=f"{note} result {index}")
