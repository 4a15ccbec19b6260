"""Package attributes that load at their first use, which keeps `import paddle` quick."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def lazy_attributes(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, for its submodules and the names that `homes` maps to modules."""
    module = sys.modules[package]

    def get(name: str) -> Any:
        if name in homes:
            setattr(module, name, found := getattr(importlib.import_module(homes[name]), name))
            return found
        if name.isidentifier() and not name.startswith("__") and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module 'paddle{package.removeprefix('yuloh')}' has no attribute {name!r}")

    def names() -> list[str]:
        import pkgutil

        submodules = (found.name for found in pkgutil.iter_modules(module.__path__) if found.name != "__main__")
        return sorted({*vars(module), *homes, *submodules})

    return get, names


def drop_inner_modules(package: str) -> None:
    """Forget the submodules of other packages, which `import *` brings along with their functions."""
    names = vars(sys.modules[package])
    for name, item in list(names.items()):
        if isinstance(item, ModuleType) and item.__name__.startswith("yuloh.") and item.__name__ != f"{package}.{name}":
            del names[name]


def also_known_as(package: str, *submodules: str) -> None:
    """Paddle sorts this package's names into these modules. Here each of them is the whole package."""
    for name in submodules:
        sys.modules[f"{package}.{name}"] = vars(sys.modules[package])[name] = sys.modules[package]
