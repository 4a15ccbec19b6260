"""Serves `paddle` and each of its submodules as the very same module objects as Yuloh's."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _real_name(name: str) -> str:
    return "yuloh" + name.removeprefix("paddle")


class _AliasImporter:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "pip" and sys.version_info < (3, 12) and importlib.util.find_spec("setuptools"):
            # Importing setuptools after pip fails. PaddleNLP does so, and relies on Paddle to have loaded it before.
            importlib.import_module("setuptools")
        if name.partition(".")[0] != "paddle":
            return None
        real = _real_name(name)
        if (found := importlib.util.find_spec(real)) is None:
            return None
        spec = ModuleSpec(name, self, origin=found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def get_code(self, name: str) -> Any:
        """For `python -m paddle.NAME`."""
        real: Any = importlib.util.find_spec(_real_name(name))
        return real.loader.get_code(real.name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever stands in sys.modules afterwards.
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))
        _list_loaded()


def _list_loaded() -> None:
    # With the loaded ones listed, importing `paddle.a.b` does not rebind `a.b` where a function shadows a module.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "yuloh":
            sys.modules["paddle" + name.removeprefix("yuloh")] = module


def install() -> None:
    if not any(isinstance(finder, _AliasImporter) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AliasImporter())
    _list_loaded()
