"""Transforms as objects, for a dataset's `transform`. The random ones draw from Python's `random`, as in Paddle."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import randn, to_tensor
from yuloh.core.tensor import Tensor
from yuloh.io.checks import require
from yuloh.vision.transforms import functional as F
from yuloh.vision.transforms.geometry import Fill
from yuloh.vision.transforms.kinds import Extent, Picture, channels_last, height_and_width, pair

__all__ = [
    "BaseTransform", "Compose", "ToTensor", "Normalize", "Transpose",
    "Resize", "Pad", "CenterCrop", "RandomCrop", "RandomResizedCrop",
    "RandomHorizontalFlip", "RandomVerticalFlip", "RandomRotation",
    "RandomAffine", "RandomPerspective", "RandomErasing",
    "Grayscale", "BrightnessTransform", "ContrastTransform", "SaturationTransform", "HueTransform", "ColorJitter",
]  # fmt: skip

Keys = Sequence[str] | None
Range = float | Sequence[float]


class Compose:
    """Transforms, one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.transforms)})"


class BaseTransform:
    """Transforms an image, or the fields of a tuple, which `keys` names. Further fields pass unchanged.

    A subclass defines `_apply_image`, and likewise for other keys such as "boxes" and "mask". What it returns from
    `_get_params` is drawn once for all the fields, and kept as `params`.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        for key in self.keys:
            if key not in ("coords", "boxes", "mask") and not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(f"{type(self).__name__} has no method _apply_{key} for the key {key!r}")

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _apply_image(self, image: Picture) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image")

    def __call__(self, inputs: Any) -> Any:
        fields = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(fields)
        outputs = [getattr(self, f"_apply_{key}")(field) for key, field in zip(self.keys, fields)]
        outputs += fields[len(outputs) :]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __repr__(self) -> str:
        settings = (f"{name}={item!r}" for name, item in vars(self).items() if name not in ("keys", "params"))
        return f"{type(self).__name__}({', '.join(settings)})"


class ToTensor(BaseTransform):
    """The image as a tensor, with bytes scaled to float32 values from 0 to 1."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Picture) -> Tensor:
        return F.to_tensor(image, self.data_format)


class Normalize(BaseTransform):
    """`(image - mean) / std`. As in Paddle a lone number stands for three channels, so a grey image gains two."""

    def __init__(
        self, mean: Range = 0.0, std: Range = 1.0, data_format: str = "CHW", to_rgb: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.mean: Any = mean if np.ndim(mean) else [mean] * 3
        self.std: Any = std if np.ndim(std) else [std] * 3
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, image: Picture) -> Picture:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders the axes, by default from [H, W, C] to [C, H, W]. A Pillow image becomes an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Picture) -> Picture:
        return (image if isinstance(image, Tensor) else channels_last(image)).transpose(self.order)


class Resize(BaseTransform):
    """Scales to a height and width, or so that the shorter side is `size`."""

    def __init__(self, size: Extent, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Picture) -> Picture:
        return F.resize(image, self.size, self.interpolation)


class Pad(BaseTransform):
    """Adds a border. See `pad`."""

    def __init__(self, padding: Extent, fill: Fill = 0, padding_mode: str = "constant", keys: Keys = None) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Picture) -> Picture:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class CenterCrop(BaseTransform):
    """A window from the middle of the image."""

    def __init__(self, size: Extent, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair(size)

    def _apply_image(self, image: Picture) -> Picture:
        return F.center_crop(image, self.size)


def _crop_anywhere(image: Picture, size: Sequence[int]) -> Picture:
    top, left = (random.randint(0, whole - part) for whole, part in zip(height_and_width(image), size))
    return F.crop(image, top, left, *size)


class RandomCrop(BaseTransform):
    """A window at a random position, after any `padding`. With `pad_if_needed` a small image is padded further."""

    def __init__(
        self,
        size: Extent,
        padding: Extent | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, image: Picture) -> Picture:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        extent = height_and_width(image)
        if any(lack := [max(part - whole, 0) for whole, part in zip(extent, self.size)]):
            require(self.pad_if_needed, f"cannot crop {list(self.size)} from an image of size {list(extent)}")
            image = F.pad(image, lack[::-1], self.fill, self.padding_mode)
        return _crop_anywhere(image, self.size)


class RandomResizedCrop(BaseTransform):
    """A window with a random share of the area (`scale`) and a random width over height (`ratio`), resized."""

    _ATTEMPTS = 10

    def __init__(
        self,
        size: Extent,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        require(scale[0] <= scale[1] and 0 < ratio[0] <= ratio[1], f"{scale=} and {ratio=} must be rising ranges")
        self.size, self.scale, self.ratio, self.interpolation = pair(size), scale, ratio, interpolation

    def _window(self, image: Picture) -> Picture:
        height, width = height_and_width(image)
        for _ in range(self._ATTEMPTS):
            area = height * width * random.uniform(*self.scale)
            stretch = math.exp(random.uniform(*map(math.log, self.ratio)) / 2)
            size = round(math.sqrt(area) / stretch), round(math.sqrt(area) * stretch)
            if 0 < size[0] <= height and 0 < size[1] <= width:
                return _crop_anywhere(image, size)
        narrowest, widest = self.ratio
        return F.center_crop(image, (min(height, round(width / narrowest)), min(width, round(height * widest))))

    def _apply_image(self, image: Picture) -> Picture:
        return F.resize(self._window(image), self.size, self.interpolation)


class _RandomFlip(BaseTransform):
    _flip: Callable[[Picture], Picture]

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        require(0 <= prob <= 1, f"a probability must lie between 0 and 1, got {prob}")
        self.prob = prob

    def _apply_image(self, image: Picture) -> Picture:
        return self._flip(image) if random.random() < self.prob else image


class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right, with probability `prob`."""

    _flip = staticmethod(F.hflip)


class RandomVerticalFlip(_RandomFlip):
    """Turns the image upside down, with probability `prob`."""

    _flip = staticmethod(F.vflip)


def _range(spread: Range, centre: float, lowest: float = -math.inf, highest: float = math.inf) -> tuple[float, float]:
    """The bounds of a random draw, given as a pair or as a distance from the centre."""
    low, high = spread if isinstance(spread, Sequence) else (max(centre - spread, lowest), centre + spread)
    require(lowest <= low <= high <= highest, f"{spread} does not make a range within [{lowest}, {highest}]")
    return low, high


class RandomRotation(BaseTransform):
    """`rotate` by a random angle: within `degrees` either way, or between a pair of them."""

    def __init__(
        self,
        degrees: Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _range(degrees, 0), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, image: Picture) -> Picture:
        return F.rotate(image, random.uniform(*self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """`translate` gives the largest shifts as fractions of the width and the height. Four shears add a range for y."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: str = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        require(all(0 <= part <= 1 for part in translate or ()), f"translate must be within [0, 1], got {translate}")
        require(all(part > 0 for part in scale or ()), f"the scale must be positive, got {scale}")
        shears = [shear[:2], shear[2:]] if isinstance(shear, Sequence) else [shear]
        self.degrees, self.translate, self.scale = _range(degrees, 0), translate, scale
        self.shears = [_range(spread, 0) for spread in shears if spread]
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _apply_image(self, image: Picture) -> Picture:
        angle, sides = random.uniform(*self.degrees), height_and_width(image)[::-1]
        shift = [int(random.uniform(-part * side, part * side)) for part, side in zip(self.translate or (), sides)]
        scale = random.uniform(*self.scale) if self.scale else 1.0
        shear = [*(random.uniform(*bounds) for bounds in self.shears), 0, 0][:2]
        return F.affine(image, angle, shift or [0, 0], scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(BaseTransform):
    """Moves each corner inwards, by up to `distortion_scale` of the way to the centre."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        require(0 <= prob <= 1, f"the probability must be within [0, 1], got {prob}")
        require(0 <= distortion_scale <= 1, f"the distortion must be within [0, 1], got {distortion_scale}")
        self.prob, self.distortion_scale, self.interpolation, self.fill = prob, distortion_scale, interpolation, fill

    def _near(self, edge: int, side: int) -> int:
        reach = int(self.distortion_scale * (side // 2)) + 1
        return int(random.uniform(side - reach, side) if edge else random.uniform(0, reach))

    def _apply_image(self, image: Picture) -> Picture:
        if random.random() >= self.prob:
            return image
        height, width = height_and_width(image)
        corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
        moved = [(self._near(x, width), self._near(y, height)) for x, y in corners]
        return F.perspective(image, corners, moved, self.interpolation, self.fill)


class RandomErasing(BaseTransform):
    """Covers a rectangle with `value`: a number, one per channel, or "random" for noise (Zhong et al., 2017)."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill | str = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        require(0 <= prob <= 1, f"the probability must be within [0, 1], got {prob}")
        require(value == "random" or not isinstance(value, str), f"the value is numbers or 'random', got {value!r}")
        self.prob, self.scale, self.ratio = prob, _range(scale, 0, 0, 1), _range(ratio, 0, 0)
        self.value, self.inplace = value, inplace

    def _cover(self, image: Picture, height: int, width: int) -> Any:
        if isinstance(image, Tensor):
            if self.value == "random":
                return randn([*image.shape[-3:-2], height, width]).astype(image.dtype)
            return to_tensor(np.reshape(self.value, (-1, 1, 1)), image.dtype)
        shape = [height, width, channels_last(image).shape[2]]
        return np.random.normal(size=shape) * 255 if self.value == "random" else np.array(self.value)

    def _apply_image(self, image: Picture) -> Picture:
        if random.random() >= self.prob:
            return image
        rows, columns = height_and_width(image)
        for _ in range(10):
            area = np.random.uniform(*self.scale) * rows * columns
            ratio = np.exp(np.random.uniform(*np.log(self.ratio)))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < rows and width < columns:
                cover = self._cover(image, height, width)
                top, left = np.random.randint(rows - height + 1), np.random.randint(columns - width + 1)
                return F.erase(image, top, left, height, width, cover, self.inplace)
        return image


class Grayscale(BaseTransform):
    """The brightness of each pixel, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Picture) -> Picture:
        return F.to_grayscale(image, self.num_output_channels)


class _Jitter(BaseTransform):
    """Adjusts an image by a random factor, within `value` of the one that changes nothing."""

    _adjust: Callable[[Picture, float], Picture]
    _neutral = 1
    _limits: tuple[float, float] = (0, math.inf)

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _range(value, self._neutral, *self._limits)

    def _apply_image(self, image: Picture) -> Picture:
        idle = self.value == (self._neutral, self._neutral)
        return image if idle else self._adjust(image, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_brightness)


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_contrast)


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_saturation)


class HueTransform(_Jitter):
    """`adjust_hue` by a random fraction within `value` of 0."""

    _adjust = staticmethod(F.adjust_hue)
    _neutral, _limits = 0, (-0.5, 0.5)


class ColorJitter(BaseTransform):
    """Random changes of brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue

    def _apply_image(self, image: Picture) -> Picture:
        steps = [BrightnessTransform(self.brightness), ContrastTransform(self.contrast)]
        steps += [SaturationTransform(self.saturation), HueTransform(self.hue)]
        random.shuffle(steps)
        return Compose(steps)(image)
