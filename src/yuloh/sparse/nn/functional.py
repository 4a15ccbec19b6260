"""Neural functions of sparse tensors. Images are COO tensors with channels last, and only those are dense."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from yuloh import engine as E
from yuloh.core.tensor import Tensor
from yuloh.ops import array as A
from yuloh.ops import neural as F
from yuloh.ops.sparse.positions import group_columns
from yuloh.ops.sparse.products import sparse_product
from yuloh.ops.sparse.segments import reduce_segments, segment_softmax
from yuloh.ops.sparse.tensor import Order, SparseTensor, as_sparse, length
from yuloh.ops.sparse.windows import window_links
from yuloh.ops.spatial.geometry import FORMATS, Padding, Sizes, sliding_windows
from yuloh.sparse.products import masked_matmul, matmul
from yuloh.sparse.unary import mapped, on_entries

__all__ = [
    "relu", "relu6", "leaky_relu", "softmax", "attention", "max_pool3d",
    "conv2d", "conv3d", "subm_conv2d", "subm_conv3d", "subm_conv2d_igemm", "subm_conv3d_igemm",
]  # fmt: skip

relu, relu6 = on_entries(F.relu), on_entries(F.relu6)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`leaky_relu` of each entry of a sparse tensor."""
    return mapped(F.leaky_relu, x, negative_slope)


def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Softmax among the entries along an axis. A position that has none counts as minus infinity."""
    x = as_sparse(x, "softmax").merged()
    if (axis := E.normalize_axis(axis, x.ndim)) >= x.sparse_dim():
        return mapped(F.softmax, x, axis - x.sparse_dim() + 1)
    if x.sparse_dim() == 2 and 0 < (count := x.shape[1 - axis]) <= x.values()._spec.shape[0]:
        # The lines are no more than the entries, so the other coordinate can number them.
        return x.with_values(segment_softmax(x.values(), x._indices[1 - axis], count))
    _, lines = group_columns(A.concat([x._indices[:axis], x._indices[axis + 1 :]]))
    return x.with_values(segment_softmax(x.values(), lines))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Scaled dot-product attention on [batch, heads, length, width], between the pairs that `sparse_mask` lists.

    That has shape [batch * heads, length, length]. A zero in `key_padding_mask` [batch, length] or in `attn_mask`
    [length, length] leaves a pair out too. A query with no pairs gives zeros.
    """
    pairs = as_sparse(sparse_mask, "attention").merged()
    if query.ndim != 4 or pairs.sparse_dim() != 3:
        raise ValueError(f"(InvalidArgument) sparse.attention: got query {list(query.shape)}, mask {list(pairs.shape)}")
    indices = pairs._indices
    if key_padding_mask is not None:
        indices = _where(indices, key_padding_mask[indices[0] // query.shape[1], indices[2]])
    if attn_mask is not None:
        indices = _where(indices, attn_mask[indices[1], indices[2]])
    pairs = SparseTensor(indices, indices[0], pairs.shape, Order.DISTINCT)
    scores = masked_matmul(query.flatten(0, 1) / math.sqrt(query.shape[-1]), key.flatten(0, 1).mT, pairs)
    return matmul(softmax(scores), value.flatten(0, 1)).reshape([*query.shape[:-1], value.shape[-1]])


def _where(indices: Tensor, wanted: Tensor) -> Tensor:
    return indices.gather(wanted.nonzero().flatten(), 1)


def _image(x: Tensor, dims: int, data_format: str, caller: str) -> SparseTensor:
    x = as_sparse(x, caller)
    if data_format != FORMATS[dims][1] or (x.sparse_dim(), x.dense_dim()) != (dims + 1, 1):
        raise ValueError(
            f"(InvalidArgument) sparse.{caller}: expected {FORMATS[dims][1]} with only the channels dense, "
            f"got {data_format} of shape {list(x.shape)} with {x.dense_dim()} dense axes"
        )
    return x.merged()


def _linked(x: SparseTensor, windows: Sequence[E.Sliding], submanifold: bool = False) -> tuple[list[int], list[Tensor]]:
    """The sizes of the result's sparse axes, and `window_links`."""
    extents = [window.positions(extent) for window, extent in zip(windows, x.shape[1:])]
    return [x.shape[0], *extents], window_links(x._indices, tuple(map(tuple, windows)), extents, submanifold)


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    data_format: str,
    dims: int,
    submanifold: bool,
) -> Tensor:
    """Multiply each site by every tap at once, then add each product to the site that it reaches."""
    x = _image(x, dims, data_format, caller := f"{'subm_' * submanifold}conv{dims}d")
    if groups != 1 or weight.shape[dims:-1] != x.shape[-1:]:
        raise ValueError(
            f"(InvalidArgument) sparse.{caller}: expected one group and a weight of shape [*kernel, {x.shape[-1]}, "
            f"out_channels], got {groups} and {list(weight.shape)}"
        )
    windows = sliding_windows(tuple(x.shape[1:-1]), weight.shape[:dims], stride, padding, dilation, data_format)
    if submanifold:
        windows = [w._replace(stride=1, before=w.reach // 2, after=(w.reach - 1) // 2) for w in windows]
    shape, (sites, slots, targets) = _linked(x, windows, submanifold)
    products = (x.values() @ weight.moveaxis(-2, 0).flatten(1)).reshape([-1, weight.shape[-1]])
    values = sparse_product(targets, slots, A.ones_like(slots, products.dtype), products, length(sites, 1))
    order = x._order if submanifold else Order.SORTED
    return SparseTensor(sites, values if bias is None else values + bias, [*shape, weight.shape[-1]], order)


def _convolution(dims: int) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = FORMATS[dims][1],
        name: str | None = None,
    ) -> Tensor:
        """Convolution by a weight [*kernel, in, out]. The result has an entry wherever a window covers one."""
        return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, dims, False)

    conv.__name__ = conv.__qualname__ = f"conv{dims}d"
    return conv


def _submanifold_convolution(dims: int) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = FORMATS[dims][1],
        key: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Convolution only at the input's own sites (Graham, 2017).

        As in Paddle, the window is centred on each site whatever `stride` and `padding` say. `key` only permits
        layers to share their lists of neighbours.
        """
        return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, dims, True)

    conv.__name__ = conv.__qualname__ = f"subm_conv{dims}d"
    return conv


conv2d, conv3d = _convolution(2), _convolution(3)
subm_conv2d = subm_conv2d_igemm = _submanifold_convolution(2)
subm_conv3d = subm_conv3d_igemm = _submanifold_convolution(3)


def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The largest of the entries in each window that has any. The zeros between them do not count."""
    x, stride = _image(x, 3, data_format, "max_pool3d"), kernel_size if stride is None else stride
    windows = sliding_windows(tuple(x.shape[1:-1]), kernel_size, stride, padding, 1, data_format)
    if ceil_mode:
        windows = [window._replace(after=window.after + window.stride - 1) for window in windows]
    shape, (sites, slots, targets) = _linked(x, windows)
    covered = x.values().gather(slots // math.prod(window.size for window in windows))
    values = reduce_segments(covered, targets, length(sites, 1), "max")
    return SparseTensor(sites, values, [*shape, x.shape[-1]], Order.SORTED)
