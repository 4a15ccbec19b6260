"""Changing an image's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import yuloh
from yuloh.core.tensor import Tensor
from yuloh.io.checks import require
from yuloh.vision.transforms.kinds import Picture, channels_last, is_pillow, on_pixels

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


def _channels_first(data_format: str) -> bool:
    require(data_format.upper() in ("CHW", "HWC"), f"the data_format must be 'CHW' or 'HWC', got {data_format!r}")
    return data_format.upper() == "CHW"


def to_tensor(pic: Picture, data_format: str = "CHW") -> Tensor:
    """The image as a tensor. Bytes are scaled to float32 values from 0 to 1, and other types are kept."""
    first = _channels_first(data_format)
    if isinstance(pic, Tensor):
        return pic if first else pic.transpose([1, 2, 0])
    pixels = channels_last(pic)
    if pixels.dtype in (np.uint8, np.bool_):
        pixels = pixels / np.float32(255 if pixels.dtype == np.uint8 else 1)
    elif pixels.dtype == np.uint16:  # which a tensor would take for bfloat16
        pixels = pixels.astype(np.int32)
    return yuloh.to_tensor(pixels.transpose(2, 0, 1) if first else pixels)


def normalize(
    img: Picture, mean: Sequence[float], std: Sequence[float], data_format: str = "CHW", to_rgb: bool = False
) -> Picture:
    """`(img - mean) / std` by channel; a Pillow image becomes an array. `to_rgb` first reverses the channels."""
    pillow, first = is_pillow(img), _channels_first(data_format)
    pixels = np.asarray(img, np.float32) if pillow else img
    shift, scale = (
        np.asarray(values, np.float32).reshape((-1, 1, 1) if first else (1, 1, -1)) for values in (mean, std)
    )
    require(scale.all(), f"std must not be zero, got {std}")
    axis = -3 if first else -1
    if pixels.ndim > 2 and pixels.shape[axis] != 1 and not {shift.size, scale.size} <= {1, pixels.shape[axis]}:
        raise ValueError(f"a {data_format} image of shape {list(pixels.shape)} does not go with {mean=} and {std=}")
    if isinstance(pixels, Tensor):
        pixels = pixels if pixels.is_floating_point() else pixels.astype("float32")
        shift, scale = (yuloh.to_tensor(values, pixels.dtype) for values in (shift, scale))  # type: ignore[assignment]
        return ((pixels.flip([axis]) if to_rgb else pixels) - shift) / scale
    return ((np.flip(pixels, axis) if to_rgb and pixels.ndim > 2 else pixels) - shift) / scale


def _grey(pixels: np.ndarray) -> np.ndarray:
    require(pixels.shape[2] in (1, 3), f"an image must have 1 or 3 channels, got {pixels.shape[2]}")
    return pixels if pixels.shape[2] == 1 else (pixels @ _LUMA)[..., None]


def to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness of each pixel, in one channel or in three equal ones."""
    require(num_output_channels in (1, 3), f"a grey image has 1 or 3 channels, got {num_output_channels}")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    return on_pixels(img, lambda pixels: _grey(pixels).repeat(num_output_channels, axis=2))


def _enhance(img: Picture, factor: float, enhancer: str, dull: Callable[[np.ndarray], Any]) -> Picture:
    """Move away from a dull version of the image, which a factor of 0 gives. Floats run from 0 to 1."""
    require(factor >= 0, f"the factor must not be negative, got {factor}")
    if is_pillow(img):
        from PIL import ImageEnhance

        return getattr(ImageEnhance, enhancer)(img).enhance(factor)

    def blend(pixels: np.ndarray) -> np.ndarray:
        blended = pixels * float(factor) + dull(pixels) * (1.0 - factor)
        return blended.clip(0, 1) if pixels.dtype.kind == "f" else blended

    return on_pixels(img, blend)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """Multiply the pixels: 0 gives black, and 1 changes nothing."""
    return _enhance(img, brightness_factor, "Brightness", lambda pixels: 0)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """Scale the pixels' distance from the mean grey: 0 gives that grey, and 1 changes nothing."""
    return _enhance(img, contrast_factor, "Contrast", lambda pixels: _grey(pixels).mean())


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """Scale each pixel's distance from its own grey: 0 gives a grey image, and 1 changes nothing."""
    return _enhance(img, saturation_factor, "Color", _grey)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turn the colours by a fraction of the colour wheel, from -0.5 to 0.5."""
    require(-0.5 <= hue_factor <= 0.5, f"the hue_factor must lie between -0.5 and 0.5, got {hue_factor}")

    def turn(pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[2] == 1:
            return pixels
        require(pixels.shape[2] == 3, f"an image must have 1 or 3 channels, got {pixels.shape[2]}")
        red, green, blue = planes = pixels.transpose(2, 0, 1).astype(np.result_type(pixels.dtype, np.float32))
        value, chroma = planes.max(0), np.ptp(planes, axis=0)
        leading = planes.argmax(0)
        lean = np.choose(leading, [green - blue, blue - red, red - green]) / np.where(chroma, chroma, 1)
        sextant = (2 * leading + lean + 6 * hue_factor)[..., None]
        distance = (sextant + np.array([5, 3, 1])) % 6
        return value[..., None] - chroma[..., None] * np.minimum(distance, 4 - distance).clip(0, 1)

    return on_pixels(img, turn)
