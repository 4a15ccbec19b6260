"""Checks that libraries make on their surroundings and their callers."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import yuloh

__all__ = ["deprecated", "require_version", "run_check", "try_import"]

_DISTRIBUTIONS = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        package = module_name.partition(".")[0]
        advice = f"cannot import {module_name} ({error}); try `pip install {_DISTRIBUTIONS.get(package, package)}`"
        raise ImportError(err_msg or advice, name=module_name) from error


def deprecated(update_to: str = "", since: str = "", reason: str = "", level: int = 0) -> Callable[..., Any]:
    """Mark a function as deprecated. Level 0 says so in its docstring, 1 also warns of each call, and 2 raises."""

    def mark(function: Callable[..., Any]) -> Callable[..., Any]:
        message = f"{function.__module__}.{function.__name__} is deprecated" + (f" since {since}." if since else ".")
        message += (f" Use {update_to} instead." if update_to else "") + (f" Reason: {reason}" if reason else "")

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        marked = call if level else function
        marked.__doc__ = f"{message}\n\n{function.__doc__ or ''}"
        return marked

    return mark


def _release(version: str) -> list[int]:
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"(InvalidArgument) require_version: expected a version such as '2.6.0', got {version!r}")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the level of Paddle's API lies between these versions, inclusive."""
    level = _release(yuloh.__version__)
    if not _release(min_version) <= level <= (level if max_version is None else _release(max_version)):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"VersionError: this program needs Paddle {wanted}, but the API is {yuloh.__version__}")


def run_check() -> None:
    """Compute a product and its gradient at a size that needs generated code, and say whether they are right."""
    size = 256
    with yuloh.enable_grad():
        x = yuloh.to_tensor([[1.0] * size] * size, "float32", stop_gradient=False)
        product = x @ x
        (gradient,) = yuloh.grad(product, x)
    if (product.numpy() != size).any() or (gradient.numpy() != 2 * size).any():
        raise RuntimeError("Yuloh is installed, but a matrix product or its gradient came out wrong")
    print(f"Yuloh works on {yuloh.get_device()}, with the API of PaddlePaddle {yuloh.__version__}.")
