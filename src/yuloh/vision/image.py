"""Reading images, and the form in which datasets hand them out."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

__all__ = ["set_image_backend", "get_image_backend", "image_load"]

_backend = "pil"


def chosen_backend(backend: str | None) -> str:
    """The backend's name: "pil" for Pillow images, "cv2" for arrays, or "tensor". None means the one that is set."""
    if backend not in (None, "pil", "cv2", "tensor"):
        raise ValueError(f"the image backend must be 'pil', 'cv2' or 'tensor', got {backend!r}")
    return backend or _backend


def set_image_backend(backend: str) -> None:
    """Choose whether datasets give Pillow images ("pil") or arrays ("cv2")."""
    global _backend
    _backend = chosen_backend(backend)


def get_image_backend() -> str:
    """The name of the backend that is set."""
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A Pillow image, or for "cv2" an upright array in OpenCV's channel order: blue, green, red."""
    from PIL import Image, ImageOps

    if (backend := chosen_backend(backend)) == "tensor":
        raise ValueError("images load with the 'pil' or 'cv2' backend; ToTensor makes tensors of them")
    if backend == "pil":
        return Image.open(path)
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))[..., ::-1].copy()
