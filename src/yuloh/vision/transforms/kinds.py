"""The three kinds of image, and passing between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import to_tensor
from yuloh.core.mutation import is_recorded
from yuloh.core.tensor import Tensor

Picture = Any  # a Pillow image, an array [H, W] or [H, W, C], or a tensor [C, H, W]
Extent = int | Sequence[int]


def is_pillow(img: Picture) -> bool:
    """Whether it is a Pillow image rather than an array or a tensor. Anything else is an error."""
    if isinstance(img, np.ndarray | Tensor):
        if img.ndim not in (2, 3) and not (isinstance(img, Tensor) and img.ndim == 4):
            raise TypeError(f"an image has 2 or 3 axes, got shape {list(img.shape)}")
        return False
    from PIL import Image

    if not isinstance(img, Image.Image):
        raise TypeError(f"an image must be a Pillow image, an array or a tensor, got {type(img).__name__}")
    return True


def is_float_tensor(img: Picture) -> bool:
    """Such an image, or a batch of them, goes through operators, so that gradients and programs can follow it."""
    return isinstance(img, Tensor) and not is_pillow(img) and img.is_floating_point()


def height_and_width(img: Picture) -> tuple[int, int]:
    if is_pillow(img):
        return img.height, img.width
    height, width = img.shape[-2:] if isinstance(img, Tensor) else img.shape[:2]
    return height, width


def pair(size: Extent) -> tuple[int, int]:
    height, width = size if isinstance(size, Sequence) else (size, size)
    return int(height), int(width)


def channels_last(img: Picture) -> np.ndarray:
    """The pixels as an array [H, W, C]."""
    if isinstance(img, Tensor) and img.ndim == 3:
        return img.numpy().transpose(1, 2, 0)
    if not is_pillow(img) and img.ndim == 4:
        raise TypeError(f"this transform takes one image, got a batch of shape {list(img.shape)}")
    return np.atleast_3d(np.asarray(img))


def on_pixels(img: Picture, change: Callable[[np.ndarray], np.ndarray]) -> Picture:
    """Apply a function of an array [H, W, C] to any image. Integer pixels are rounded and kept in their range."""
    if isinstance(img, Tensor) and is_recorded(img):
        raise ValueError("(InvalidArgument) this transform has no gradient, and the image wants one; detach it first")
    before = channels_last(img)
    after = change(before)
    if before.dtype.kind in "iu" and after.dtype.kind == "f":
        after = np.clip(np.rint(after), np.iinfo(before.dtype).min, np.iinfo(before.dtype).max)
    after = np.ascontiguousarray(after, before.dtype)
    flat = after.shape[2] == 1 and (is_pillow(img) or img.ndim == 2)
    if isinstance(img, Tensor):
        return to_tensor(after[..., 0] if flat else after.transpose(2, 0, 1))
    after = after[..., 0] if flat else after
    if isinstance(img, np.ndarray):
        return after
    from PIL import Image

    image = (
        Image.fromarray(after) if img.mode == "1" else Image.frombytes(img.mode, after.shape[1::-1], after.tobytes())
    )
    if img.palette is not None:
        image.putpalette(img.palette)
    return image
