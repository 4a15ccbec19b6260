"""Changing an image's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import yuloh
from yuloh.core.tensor import Tensor
from yuloh.io.checks import require
from yuloh.vision.transforms.kinds import Picture, channels_last, is_float_tensor, is_pillow, on_pixels

Planes = list[Any]  # the channels, each an array [H, W] or a tensor [..., H, W]
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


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


def _recoloured(img: Picture, change: Callable[[Planes], Planes], clipped: bool = False) -> Picture:
    """Apply a function of the list of channels. Floats are `clipped` at 1 in a tensor, and at 255 in an array."""

    def change_pixels(pixels: np.ndarray) -> np.ndarray:
        planes = pixels.transpose(2, 0, 1).astype(np.result_type(pixels.dtype, np.float32))
        changed = np.dstack(change(list(planes)))
        return changed.clip(0, 255) if clipped and pixels.dtype.kind == "f" else changed

    if not is_float_tensor(img):
        return on_pixels(img, change_pixels)
    result = yuloh.stack(change(img.unbind(-3) if img.ndim > 2 else [img]), -3)
    result = result.squeeze(0) if img.ndim == 2 and len(result) == 1 else result
    return result.clip(0, 1) if clipped else result


def _is_grey(planes: Planes) -> bool:
    require(len(planes) in (1, 3), f"an image must have 1 or 3 channels, got {len(planes)}")
    return len(planes) == 1


def _grey(planes: Planes) -> Any:
    return planes[0] if _is_grey(planes) else sum(plane * share for plane, share in zip(planes, _LUMA))


def to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness of each pixel, in one channel or in three equal ones."""
    require(num_output_channels in (1, 3), f"a grey image has 1 or 3 channels, got {num_output_channels}")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    return _recoloured(img, lambda planes: [_grey(planes)] * num_output_channels)


def _enhance(img: Picture, factor: float, enhancer: str, dull: Callable[[Planes], Any]) -> Picture:
    """Move away from a dull version of the image, which a factor of 0 gives."""
    require(factor >= 0, f"the factor must not be negative, got {factor}")
    if is_pillow(img):
        from PIL import ImageEnhance

        return getattr(ImageEnhance, enhancer)(img).enhance(factor)

    def blend(planes: Planes) -> Planes:
        base = dull(planes) * (1 - float(factor))
        return [plane * float(factor) + base for plane in planes]

    return _recoloured(img, blend, clipped=True)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """Multiply the pixels: 0 gives black, and 1 changes nothing."""
    return _enhance(img, brightness_factor, "Brightness", lambda planes: 0)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """Scale the pixels' distance from the mean grey: 0 gives that grey, and 1 changes nothing."""
    return _enhance(img, contrast_factor, "Contrast", lambda planes: _grey(planes).mean((-2, -1))[..., None, None])


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """Scale each pixel's distance from its own grey: 0 gives a grey image, and 1 changes nothing."""
    return _enhance(img, saturation_factor, "Color", _grey)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turn the colours by a fraction of the colour wheel, from -0.5 to 0.5."""
    require(-0.5 <= hue_factor <= 0.5, f"the hue_factor must lie between -0.5 and 0.5, got {hue_factor}")
    library: Any = yuloh if is_float_tensor(img) else np
    where, maximum, minimum = library.where, library.maximum, library.minimum

    def turn(planes: Planes) -> Planes:
        if _is_grey(planes):
            return planes
        red, green, blue = planes
        value = maximum(maximum(red, green), blue)
        chroma = value - minimum(minimum(red, green), blue)
        lean = where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
        sextant = where(red == value, green - blue, lean) / where(chroma > 0, chroma, 1) + 6 * float(hue_factor)
        turned = (sextant + offset for offset in (5, 3, 1))
        distances = (angle - 6 * library.floor(angle / 6) for angle in turned)  # NumPy's % is ten times as slow
        return [value - chroma * minimum(distance, 4 - distance).clip(0, 1) for distance in distances]

    return _recoloured(img, turn)
