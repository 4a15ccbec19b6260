"""Normalizing, padding, resampling and rearranging images."""

import numpy as np
from PIL import Image
from scipy import ndimage

import paddle.nn.functional as F
from records import Call, Fixed, Record, distinct, normal, uniform
from records.windows import adaptive_avg_pool, biased, each, in_any_format, refused


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def affine(y, weight, bias):
    return biased(y if weight is None else (y.swapaxes(1, -1) * weight).swapaxes(1, -1), bias)


@in_any_format
def batch_norm(x, mean, variance, weight=None, bias=None, training=False, momentum=0.9):
    if training:
        return affine(standardized(x, (0, *range(2, x.ndim))), weight, bias)
    return affine(affine(biased(x, -mean), (variance + 1e-5) ** -0.5, None), weight, bias)


@in_any_format
def group_norm(x, groups, epsilon=1e-5, weight=None, bias=None):
    return affine(standardized(x.reshape(len(x), groups, -1), 2, epsilon).reshape(x.shape), weight, bias)


@in_any_format
def instance_norm(x, mean=None, variance=None, weight=None, bias=None, use_input_stats=True):
    return (
        group_norm(x, x.shape[1], 1e-5, weight, bias)
        if use_input_stats
        else batch_norm(x, mean, variance, weight, bias)
    )


def layer_norm(x, shape, weight=1, bias=0):
    return (standardized(x.reshape(-1, np.prod(shape)), 1) * weight + bias).reshape(x.shape)


def rms_norm(x, shape, weight):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weight


def normalize(x, p=2, axis=1, epsilon=1e-12):
    return x / np.maximum(np.linalg.norm(x, p, axis, True), epsilon)


@in_any_format
def local_response_norm(x, size, alpha):
    return x / (1 + alpha * ndimage.uniform_filter1d(x**2, size, 1, mode="constant")) ** 0.75


@in_any_format
def pad(x, widths, mode="constant", value=0.0):
    pairs = np.reshape(widths, (-1, 2))
    pairs = pairs if len(pairs) == x.ndim else np.pad(pairs[::-1], [(x.ndim - len(pairs), 0), (0, 0)])
    options = {"constant_values": value} if mode == "constant" else {}
    y = np.pad(x, pairs.clip(0), {"replicate": "edge", "circular": "wrap"}.get(mode, mode), **options)
    return y[tuple(slice(a, size - b) for (a, b), size in zip((-pairs).clip(0), y.shape))]


@in_any_format
def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=False, align_mode=0, antialias=False):
    size = size or (np.array(x.shape[2:]) * scale_factor).astype(int)
    if mode == "area":
        return adaptive_avg_pool(x, size)
    if antialias:
        return np.array(
            Image.fromarray(x[0, 0].astype("float32")).resize(size[::-1], Image.Resampling[mode.upper()]), "float64"
        )[None, None]
    for axis, (old, new) in enumerate(zip(x.shape[2:], size), 2):
        step = 1 / each(scale_factor, x)[axis - 2] if scale_factor else old / new
        shift = 0 if mode == "nearest" or align_mode else (step - 1) / 2
        at = np.linspace(0, old - 1, new) if align_corners else np.arange(new) * step + shift
        at = np.floor(at) if mode == "nearest" else at
        x = np.apply_along_axis(lambda row, at: np.interp(at, np.arange(len(row)), row), axis, x, at)
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=True):
    size = np.array(x.shape[2:])
    at = (grid[..., ::-1] + 1) / 2
    at = np.moveaxis(at * (size - 1) if align_corners else at * size - 0.5, -1, 1)
    edges = {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    options = {"order": int(mode == "bilinear"), "mode": edges[padding_mode]}
    return np.array([[ndimage.map_coordinates(plane, a, **options) for plane in planes] for planes, a in zip(x, at)])


def affine_grid(theta, shape, align_corners=True):
    axes = np.meshgrid(*(np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in shape[2:]), indexing="ij")
    return np.einsum("nij,j...->n...i", theta, np.array([*axes[::-1], np.ones(shape[2:])]))


@in_any_format
def pixel_shuffle(x, r):
    y = np.zeros(np.multiply(x.shape, (1, 1 / r**2, r, r)).astype(int))
    for i, j in np.ndindex(r, r):
        y[..., i::r, j::r] = x[:, i * r + j :: r * r]
    return y


@in_any_format
def pixel_unshuffle(x, r):
    return np.stack([x[:, c, i::r, j::r] for c, i, j in np.ndindex(x.shape[1], r, r)], 1)


@in_any_format
def channel_shuffle(x, groups):
    width = x.shape[1] // groups
    return np.concatenate([x[:, i::width] for i in range(width)], 1)


def temporal_shift(x, frames):
    clips, y = x.reshape(-1, frames, *x.shape[1:]), x.reshape(-1, frames, *x.shape[1:]).copy()
    y[:, :, :2] = 0
    y[:, 1:, 0], y[:, :-1, 1] = clips[:, :-1, 0], clips[:, 1:, 1]
    return y.reshape(x.shape)


image, running = normal(2, 4, 3, 4), (Fixed(normal(4)), Fixed(uniform(0.5, 2, 4)))
grid = (distinct(2, 3, 2, 2) + 1 / 32) * 1.25
RECORDS = [
    Record(
        F.batch_norm,
        batch_norm,
        [
            Call(image, *running, normal(4), normal(4)),
            Call(image, *running, normal(4), normal(4), training=True, momentum=1.0, data_format="NHWC"),
            Call(normal(5, 4), *running, training=True, momentum=1.0),
        ],
        errors=[refused(r"batch_norm: running_mean .*\[4\].* 3 channels", normal(2, 3), *running)],
    ),
    Record(
        F.group_norm,
        group_norm,
        [Call(image, 2, 0.1, normal(4), normal(4)), Call(normal(2, 3, 6), 3, data_format="NLC")],
        errors=[refused("4 channels .* 3 groups", image, 3)],
    ),
    Record(
        F.instance_norm,
        instance_norm,
        [
            Call(image, weight=normal(4), bias=normal(4), data_format="NHWC"),
            Call(image, *running, use_input_stats=False),
        ],
        errors=[refused("running_mean", image, use_input_stats=False)],
    ),
    Record(
        F.layer_norm,
        layer_norm,
        [Call(image, [3, 4], normal(12), normal(12)), Call(normal(5), 5), Call(normal(0, 4), 4)],
        errors=[refused(r"\[3\] is not the end", image, 3), refused(r"weight .*\[3\]", image, 4, normal(3))],
    ),
    Record(lambda *args: F.rms_norm(*args)[0], rms_norm, [Call(image, [4], normal(4))], name="rms_norm"),
    Record(
        F.normalize,
        normalize,
        [Call(image), Call(normal(3, 2), epsilon=9), *(Call(distinct(3, 4) + 1 / 32, p, 0) for p in (1, 3, np.inf))],
    ),
    Record(F.local_response_norm, local_response_norm, [Call(image, 2, 0.5), Call(image, 3, 2.0, data_format="NHWC")]),
    Record(
        F.pad,
        pad,
        [
            Call(normal(2, 3), [1, 0, 0, 2], value=2.5),
            Call(normal(2, 0, 3), [1, -1, 2, 0]),
            Call(image, [2, 1, 0, 3], "reflect", data_format="NHWC"),
            Call(normal(1, 2, 3), [-1, 4], "circular"),
            Call(normal(1, 1, 2, 1, 2), [1, 2, 0, 1, 3, 0], "replicate"),
        ],
        errors=[
            refused("too short for reflect padding of 4", image, [4, 0, 0, 0], "reflect"),
            refused("removes more", image, [-3, -2]),
            refused(r"\[1, 1, 1\]", image, [1, 1, 1]),
            refused("'edge'", image, [1, 1], "edge"),
        ],
    ),
    Record(F.zeropad2d, pad, [Call(image, [1, 0, 2, 1], data_format="NHWC")]),
    Record(
        F.interpolate,
        interpolate,
        [
            Call(image, scale_factor=[2, 3]),
            Call(image, [4, 3]),
            Call(image, [7, 2], mode="bilinear", data_format="NHWC"),
            Call(image, scale_factor=1.5, mode="bilinear", align_mode=1),
            Call(normal(1, 1, 2, 3, 2), [3, 2, 4], mode="trilinear", align_corners=True),
            Call(image, [2, 3], mode="area"),
        ],
        errors=[
            refused("either size or scale_factor", image),
            refused("scale_factor must be positive", image, scale_factor=-1),
            refused("'linear' cannot resize", image, 2, mode="linear"),
            refused("align_corners", image, 2, align_corners=True),
        ],
    ),
    Record(
        F.interpolate,
        interpolate,
        [Call(normal(1, 1, 9, 5), [4, 7], mode=mode, antialias=True) for mode in ("bilinear", "bicubic")],
        dtypes=("float32",),
        derivatives=0,
        name="interpolate_antialiased",
    ),
    Record(F.upsample, interpolate, [Call(normal(2, 2, 3), [5], mode="linear", data_format="NWC")]),
    Record(
        F.grid_sample,
        grid_sample,
        [
            Call(image, grid),
            Call(image, grid, padding_mode="border", align_corners=False),
            Call(image, grid, padding_mode="reflection", align_corners=False),
            Call(image, grid, "nearest", "reflection"),
            Call(normal(1, 2, 2, 3, 2), uniform(-1, 1, 1, 2, 1, 2, 3)),
        ],
        errors=[refused(r"\[1, 3, 2, 2\]", image, grid[:1]), refused("'wrap'", image, grid, padding_mode="wrap")],
    ),
    Record(
        F.affine_grid,
        affine_grid,
        [Call(normal(2, 2, 3), [2, 1, 3, 4]), Call(normal(1, 3, 4), [1, 1, 2, 1, 3], False)],
        errors=[refused(r"\[2, 3, 3\]", normal(2, 3, 3), [2, 1, 3, 4])],
    ),
    Record(
        F.pixel_shuffle,
        pixel_shuffle,
        [Call(normal(1, 8, 2, 3), 2), Call(image, 2, data_format="NHWC")],
        errors=[refused("divisible by 9", image, 3)],
    ),
    Record(
        F.pixel_unshuffle, pixel_unshuffle, [Call(normal(1, 2, 4, 6), 2)], errors=[refused(r"height \(3\)", image, 2)]
    ),
    Record(
        F.channel_shuffle,
        channel_shuffle,
        [Call(normal(1, 2, 2, 6), 2, data_format="NHWC")],
        errors=[refused("divisible by 0", image, 0)],
    ),
    Record(F.temporal_shift, temporal_shift, [Call(normal(6, 4, 1, 2), 3)]),
]
