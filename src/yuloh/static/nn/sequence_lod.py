"""Layers for variables that have sequence offsets. Unless it says otherwise, each works on the innermost level."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.static.layer_helper import LayerHelper
from yuloh.static.nn.common import known_sizes

__all__ = [
    "sequence_pool", "sequence_first_step", "sequence_last_step", "sequence_softmax", "sequence_conv",
    "sequence_concat", "sequence_slice", "sequence_expand", "sequence_expand_as", "sequence_pad", "sequence_unpad",
    "sequence_reshape", "sequence_scatter", "sequence_enumerate", "sequence_reverse", "lod_reset",
]  # fmt: skip


def _apply(type: str, inputs: dict[str, Any], name: str | None = None, slots: str = "Out", **attrs: Any) -> Any:
    for item in inputs.values():
        if not all(isinstance(part, Tensor) for part in (item if isinstance(item, list) else [item])):
            raise TypeError(f"{type} takes Variables, got {item.__class__.__name__}")
    helper = LayerHelper(type, name=name)
    outputs = {slot: helper.create_variable_for_type_inference() for slot in slots.split()}
    helper.append_op(type, inputs, outputs, attrs)
    return tuple(outputs.values()) if len(outputs) > 1 else outputs[slots]


def sequence_pool(input: Tensor, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Tensor:
    """A row for each sequence: its "sum", "average", "max", "first" or "last", or `pad_value` if it is empty.

    "sqrt" divides the sum by the root of the length. The result has one level of offsets less.
    """
    return _apply("sequence_pool", {"X": input}, pooltype=pool_type.upper(), pad_value=pad_value, is_test=is_test)


def sequence_first_step(input: Tensor) -> Tensor:
    """The first row of each sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Tensor) -> Tensor:
    """The last row of each sequence."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Tensor, use_cudnn: bool = False, name: str | None = None) -> Tensor:
    """A softmax over the rows of each sequence."""
    return _apply("sequence_softmax", {"X": input}, name)


def sequence_conv(
    input: Tensor,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: Any = None,
    param_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution along each sequence, which is padded with zeros to keep its length.

    A row's window begins `padding_start` rows from it, and by default is centred.
    """
    helper = LayerHelper("sequence_conv", bias_attr=bias_attr, act=act, name=name)
    (width,) = known_sizes("sequence_conv", input, 1)
    inputs = {
        "X": input,
        "Filter": helper.create_parameter(param_attr, [filter_size * width, num_filters], input.dtype),
    }
    start = -(filter_size // 2) if padding_start is None else padding_start
    attrs = {"contextStart": start, "contextLength": filter_size, "contextStride": filter_stride}
    return helper.append_activation(helper.append_bias_op(helper.apply("sequence_conv", inputs, attrs)))


def sequence_concat(input: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The first sequences of all the inputs as one, then the second, and so on."""
    if not isinstance(input, list | tuple):
        raise TypeError(f"sequence_concat takes a list of Variables, got {type(input).__name__}")
    return _apply("sequence_concat", {"X": list(input)}, name)


def sequence_slice(input: Tensor, offset: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """Of each sequence, its `length` rows from its `offset` on."""
    return _apply("sequence_slice", {"X": input, "Offset": offset, "Length": length}, name)


def sequence_expand(x: Tensor, y: Tensor, ref_level: int = -1, name: str | None = None) -> Tensor:
    """Each sequence of `x`, or each row if it has no offsets, as often as that sequence of a level of `y` is long."""
    return _apply("sequence_expand", {"X": x, "Y": y}, name, ref_level=ref_level)


def sequence_expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Each row of `x`, once for every row in that sequence of `y`. The result has the offsets of `y`."""
    return _apply("sequence_expand_as", {"X": x, "Y": y}, name)


def sequence_pad(
    x: Tensor, pad_value: Tensor, maxlen: int | None = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The sequences as [count, maxlen, ...], by default as long as the longest, and their lengths."""
    inputs, length = {"X": x, "PadValue": pad_value}, -1 if maxlen is None else maxlen
    return _apply("sequence_pad", inputs, name, "Out Length", padded_length=length)


def sequence_unpad(x: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """The reverse of `sequence_pad`."""
    return _apply("sequence_unpad", {"X": x, "Length": length}, name)


def sequence_reshape(input: Tensor, new_dim: int) -> Tensor:
    """The elements of each sequence, in rows of `new_dim`."""
    return _apply("sequence_reshape", {"X": input}, new_dim=new_dim)


def sequence_scatter(input: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`input` with each sequence of `updates` added to its row, at the columns that `index` gives."""
    return _apply("sequence_scatter", {"X": input, "Ids": index, "Updates": updates}, name)


def sequence_enumerate(input: Tensor, win_size: int, pad_value: int = 0, name: str | None = None) -> Tensor:
    """For each id, a row of the `win_size` ids that start with it. `pad_value` follows a sequence's end."""
    return _apply("sequence_enumerate", {"X": input}, name, win_size=win_size, pad_value=pad_value)


def sequence_reverse(x: Tensor, name: str | None = None) -> Tensor:
    """Each sequence backwards."""
    return _apply("sequence_reverse", {"X": x}, name, "Y")


def lod_reset(x: Tensor, y: Tensor | None = None, target_lod: Sequence[int] | None = None) -> Tensor:
    """`x` with the offsets of `y`. If that has none, its elements are the offsets, and without it `target_lod` is."""
    return _apply("lod_reset", {"X": x} if y is None else {"X": x, "Y": y}, target_lod=list(target_lod or ()))
