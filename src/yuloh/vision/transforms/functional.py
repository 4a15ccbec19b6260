"""Functions of an image: a Pillow image, an array [H, W] or [H, W, C], or a tensor [C, H, W].

Each gives back the kind that it was given, unless it says otherwise. A floating-point tensor may be a batch,
and passes gradients on.
"""

import numpy as np

from yuloh.core.tensor import Tensor
from yuloh.vision.transforms.colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    normalize,
    to_grayscale,
    to_tensor,
)
from yuloh.vision.transforms.geometry import (
    affine,
    center_crop,
    crop,
    erase,
    hflip,
    pad,
    perspective,
    resize,
    rotate,
    vflip,
)

__all__ = [
    "to_tensor", "normalize", "to_grayscale", "adjust_brightness", "adjust_contrast", "adjust_saturation", "adjust_hue",
    "resize", "crop", "center_crop", "pad", "hflip", "vflip", "rotate", "affine", "perspective", "erase",
]  # fmt: skip


def _is_pil_image(img: object) -> bool:
    from PIL import Image

    return isinstance(img, Image.Image)


def _is_numpy_image(img: object) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _is_tensor_image(img: object) -> bool:
    return isinstance(img, Tensor)
