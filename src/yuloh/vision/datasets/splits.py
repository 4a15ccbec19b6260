"""What the datasets with a training part and a test part share."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from yuloh import get_default_dtype
from yuloh.dataset.common import chosen_mode
from yuloh.io.checks import require
from yuloh.vision.image import chosen_backend


def checked_settings(mode: str, backend: str | None, *more_modes: str) -> tuple[str, str]:
    backend = chosen_backend(backend)
    require(backend != "tensor", "the backend must be 'pil' or 'cv2'; ToTensor makes tensors of the images")
    return chosen_mode(mode, "train", "test", *more_modes), backend


def decoded(content: bytes, backend: str, transform: Any = None) -> Any:
    """An image file as a Pillow image or, for "cv2", as an array that is made floating after the transform."""
    from PIL import Image

    image: Any = Image.open(io.BytesIO(content))
    image = image if backend == "pil" else np.array(image)
    image = image if transform is None else transform(image)
    return image if backend == "pil" else image.astype(get_default_dtype())
