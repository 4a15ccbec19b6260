"""Moving an image's pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import float32, to_tensor, where
from yuloh.core.mode import current_mode
from yuloh.core.mutation import is_recorded
from yuloh.core.tensor import Tensor
from yuloh.io.checks import require
from yuloh.nn.functional import grid_sample, interpolate
from yuloh.ops.spatial.resizing import resize_corner
from yuloh.vision.transforms.kinds import Extent, Picture, height_and_width, is_float_tensor, is_pillow, on_pixels, pair

Fill = float | Sequence[float]
Points = Sequence[Sequence[float]]
_OUTSIDE = 2.0  # as a coordinate, which in the image runs from -1 to 1


def _resampling(interpolation: str) -> Any:
    from PIL.Image import Resampling

    filters = {member.name.lower(): member for member in Resampling}
    require(
        interpolation in filters, f"a Pillow image's interpolation is one of {list(filters)}, got {interpolation!r}"
    )
    return filters[interpolation]


def resize(img: Picture, size: Extent, interpolation: str = "bilinear") -> Picture:
    """Scale to a height and width, or so that the shorter side is `size`.

    Pillow smooths what it shrinks. Arrays and tensors are sampled without smoothing, as OpenCV does it.
    """
    height, width = height_and_width(img)
    if not isinstance(size, Sequence):
        size = [int(size * side / min(height, width)) for side in (height, width)]
    height, width = pair(size)
    require(height > 0 and width > 0, f"an image's size must be positive, got {[height, width]}")
    if is_pillow(img):
        return img.resize((width, height), _resampling(interpolation))

    def sample(planes: Tensor) -> Tensor:
        batch = planes.reshape([1, -1, *planes.shape[-2:]])
        return interpolate(batch, [height, width], mode=interpolation).reshape([*planes.shape[:-2], height, width])

    def sample_pixels(pixels: np.ndarray) -> np.ndarray:
        *own, channels = pixels.shape
        is_plain = interpolation in ("nearest", "bilinear", "bicubic") and pixels.size > 0
        frame = np.zeros((channels, *(map(_rounded_up, own) if is_plain else own)), np.result_type(pixels, np.float32))
        frame[:, : own[0], : own[1]] = pixels.transpose(2, 0, 1)
        planes = to_tensor(frame, place="cpu")
        planes = resize_corner(planes, *own, (height, width), interpolation) if is_plain else sample(planes)
        return planes.numpy().transpose(1, 2, 0)

    return sample(img) if is_float_tensor(img) and not _is_bare_image(img) else on_pixels(img, sample_pixels)


def _is_bare_image(img: Tensor) -> bool:
    """Whether nothing is lost if it is treated as an array."""
    is_followed = current_mode().recorder is not None or is_recorded(img)
    return not is_followed and img.ndim == 3 and img.dtype == float32 and img.place.is_cpu_place()


def _rounded_up(side: int) -> int:
    """To one of two sizes in each doubling."""
    step = 1 << max(side.bit_length() - 2, 4)
    return -(-side // step) * step


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A rectangle of the image. Past the edge a Pillow image is black, and arrays and tensors are cut short."""
    if is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    require(top >= 0 and left >= 0, f"a crop cannot start outside the image, at {[top, left]}")
    window = slice(top, top + height), slice(left, left + width)
    return img[..., *window] if isinstance(img, Tensor) else img[window]


def center_crop(img: Picture, output_size: Extent) -> Picture:
    """A rectangle from the middle of the image."""
    height, width = pair(output_size)
    top, left = (round((whole - part) / 2) for whole, part in zip(height_and_width(img), (height, width)))
    return crop(img, top, left, height, width)


def pad(img: Picture, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Add a border: one width, two for the sides and the ends, or four for left, top, right and bottom."""
    widths = list(padding) if isinstance(padding, Sequence) else [padding]
    require(len(widths) in (1, 2, 4) and min(widths) >= 0, f"padding is 1, 2 or 4 widths from 0 up, got {padding}")
    modes = ("constant", "edge", "reflect", "symmetric")
    require(padding_mode in modes, f"the padding_mode is one of {modes}, got {padding_mode!r}")
    left, top, right, bottom = (widths * 4)[:4]
    mode: Any = padding_mode

    def border(pixels: np.ndarray) -> np.ndarray:
        padded = np.pad(pixels, [(top, bottom), (left, right), (0, 0)], mode)
        if mode == "constant":
            padded[:] = fill
            padded[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return padded

    if not is_float_tensor(img):
        return on_pixels(img, border)
    sides = zip(height_and_width(img), [(top, bottom), (left, right)])
    rows, columns = (np.pad(np.arange(1, side + 1), ends, mode) - 1 for side, ends in sides)  # -1 in a constant border
    padded = img.index_select(to_tensor(rows), -2).index_select(to_tensor(columns), -1)
    return _on_background(padded, np.outer(rows >= 0, columns >= 0), fill) if mode == "constant" else padded


def _on_background(img: Tensor, inside: np.ndarray, fill: Fill) -> Tensor:
    colour = np.reshape(fill, (-1, 1, 1)[-img.ndim :])
    return where(to_tensor(inside), img, to_tensor(colour, img.dtype))


def _flip(img: Picture, axis: int) -> Picture:
    if is_pillow(img):
        from PIL.Image import Transpose

        return img.transpose(Transpose.FLIP_LEFT_RIGHT if axis else Transpose.FLIP_TOP_BOTTOM)
    return img.flip([axis - 2]) if isinstance(img, Tensor) else np.flip(img, axis).copy()


def hflip(img: Picture) -> Picture:
    """The image with left and right swapped."""
    return _flip(img, axis=1)


def vflip(img: Picture) -> Picture:
    """The image upside down."""
    return _flip(img, axis=0)


def _warp_tensor(img: Tensor, fill: Fill, interpolation: str, move: Callable[[Any, Any], Any]) -> Tensor:
    """Pillow moves images of the coordinates, which tells where each pixel of the result is to be read."""
    from PIL import Image

    ramps = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in height_and_width(img)[::-1]))
    grid = np.dstack([move(Image.fromarray(ramp), _OUTSIDE) for ramp in ramps])
    planes = grid_sample(img.reshape([1, -1, *img.shape[-2:]]), to_tensor(grid[None]), interpolation, "border")
    return _on_background(planes.reshape([*img.shape[:-2], *grid.shape[:2]]), grid[..., 0] != _OUTSIDE, fill)


def _warp(img: Picture, fill: Fill, interpolation: str, move: Callable[[Any, Any], Any]) -> Picture:
    """Apply a function of a Pillow image and a background colour to any image."""
    from PIL import Image

    def move_planes(pixels: np.ndarray) -> np.ndarray:
        planes = map(Image.fromarray, pixels.transpose(2, 0, 1).astype(np.float32))
        return np.dstack([move(*both) for both in zip(planes, np.broadcast_to(fill, pixels.shape[2]).tolist())])

    if is_pillow(img):
        colour = np.broadcast_to(fill, len(img.getbands())).tolist()
        return move(img, tuple(colour) if len(colour) > 1 else colour[0])
    if is_float_tensor(img) and interpolation in ("nearest", "bilinear"):
        return _warp_tensor(img, fill, interpolation, move)
    return on_pixels(img, move_planes)


def rotate(
    img: Picture,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: tuple[float, float] | None = None,
    fill: Fill = 0,
) -> Picture:
    """Turn anticlockwise by `angle` degrees about `center`, an (x, y) point. With `expand` the corners are kept."""
    resampling = _resampling(interpolation)
    return _warp(
        img,
        fill,
        interpolation,
        lambda image, colour: image.rotate(angle, resampling, expand, center, fillcolor=colour),
    )


def _project(img: Picture, inverse: np.ndarray, interpolation: str, fill: Fill) -> Picture:
    """`inverse` takes a point (x, y, 1) of the result to the point of the image that it shows."""
    from PIL.Image import Transform

    method = Transform.PERSPECTIVE if inverse[2, :2].any() else Transform.AFFINE
    settings = method, inverse.ravel()[:8].tolist(), _resampling(interpolation)
    return _warp(
        img, fill, interpolation, lambda image, colour: image.transform(image.size, *settings, fillcolor=colour)
    )


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Fill = 0,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, turn clockwise and scale about `center`, then move. Angles are in degrees, and pairs are (x, y)."""
    shears = np.resize(shear, 2) if isinstance(shear, Sequence) else np.array([shear, 0])
    pivot = np.divide(height_and_width(img)[::-1], 2) if center is None else np.array(center)
    require(scale > 0, f"the scale must be positive, got {scale}")
    require(
        len(translate) == len(pivot) == 2 and np.size(shear) in (1, 2),
        f"translate, shear and center are pairs, got {translate}, {shear} and {center}",
    )
    cos, sin, (across, down) = np.cos(np.radians(angle)), np.sin(np.radians(angle)), np.tan(np.radians(shears))
    undo = np.array([[1, across], [0, 1]]) @ [[1, 0], [down, 1]] @ [[cos, sin], [-sin, cos]] / scale
    inverse = np.vstack([np.column_stack([undo, pivot - undo @ (pivot + translate)]), [0, 0, 1]])
    return _project(img, inverse, interpolation, fill)


def perspective(
    img: Picture, startpoints: Points, endpoints: Points, interpolation: str = "nearest", fill: Fill = 0
) -> Picture:
    """Distort the image so that four (x, y) points move to four others."""
    start, end = np.array(startpoints, float), np.array(endpoints, float)
    require(start.shape == end.shape == (4, 2), f"four pairs of points are needed, got {startpoints} and {endpoints}")
    numerators = np.kron(np.eye(2), np.column_stack([end, np.ones(4)]))
    equations = np.hstack([numerators, -start.T.reshape(8, 1) * np.tile(end, (2, 1))])
    inverse = np.append(np.linalg.lstsq(equations, start.T.ravel(), rcond=None)[0], 1).reshape(3, 3)
    return _project(img, inverse, interpolation, fill)


def erase(img: Picture, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Picture:
    """Set `h` rows from `i` and `w` columns from `j` to `v`. A Pillow image is never changed in place."""
    if is_pillow(img):
        return on_pixels(img, lambda pixels: erase(pixels, i, j, h, w, v))
    if isinstance(img, Tensor):
        img = img if inplace else img.clone()
        img[..., i : i + h, j : j + w] = v
    else:
        img = img if inplace else img.copy()
        np.atleast_3d(img)[i : i + h, j : j + w] = np.atleast_3d(v) if np.ndim(v) == img.ndim == 2 else v
    return img
