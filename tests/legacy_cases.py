"""Paddle's legacy operators, each with inputs, attributes and what NumPy or an eager function makes of them.

An expectation takes the inputs in order, as arrays, and gives the first outputs in order.
"""

from typing import Any, NamedTuple

import numpy as np

import paddle
import paddle.nn.functional as F

rng = np.random.default_rng(0)


class Case(NamedTuple):
    type: str
    inputs: dict
    outputs: list  # a slot is listed once for each of its variables
    attrs: dict
    expect: Any


CASES = []


def case(type, inputs, expect, outputs="Out", /, **attrs):
    inputs = inputs if isinstance(inputs, dict) else dict(zip("XY", inputs if isinstance(inputs, tuple) else [inputs]))
    CASES.append(Case(type, inputs, outputs.split(), attrs, expect))


def f(*shape):
    return rng.normal(size=shape).astype("float32")


def positive(*shape):
    return rng.uniform(0.1, 0.9, shape).astype("float32")


def i32(*items):
    return np.array(items, "int32")


def i64(*items):
    return np.array(items, "int64")


def f32(*items):
    return np.array(items, "float32")


def eager(function):
    return lambda *arrays: function(*map(paddle.to_tensor, arrays))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


x, image = f(2, 3, 4), f(2, 4, 7, 6)

case("fill_constant", {}, lambda: i64(2**60 + 1), shape=[1], dtype=3, value=1e18, str_value=str(2**60 + 1))
case("fill_constant", {}, lambda: f32(-np.inf), shape=[1], str_value="-inf")
case("fill_constant", {"ShapeTensorList": [i32(2), i32(3)]}, lambda _: np.full((2, 3), True), value=1.0, dtype=0)
case("fill_constant", {"ValueTensor": f32(4), "ShapeTensor": i32(2)}, lambda *_: f32(4, 4))
case(
    "fill_constant_batch_size_like",
    {"Input": x},
    lambda _: np.ones((5, 2), "f"),
    shape=[5, -1],
    dtype=5,
    value=1.0,
    output_dim_idx=1,
)
case("fill_any_like", x, lambda x: np.full(x.shape, 2, "int32"), value=2.0, dtype=2)
case("assign_value", {}, lambda: i64([1], [2]), shape=[2, 1], dtype=3, int64_values=[1, 2])
case("range", {"Start": i32(1), "End": i32(8), "Step": i32(3)}, lambda *_: i32(1, 4, 7))
case("linspace", {"Start": f32(0), "Stop": f32(1), "Num": i32(3)}, lambda *_: f32(0, 0.5, 1), dtype=5)
case("eye", {}, lambda: np.eye(3, dtype="f"), num_rows=3)

case("elementwise_add", (x, f(3)), lambda x, y: x + y[:, None], axis=1)
case("elementwise_sub", (f(2), x), lambda x, y: x[:, None, None] - y, axis=0)
case("elementwise_mul", (x, f(4)), np.multiply)
case("elementwise_div", (i32(7, -7), i32(2, 2)), lambda *_: i32(3, -3))
case("elementwise_pow", (positive(3), f(3)), np.power)
case("elementwise_mod", (i32(7, -7), i32(3, 3)), np.mod)
case("less_than", (x, f(4)), np.less)
case("logical_and", (x > 0, x < 1), np.logical_and)
case("cast", x * 3, lambda x: x.astype("int64"), in_dtype=5, out_dtype=3)
case("scale", {"X": x, "ScaleTensor": f32(3)}, lambda x, s: (x + 2) * s, bias=2.0, bias_after_scale=False)
case("increment", i64(4), lambda x: x + 2, step=2.0)
case("pow", x, lambda x: x**3, factor=3.0)
case("clip", {"X": x, "Max": f32(0.5)}, lambda x, _: x.clip(-0.25, 0.5), min=-0.25, max=9.0)
case("clip", i64(-3, 9), lambda x: x.clip(0, None), min=0.0, max=2.0**31)
case("sum", {"X": [x, x, x]}, lambda xs: 3 * x)
case("mean", x, np.mean)
case("mul", (x, f(12, 5)), lambda x, y: x.reshape(2, 12) @ y)
case("mul", (x, f(2, 2, 5)), lambda x, y: x @ y.reshape(4, 5), x_num_col_dims=2, y_num_col_dims=2)
case("matmul", (x, x), lambda x, y: x @ y.swapaxes(1, 2) / 2, transpose_Y=True, alpha=0.5)
case("matmul_v2", (x, x), lambda x, y: x.swapaxes(1, 2) @ y, trans_x=True, use_mkldnn=False, fused_reshape_Out=[])
case("fc", {"Input": x, "W": f(4, 2), "Bias": f(2)}, lambda x, w, b: x @ w + b, in_num_col_dims=2)
case("reduce_sum", x, lambda x: x.sum(0))
case("reduce_sum", x > 0, lambda x: x.sum(), reduce_all=True, in_dtype=0, out_dtype=3)
case("reduce_mean", x, lambda x: x.mean((0, 2), keepdims=True), dim=[0, -1], keep_dim=True)
case("reduce_max", x, np.max, dim=[1], reduce_all=True)
case("reduce_any", x > 1, lambda x: x.any(1), dim=[1])
case("p_norm", x, lambda x: abs(x).sum(1), porder=1.0, axis=1)
case("norm", x, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), "Out Norm", axis=1)
case("cumsum", f32(1, 2, 3), lambda _: f32(5, 3, 0), exclusive=True, reverse=True)
case("cumsum", i32([1, 2], [3, 4]), lambda _: i32(1, 3, 6, 10), flatten=True)
case("arg_max", x, lambda x: x.argmax(1).astype("int32"), axis=1, dtype=2)
case("arg_min", x, np.argmin, axis=0, flatten=True)
case("argsort", x, lambda x: (-np.sort(-x), np.argsort(-x)), "Out Indices", descending=True)
case(
    "top_k_v2",
    {"X": x, "K": i32(2)},
    lambda x, _: (np.sort(x)[..., :2], np.argsort(x)[..., :2]),
    "Out Indices",
    largest=False,
)
case("isclose", {"Input": f32(1, 1), "Other": f32(1.05, 2)}, lambda *_: np.array([True, False]), rtol="0.1")
case("cummax", {"x": f32(1, 3, 2)}, lambda _: (f32(1, 3, 3), i64(0, 1, 1)), "out indices")
case("bincount", i64(2, 0, 2), np.bincount)
case("histogram", f32(0, 1, 3), lambda _: i64(2, 1), bins=2, min=0, max=4)
for name in ("exp", "tanh", "sin", "floor", "abs", "square"):
    case(name, x, getattr(np, name))

LIKE = "Out XShape"
case("shape", {"Input": x}, lambda x: i32(*x.shape))
case("reshape2", x, lambda x: x.reshape(2, 12), LIKE, shape=[0, -1])
case("reshape2", {"X": x, "ShapeTensor": [i32(4), i32(-1)]}, lambda x, _: x.reshape(4, 6), LIKE, shape=[-1, -1])
case(
    "unpool",
    {"X": f32(7).reshape(1, 1, 1, 1), "Indices": i32(4).reshape(1, 1, 1, 1), "OutputSize": i32(2, 3)[:, None]},
    lambda *_: f32(0, 0, 0, 0, 7, 0).reshape(1, 1, 2, 3),
    ksize=[2, 2],
    strides=[2, 2],
    paddings=[0, 0],
)
case("transpose2", x, lambda x: x.transpose(2, 0, 1), LIKE, axis=[2, 0, 1])
case("squeeze2", f(1, 3, 1), np.squeeze, LIKE)
case("unsqueeze2", x, lambda x: x[None, ..., None], LIKE, axes=[0, -1])
case("flatten2", x, lambda x: x.reshape(6, 4), LIKE, axis=2)
case("flatten_contiguous_range", x, lambda x: x.reshape(2, 12), LIKE, stop_axis=-1)
case("expand_v2", {"X": f(3, 1), "Shape": i32(2, -1, 4)}, lambda x, _: np.broadcast_to(x, (2, 3, 4)))
case("expand_as_v2", f(4), lambda x: np.broadcast_to(x, (2, 4)), target_shape=[2, 4])
case("tile", x, lambda x: np.tile(x, (2, 1)), repeat_times=[2, 1])
case("concat", {"X": [x, x + 1], "AxisTensor": i32(2)}, lambda xs, _: np.concatenate(xs, 2))
case("stack", {"X": [x, x + 1]}, lambda xs: np.stack(xs, 1), "Y", axis=1)
case("split", x, lambda x: (x[..., :1], x[..., 1:]), "Out Out", sections=[1, -1], axis=2)
case("split", x, lambda x: (x[:1], x[1:]), "Out Out", num=2)
case("unstack", x, tuple, "Y Y", num=2)
case("unbind", x, tuple, "Out Out")
case("meshgrid", {"X": [f(2), f(3)]}, lambda xs: tuple(np.meshgrid(*xs, indexing="ij")), "Out Out")
case("slice", {"Input": x}, lambda x: x[1, :, 1:], axes=[0, 2], starts=[1, 1], ends=[2, 2**31 - 1], decrease_axis=[0])
case(
    "slice",
    {"Input": x, "EndsTensorList": [i32(-1)]},
    lambda x, _: x[:, :-1],
    axes=[1],
    starts=[0],
    ends=[-1],
    infer_flags=[-1],
)
case(
    "strided_slice",
    {"Input": x},
    lambda x: x[..., 3:0:-2],
    axes=[2],
    starts=[3],
    ends=[0],
    strides=[-2],
    infer_flags=[1],
)
case(
    "strided_slice",
    {"Input": x},
    lambda x: x[..., :-4:-1],
    axes=[2],
    starts=[2**31 - 1],
    ends=[-4],
    strides=[-1],
    infer_flags=[1],
)
case(
    "set_value",
    {"Input": f32([1, 2], [3, 4]), "ValueTensor": f32(8, 9)},
    lambda *_: f32([1, 8], [3, 9]),
    axes=[1],
    starts=[1],
    ends=[2],
    steps=[1],
    decrease_axes=[1],
)
case(
    "set_value",
    {"Input": f32(1, 2, 3)},
    lambda _: f32(7, 2, 7),
    axes=[0],
    starts=[0],
    ends=[3],
    steps=[2],
    values=[7.0],
    shape=[1],
)
case("gather", {"X": x, "Index": i64(2, 0), "Axis": i32(1)}, lambda x, at, _: x[:, at])
case("gather_nd", {"X": x, "Index": i64([1, 2])}, lambda x, _: x[1, 2][None])
case("index_select", {"X": x, "Index": i64(3, 3)}, lambda x, at: x[..., at], dim=2)
case("take_along_axis", {"Input": x, "Index": x.argsort(1)}, lambda x, _: np.sort(x, 1), "Result", Axis=1)
case("scatter", {"X": f32([1], [2]), "Ids": i64(1), "Updates": f32([5])}, lambda *_: f32([1], [5]))
case("where", {"Condition": x > 0, "X": x, "Y": -x}, np.where)
case("where_index", {"Condition": x > 0}, np.argwhere)
case("masked_select", {"X": x, "Mask": x > 0}, lambda x, mask: x[mask], "Y")
case(
    "unique",
    i64(3, 1, 3),
    lambda x: np.unique(x, True, True, True),
    "Out Indices Index Counts",
    is_sorted=True,
    return_index=True,
    return_inverse=True,
    return_counts=True,
)
case("repeat_interleave", {"X": x, "RepeatsTensor": i32(2, 1)}, lambda x, n: x.repeat(n, 0))
case("roll", x, lambda x: np.roll(x, 1, 2), shifts=[1], axis=[2])
case("flip", x, lambda x: x[:, ::-1], axis=[1])
case("tril_triu", x, lambda x: np.triu(x, 1), diagonal=1)

case("leaky_relu", x, lambda x: np.maximum(x, 0.02 * x))
case("hard_sigmoid", x, lambda x: (0.2 * x + 0.5).clip(0, 1))
case("hard_swish", x * 3, lambda x: x * (x + 3).clip(0, 6) / 6)
case("relu6", x * 9, lambda x: x.clip(0, 6))
case("swish", x, lambda x: x * sigmoid(x), beta=1.0)
case("mish", x, eager(F.mish), threshold=20.0)
case("gelu", x, eager(lambda x: F.gelu(x, True)), approximate=True)
case("prelu", {"X": x, "Alpha": f(3)}, lambda x, a: np.where(x > 0, x, x * a[:, None]), mode="channel")
case("prelu", {"X": x, "Alpha": f(1, 3, 4)}, lambda x, a: np.where(x > 0, x, x * a), mode="element")
case("softmax", x, eager(lambda x: F.softmax(x, 1)), axis=1)
case("dropout", x, lambda x: x * 0.75, "Out Mask", dropout_prob=0.25, is_test=True)
case("dropout", x, lambda x: x, "Out Mask", is_test=True, dropout_implementation="upscale_in_train")
case("lookup_table_v2", {"Ids": i64(2, 1), "W": f(3, 2)}, lambda at, w: w[at] * f32([1], [0]), padding_idx=1)
case("lookup_table", {"Ids": i64([2], [0]), "W": f(3, 2)}, lambda at, w: w[at[:, 0]])
case("one_hot_v2", i64(2, 0), lambda at: np.eye(3, dtype="f")[at], depth=3)
case("sequence_mask", i64(2, 1), lambda _: i32([1, 1], [1, 0]), "Y", out_dtype=2)
label = i64([2], [0])
case("cross_entropy", {"X": positive(2, 3), "Label": label}, lambda p, at: -np.log(np.take_along_axis(p, at, 1)), "Y")
case(
    "softmax_with_cross_entropy",
    {"Logits": f(2, 3), "Label": label},
    eager(lambda x, at: (-F.log_softmax(x).take_along_axis(at, 1), F.softmax(x))),
    "Loss Softmax",
)
case(
    "sigmoid_cross_entropy_with_logits",
    {"X": f32(1, 2, 3), "Label": f32(1, -100, 1)},
    lambda x, y: -np.log(sigmoid(x)) * (y > 0) / 2,
    normalize=True,
)
case("huber_loss", (f32([0], [0]), f32([1], [5])), lambda *_: f32([0.5], [8]), "Out Residual", delta=2.0)
case(
    "accuracy",
    {"Out": f(2, 1), "Indices": i64([2], [1]), "Label": label},
    lambda *_: (np.float32(0.5), np.int32(1), np.int32(2)),
    "Accuracy Correct Total",
)

affine = {"X": image, "Scale": f(4), "Bias": f(4)}
running = {"X": image, "Mean": f(4), "Variance": positive(4), "Scale": f(4), "Bias": f(4)}
SAVED = "Y MeanOut VarianceOut SavedMean SavedVariance"
case("batch_norm", running, eager(F.batch_norm), SAVED, is_test=True)
case(
    "batch_norm",
    running,
    eager(lambda x, m, v, *rest: (F.batch_norm(x, m, v, *rest, True, 0.5), m, v)),
    SAVED,
    momentum=0.5,
)
case(
    "layer_norm",
    x,
    eager(lambda x: (F.layer_norm(x, [4]), x.mean(-1), x.var(-1, unbiased=False))),
    "Y Mean Variance",
    begin_norm_axis=2,
)
case(
    "group_norm",
    affine,
    eager(lambda x, w, b: (F.group_norm(x, 2, 1e-5, w, b), x.reshape([2, 2, -1]).mean(-1))),
    "Y Mean Variance",
    groups=2,
)
case("instance_norm", affine, eager(lambda x, w, b: F.instance_norm(x, weight=w, bias=b)), "Y SavedMean SavedVariance")
case("affine_channel", affine, lambda x, w, b: x * w[:, None, None] + b[:, None, None], data_layout="NCHW")
case("lrn", image, eager(lambda x: F.local_response_norm(x, 3, 0.3, k=2.0)), "Out MidOut", n=3, alpha=0.1)

filtered = {"Input": image, "Filter": f(4, 2, 3, 3)}
case(
    "conv2d",
    filtered,
    eager(lambda x, w: F.conv2d(x, w, None, 2, [1, 0, 2, 1], groups=2)),
    "Output",
    strides=[2, 2],
    paddings=[1, 0, 2, 1],
    groups=2,
)
case(
    "depthwise_conv2d",
    {"Input": image, "Filter": f(6, 1, 3, 3)},
    eager(lambda x, w: F.conv2d(x, w, padding=1, groups=6, data_format="NHWC")),
    "Output",
    padding_algorithm="SAME",
    groups=6,
    data_format="NHWC",
)
case(
    "conv2d_transpose",
    filtered,
    eager(lambda x, w: F.conv2d_transpose(x, w, stride=2, output_padding=1)),
    "Output",
    strides=[2, 2],
    output_size=[16, 14],
)
case("pool2d", image, lambda x: x.max((2, 3), keepdims=True), pooling_type="max", ksize=[2, 2], global_pooling=True)
case(
    "pool2d", image, eager(lambda x: F.adaptive_avg_pool2d(x, [3, 2])), pooling_type="avg", ksize=[3, 2], adaptive=True
)
case(
    "pool2d",
    image,
    eager(lambda x: F.avg_pool2d(x, 3, 2, 1, True, False)),
    pooling_type="avg",
    ksize=[3, 3],
    strides=[2, 2],
    paddings=[1, 1],
    ceil_mode=True,
    exclusive=False,
)
case(
    "pool2d",
    image,
    eager(lambda x: F.max_pool2d(x, 2, 1, "SAME", data_format="NHWC")),
    pooling_type="max",
    ksize=[2, 2],
    padding_algorithm="SAME",
    data_format="NHWC",
)
case("max_pool2d_with_index", image, eager(lambda x: F.max_pool2d(x, 2, 1, return_mask=True)), "Out Mask", ksize=[2, 2])
case("pad", f(2, 3), lambda x: np.pad(x, [(1, 0), (0, 2)], constant_values=3), paddings=[1, 0, 0, 2], pad_value=3.0)
case("pad2d", image, lambda x: np.pad(x, [(0, 0), (0, 0), (1, 2), (3, 0)], "edge"), paddings=[1, 2, 3, 0], mode="edge")
case(
    "pad3d",
    image[None],
    lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1), (3, 0), (1, 2)], "reflect"),
    paddings=[1, 2, 3, 0, 0, 1],
    mode="reflect",
)
case(
    "nearest_interp_v2",
    image,
    lambda x: x.repeat(2, 2).repeat(2, 3),
    scale=[2.0, 2.0],
    interp_method="nearest",
    align_corners=False,
    out_h=-1,
    out_w=-1,
)
case(
    "nearest_interp_v2",
    image,
    lambda x: x[:, :, [0, 2, 4, 6]][..., [0, 3, 5]],
    out_h=4,
    out_w=3,
    interp_method="nearest",
)
case(
    "bilinear_interp_v2",
    {"X": image, "OutSize": i32(5, 9)},
    eager(lambda x, _: F.interpolate(x, [5, 9], None, "bilinear", True)),
)
case(
    "bilinear_interp_v2",
    f(1, 1, 10, 9),
    eager(lambda x: F.interpolate(x, None, 0.7, "bilinear")),
    scale=[0.7, 0.7],
    align_corners=False,
    align_mode=0,
)
case(
    "bilinear_interp",
    image,
    eager(lambda x: F.interpolate(x, [10, 9], None, "bilinear", False, 1)),
    scale=1.5,
    align_corners=False,
)
case(
    "bicubic_interp_v2",
    {"X": image, "SizeTensor": [i32(4), i32(8)]},
    lambda x, _: F.interpolate(paddle.to_tensor(x), [4, 8], None, "bicubic"),
    interp_method="bicubic",
    align_corners=False,
)
case("grid_sampler", {"X": image, "Grid": f(2, 3, 3, 2)}, eager(F.grid_sample), "Output")
case("shuffle_channel", image, lambda x: x[:, [0, 2, 1, 3]], group=2)
case("pixel_shuffle", image, eager(lambda x: F.pixel_shuffle(x, 2)), upscale_factor=2)


def recurrent(mode, gates):
    def expect(x, states, weights, lengths):
        layer = getattr(paddle.nn, mode)(3, 2, 2, "bidirect", time_major=True)
        matrices, biases = iter(weights[:8]), iter(weights[8:])
        for parameter in layer.parameters():
            parameter.set_value(next(matrices if parameter.ndim == 2 else biases))
        states = list(map(paddle.to_tensor, states))
        y, last = layer(paddle.to_tensor(x), states if mode == "LSTM" else states[0], paddle.to_tensor(lengths))
        return y, *(last if mode == "LSTM" else [last])

    count = 1 + (mode == "LSTM")
    weights = [f(2 * gates, width) for width in (3, 2, 3, 2, 4, 2, 4, 2)] + [f(2 * gates) for _ in range(8)]
    inputs = {"Input": f(5, 2, 3), "PreState": [f(4, 2, 2) for _ in range(count)], "WeightList": weights}
    attrs = {"mode": mode, "num_layers": 2, "is_bidirec": True, "input_size": 3, "hidden_size": 2, "is_test": True}
    case("rnn", inputs | {"SequenceLength": i32(5, 3)}, expect, f"Out {'State ' * count}Reserve DropoutState", **attrs)


recurrent("LSTM", 4)
recurrent("GRU", 3)


def adam(p, g, rate, m, v, power1, power2, decay=0):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    change = m / (1 - power1) / (np.sqrt(v / (1 - power2)) + 1e-8) + decay * p
    return p - rate * change, m, v, power1 * 0.9, power2 * 0.99


def nesterov(p, g, rate, v):
    g = g + 0.1 * p
    return p - rate * (g + 0.5 * (0.5 * v + g)), 0.5 * v + g


step = {"Param": f(3), "Grad": f(3), "LearningRate": f32(0.1)}
moments = step | {"Moment1": f(3), "Moment2": positive(3), "Beta1Pow": f32(0.81), "Beta2Pow": f32(0.9)}
ADAM = "ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut"
case("sgd", step, lambda p, g, rate: p - rate * g, "ParamOut")
case(
    "momentum",
    step | {"Velocity": f(3)},
    nesterov,
    "ParamOut VelocityOut",
    mu=0.5,
    use_nesterov=True,
    regularization_method="l2_decay",
    regularization_coeff=0.1,
)
case("adam", moments, adam, ADAM, beta2=0.99)
case("adam", moments | {"Beta2Tensor": f32(0.99)}, lambda *given: adam(*given[:-1]), ADAM)
case("adam", moments | {"SkipUpdate": np.array([True])}, lambda p, g, rate, *state: (p, *state[:-1]), ADAM)
case("adamw", moments, lambda *given: adam(*given, 0.5), ADAM, beta2=0.99, with_decay=True, coeff=0.5)
case(
    "adagrad",
    step | {"Moment": positive(3)},
    lambda p, g, rate, m: p - rate * g / (np.sqrt(m + g * g) + 1e-6),
    "ParamOut MomentOut",
)

square, signal = f(3, 3) + 3 * np.eye(3, dtype="float32"), f(2, 6)
case("inverse", {"Input": square}, np.linalg.inv, "Output")
case("determinant", {"Input": square}, np.linalg.det)
case("solve", (square, f(3, 2)), np.linalg.solve)
case("triangular_solve", (square, f(3, 2)), lambda a, b: np.linalg.solve(np.tril(a), b), upper=False)
case("eigvalsh", square, lambda x: np.linalg.eigvalsh(x, "U"), "Eigenvalues", UPLO="U")
case("qr", square, lambda x: tuple(np.linalg.qr(x)), "Q R")
case("multi_dot", {"X": [square, square, f(3)]}, np.linalg.multi_dot)
case("matrix_rank", np.diag(f32(3, 1)), lambda x: np.int64(1), tol=2.0, use_default_tol=False)
case("multiplex", {"X": [square, -square], "Ids": i32(1, 0, 1)}, lambda xs, ids: np.choose(ids[:, None], xs))
case("fill_diagonal_tensor", (square * 0, f(2)), lambda x, y: np.diag(y, 1), offset=1)
spectral = {"axes": [1], "normalization": "backward"}
case("fft_r2c", signal, np.fft.fft, forward=True, onesided=False, **spectral)
case("fft_c2r", np.fft.rfft(signal), lambda x: np.fft.irfft(x, 7), forward=False, last_dim_size=7, **spectral)

edges = {"X": f32([1], [2], [4]), "Src_index": i64(0, 1, 2), "Dst_index": i64(1, 1, 0)}
case("segment_pool", {"X": f32(1, 2, 4), "SegmentIds": i64(0, 0, 2)}, lambda *_: f32(1.5, 0, 4), pooltype="MEAN")
case("graph_send_recv", edges | {"Out_size": i32(2)}, lambda *_: f32([4], [2]), reduce_op="MAX")
case("graph_send_ue_recv", edges | {"Y": f32([1], [2], [3])}, lambda *_: f32([12], [5], [0]), message_op="MUL")


def run(case):
    """The outputs that the case has an expectation for, and those expectations."""
    expected = case.expect(*case.inputs.values())
    expected = [np.asarray(item) for item in (expected if isinstance(expected, tuple | list) else [expected])]
    paddle.enable_static()
    try:
        program, feed = paddle.static.Program(), {}
        block = program.global_block()

        def fed(array):
            feed[name := f"in{len(feed)}"] = array.copy()
            return block.create_var(name=name, shape=array.shape, dtype=array.dtype)

        inputs = {
            slot: list(map(fed, item if isinstance(item, list) else [item])) for slot, item in case.inputs.items()
        }
        outputs, results = {}, []
        for slot in case.outputs:
            updated = inputs.get(slot.removesuffix("Out"))
            results.append(updated[0] if updated and slot != "Out" else block.create_var(name=f"out{len(results)}"))
            outputs.setdefault(slot, []).append(results[-1])
        block.append_op(type=case.type, inputs=inputs, outputs=outputs, attrs=dict(case.attrs))
        return paddle.static.Executor().run(program, feed, results[: len(expected)]), expected
    finally:
        paddle.disable_static()
