"""What the datasets with a training part and a test part share."""

from yuloh.io.checks import require
from yuloh.vision.image import chosen_backend

DOWNLOADS = ".cache/paddle/dataset"  # in the home folder


def checked_settings(mode: str, backend: str | None) -> tuple[str, str]:
    backend = chosen_backend(backend)
    require(mode.lower() in ("train", "test"), f"the mode must be 'train' or 'test', got {mode!r}")
    require(backend != "tensor", "the backend must be 'pil' or 'cv2'; ToTensor makes tensors of the images")
    return mode.lower(), backend
