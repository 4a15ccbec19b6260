"""The operator cases: expressions over the operands below, with `P` for the framework and `F` for its `nn.functional`.

PyTorch's spelling follows an arrow where it differs. A case that starts with `!` has no gradient to time.
"""

import functools
import io
from typing import NamedTuple

import numpy as np

# By variant: a matrix's shape, an image's, and the dtype. Strided inputs skip every second element of their rows.
_MEDIUM = (129, 250), (4, 24, 19, 21)
VARIANTS = {
    "tiny": ((4, 8), (1, 4, 6, 6), "float32"),
    "medium": (*_MEDIUM, "float32"),
    "large": ((768, 1024), (4, 64, 56, 56), "float32"),
    "odd": ((5003, 6), (3, 4, 67, 5), "float32"),
    "strided": (*_MEDIUM, "float32"),
    "float64": (*_MEDIUM, "float64"),
    "float16": (*_MEDIUM, "float16"),
    "bfloat16": (*_MEDIUM, "bfloat16"),
}

_TABLE = """
P.exp(x)
P.expm1(x)
P.log(unit)
P.log2(unit)
P.sqrt(unit)
P.rsqrt(unit)
P.tanh(x)
P.sin(x)
P.cos(x)
P.tan(x)
P.atan(x)
P.asin(unit)
P.sinh(x)
P.erf(x)
P.erfinv(unit)
P.lgamma(unit)
P.abs(x)
!P.round(x)
unit**1.7
x**2
P.atan2(x, other)
P.log10(unit)
P.asinh(x)
P.digamma(unit)
P.logit(unit)
P.hypot(x, other)
P.logaddexp(x, other)
F.relu(x)
F.leaky_relu(x)
F.elu(x)
F.gelu(x)
F.silu(x)
F.sigmoid(x)
F.softplus(x)
F.mish(x)
F.hardswish(x)
F.softmax(x, -1)
F.log_softmax(x, 0)

x + other
x * row
x * 2 + 1
x / other
!x % 0.3
!whole // 7
!whole + whole
!P.floor_divide(x, other)
!whole % (whole + 1)
!whole**2
!P.isin(whole, picks)
P.lerp(x, other, 0.3)
P.maximum(x, other)
(x * 1).add_(other)
!x > other
!mask & mask
!P.isnan(x)
!P.allclose(x, x)
P.where(mask, x, other)
x.clip(-1, 1)
x.astype("float16") -> x.to(P.float16)
!x.astype("int64") -> x.to(P.int64)
x.clone()

x.sum()
x.sum(1)
x.mean(0)
x.max(1) -> x.amax(1)
x.prod(1)
x.var()
x.std(1)
x.logsumexp(1)
P.linalg.norm(x, axis=1) -> P.linalg.norm(x, dim=1)
!mask.any()
!mask.sum(1)
!x.argmax()
!x.argmax(1)
!x.argmin(0)
x.cumsum(0)
x.cumsum(1)
P.cumprod(x[:, :64], 1)
P.cummax(x, 1)[0]
P.logcumsumexp(x, 1)
P.sort(x) -> P.sort(x)[0]
!P.argsort(x, 0)
x.topk(3)[0]
P.kthvalue(x, 2)[0]
P.median(x, 1) -> P.quantile(x, 0.5, 1)
!P.unique(whole)
!P.bincount(picks)
!P.histogram(x) -> P.histc(x)
!P.searchsorted(edges, x)
P.mode(x, 1)[0]
P.quantile(x, 0.9, 1)
x.topk(columns // 2)[0]
P.nansum(x, 1)
P.diff(x)
!P.count_nonzero(x, 1)
!P.unique_consecutive(whole)

x @ square
P.matmul(x, other[:64], transpose_y=True) -> x @ other[:64].T
x @ row
x[:1] @ square
P.bmm(image[0], image[0].transpose([0, 2, 1])) -> P.bmm(image[0], image[0].mT)
P.einsum("ij,ik->jk", x, other)
P.outer(x[0], row)
P.cdist(x[:64], other[:64])
P.kron(x[:16, :16], other[:16, :16])
P.dot(x[0], row)
F.linear(x, square, row)

F.layer_norm(x, [columns], row, row)
F.normalize(x)
F.cosine_similarity(x, other)
F.dropout(x, 0.1)
F.cross_entropy(x, labels)
F.nll_loss(x, labels)
F.binary_cross_entropy_with_logits(x, other)
F.mse_loss(x, other)
F.smooth_l1_loss(x, other)
F.kl_div(x, other)
F.binary_cross_entropy(unit, other.abs().clip(0, 1))
F.cross_entropy(x, labels, label_smoothing=0.1)
F.triplet_margin_loss(x, other, -other)
F.gumbel_softmax(x)
F.glu(x)
F.scaled_dot_product_attention(heads, heads, heads, is_causal=True) \
-> F.scaled_dot_product_attention(*[heads.transpose(1, 2)] * 3, is_causal=True)

x.reshape([-1])
x.unsqueeze(0)
x.t().reshape([-1])
image.transpose([0, 2, 3, 1]).flatten(1) -> image.permute(0, 2, 3, 1).flatten(1)
P.concat([x, other], 1)
P.stack([x, other])
P.stack([x, other], -1)
P.chunk(x, 2, 1)[0] * 2
x.tile([2, 1])
x.expand([2, rows, columns]) * 2
P.repeat_interleave(x, 2, 1)
x.flip(1)
x.roll(3, 1)
P.tril(x)
P.diagonal(x) * 2
P.trace(x)
P.diag(x[0])
P.stack(P.unbind(x[:100]))

x[1:, ::2] * 2
x[1, 2]
x[:, None]
x[picks]
x[:, across]
x[picks, labels]
x[mask]
P.masked_select(x, mask)
P.masked_scatter(x, mask, other)
P.index_put(x, (picks, labels), other[:, 0], True)
P.repeat_interleave(x, picks % 3, 0)
x[mask[:, 0]]
x.masked_fill(mask, 0.5)
!P.nonzero(mask)
P.gather(x, picks) -> P.index_select(x, 0, picks)
P.index_select(x, across, 1) -> P.index_select(x, 1, across)
P.gather_nd(x, pairs) -> x[pairs[:, 0], pairs[:, 1]]
P.take_along_axis(x, each, 1) -> P.gather(x, 1, each)
P.put_along_axis(x, each, other[:, :5], 1, "add") -> P.scatter_add(x, 1, each, other[:, :5])
P.scatter(x, picks, other, overwrite=False) -> x.index_fill(0, picks, 0).index_add_(0, picks, other)
P.index_add(x, picks, 0, other) -> P.index_add(x, 0, picks, other)
F.embedding(picks, x)
!F.one_hot(labels, columns)
assigned(x, np.s_[1:, 2:], 0.5)
assigned(x, 1, row)
assigned(x, mask, 0.5)
assigned(x, picks, other)

!P.zeros([rows, columns], dtype=dtype)
!P.full_like(x, 2)
!P.arange(rows * columns)
!P.eye(columns, dtype=dtype)
!P.rand([rows, columns], dtype=dtype)
!P.randn([rows, columns], dtype=dtype)
!P.randint(0, 100, [rows, columns])
!P.randperm(rows)
!P.bernoulli(unit)
!P.multinomial(unit, 1)
!P.meshgrid(row, row)[0] * 2
!P.multinomial(unit, 3)
!P.poisson(unit)
!P.to_tensor(x.numpy()) -> P.tensor(x.numpy())
!P.save({"x": x}, io.BytesIO())

F.conv2d(image, filters, scale, padding=1)
F.conv2d(image, filters, stride=2)
F.conv2d(image, filters, padding=2, dilation=2)
F.conv2d(image, pointwise)
F.conv2d(image, grouped, padding=1, groups=4)
F.conv2d(image, depthwise, padding=1, groups=channels)
F.conv2d_transpose(image, filters, stride=2) -> F.conv_transpose2d(image, filters, stride=2)
F.conv1d(image[:, :, 0], filters[:, :, 0])
F.max_pool2d(image, 3, 2, 1)
F.avg_pool2d(image, 2)
F.adaptive_avg_pool2d(image, 1)
F.adaptive_max_pool2d(image, 3)
F.batch_norm(image, mean, variance, scale, scale, training=True)
F.instance_norm(image, weight=scale, bias=scale)
F.group_norm(image, 4, weight=scale, bias=scale)
F.local_response_norm(image, 3)
F.prelu(image, scale)
F.pad(image, [1, 1, 2, 2])
F.pad(image, [1, 1, 2, 2], "reflect")
F.interpolate(image, scale_factor=2)
F.interpolate(image, scale_factor=1.5)
F.interpolate(image, scale_factor=1.5, mode="bilinear")
F.interpolate(image, scale_factor=0.7, mode="bicubic")
F.grid_sample(image, grid)
F.pixel_shuffle(image, 2)
F.unfold(image, 3)
F.conv3d(image[:, :, None], filters[:, :, None], padding=[0, 1, 1])
F.max_pool1d(image[0], 2)
F.max_pool2d(image, 2, return_mask=True)[0] -> F.max_pool2d(image, 2, return_indices=True)[0]
F.adaptive_avg_pool2d(image, 5)
F.channel_shuffle(image, 2)
F.pad(image, [1, 1, 2, 2], "replicate")
F.fold(image[:, :4].flatten(2), [height + 1, width + 1], 2)
F.affine_grid(image[:, 0, :2, :3], [len(image), 1, 32, 32])

P.fft.rfft(x).abs()
P.linalg.inv(block)
P.linalg.solve(block, block)
!P.linalg.svd(block)[1]
P.fft.fft2(image).abs()
(P.complex(x, other) * P.complex(other, x)).abs()
P.linalg.cholesky(block @ block.T)
P.linalg.det(block / len(block))
!P.linalg.qr(block)[1]
!P.linalg.eigh(block)[0]
"""


class Case(NamedTuple):
    paddle: str
    torch: str
    differentiable: bool


CASES = [
    Case(spellings[0], spellings[-1], not line.startswith("!"))
    for line in filter(None, _TABLE.splitlines())
    for spellings in [line.lstrip("!").split(" -> ")]
]
_SUBJECTS = ("x", "unit", "image", "heads", "block")  # the gradient is for the first of these that a case names


def assigned(x, key, value):
    y = x * 1
    y[key] = value
    return y


class Operands:
    def __init__(self, P, variant):
        (rows, columns), (batch, channels, height, width), dtype = VARIANTS[variant]
        self.is_torch, rng = P.__name__ == "torch", np.random.default_rng(0)
        tensor, side = P.tensor if self.is_torch else P.to_tensor, min(columns, 96)

        def real(array):
            exact = tensor(np.asarray(array, "float64" if dtype == "float64" else "float32"))
            return exact.to(getattr(P, dtype)) if self.is_torch else exact.astype(dtype)

        def subject(array):
            return real(array.repeat(2, -1))[..., ::2] if variant == "strided" else real(array)

        def normal(*shape):
            return real(rng.standard_normal(shape))

        def integers(high, *shape):
            return tensor(rng.integers(high, size=shape))

        self.names = {
            **{"P": P, "F": P.nn.functional, "np": np, "io": io, "assigned": assigned, "dtype": getattr(P, dtype)},
            **{"rows": rows, "columns": columns, "channels": channels, "height": height, "width": width},
            "x": subject(rng.standard_normal((rows, columns))),
            "unit": subject(rng.uniform(0.01, 0.99, (rows, columns))),
            "image": subject(rng.standard_normal((batch, channels, height, width))),
            "heads": subject(rng.standard_normal((batch, min(rows, 200), 4, channels))),
            "block": subject(rng.standard_normal((side, side)) + side * np.eye(side)),
            "other": normal(rows, columns),
            "row": normal(columns),
            "square": normal(columns, columns),
            "edges": real(np.linspace(-3, 3, columns)),
            "mask": integers(2, rows, columns) > 0,
            "whole": integers(1000, rows, columns),
            "picks": integers(rows, rows),
            "labels": integers(columns, rows),
            "across": integers(columns, columns),
            "each": integers(columns, rows, 5),
            "pairs": integers(min(rows, columns), rows, 2),
            "scale": normal(channels),
            "mean": normal(channels),
            "variance": real(np.ones(channels)),
            "filters": normal(channels, channels, 3, 3),
            "grouped": normal(channels, channels // 4, 3, 3),
            "depthwise": normal(channels, 1, 3, 3),
            "pointwise": normal(channels, channels, 1, 1),
            "grid": real(rng.uniform(-1, 1, (batch, height, width, 2))),
        }

    def bind(self, case, with_gradient):
        """A function of no arguments that runs the case."""
        names, P = dict(self.names), self.names["P"]
        function = eval(f"lambda: {case.torch if self.is_torch else case.paddle}", names)
        if not with_gradient:
            return function
        subject = next(name for name in function.__code__.co_names if name in _SUBJECTS)
        leaf = names[subject] = names[subject].detach()
        setattr(leaf, *(("requires_grad", True) if self.is_torch else ("stop_gradient", False)))
        gradient = functools.partial(P.autograd.grad if self.is_torch else P.grad, inputs=leaf)
        seed = P.ones_like(function())
        return lambda: gradient(function(), grad_outputs=seed)
