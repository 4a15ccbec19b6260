"""Serving `import torch` from Paddle's API, for libraries that need no more of PyTorch than the two share."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Names = str | Iterable[str] | None


def _is_within(name: str, packages: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _set_of(names: Names) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


class _Proxy(ModuleType):
    """`torch.a.b` is `paddle.compat.a.b` if that is a public name, and otherwise `paddle.a.b`."""

    def __getattr__(self, name: str) -> Any:
        path, found = self.__name__.removeprefix("torch"), None
        with contextlib.suppress(ModuleNotFoundError):
            if name in getattr(twin := importlib.import_module(f"yuloh.compat{path}"), "__all__", ()):
                found = getattr(twin, name)
        if found is None:
            found = getattr(importlib.import_module(f"yuloh{path}"), name)
        if isinstance(found, ModuleType) and found.__name__.startswith("yuloh."):
            return vars(self).setdefault(name, _Proxy(f"{self.__name__}.{name}"))
        return found


class _Importer:
    """While it is serving, `torch` is a proxy. Importing a module of `scope` or `blocked` switches that for a while."""

    def __init__(self) -> None:
        self.is_serving = False
        self.scope: set[str] = set()
        self.blocked: set[str] = set()
        self._shelved: dict[str, ModuleType] = {}  # the other kind of `torch` and its submodules

    def serve(self, serving: bool) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if serving != self.is_serving:
            current = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_within(name, ["torch"])}
            sys.modules.update(self._shelved)
            self.is_serving, self._shelved = serving, current

    @contextlib.contextmanager
    def serving(self, serving: bool) -> Iterator[None]:
        before = self.is_serving
        self.serve(serving)
        try:
            yield
        finally:
            self.serve(before)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.is_serving and _is_within(name, ["torch"]):
            real = "yuloh" + name.removeprefix("torch")
            exists = real in sys.modules or importlib.util.find_spec(real)
            return ModuleSpec(name, self, is_package=True) if exists else None  # type: ignore[arg-type]
        if not _is_within(name, self.scope | self.blocked):
            return None
        if (spec := PathFinder.find_spec(name, path)) and spec.loader:
            switched = self.serving(not _is_within(name, self.blocked))
            spec.loader.exec_module = switched(spec.loader.exec_module)  # type: ignore[method-assign]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Proxy(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        return None


_importer = _Importer()


def enable_compat(
    *, scope: Names = None, blocked_modules: Names = None, backend: str = "torch", silent: bool = False
) -> None:
    """Serve `import torch` everywhere, or only while the packages of `scope` load; never in `blocked_modules`."""
    if backend != "torch":
        raise ValueError(f"(InvalidArgument) enable_compat: the backend must be 'torch', got {backend!r}")
    _importer.scope |= _set_of(scope)
    extend_torch_proxy_blocked_modules(blocked_modules)
    _importer.serve(scope is None or _importer.is_serving)


def disable_compat() -> None:
    """Undo `enable_compat`."""
    _importer.scope = set()
    _importer.serve(False)


def extend_torch_proxy_blocked_modules(modules: Names) -> None:
    _importer.blocked |= _set_of(modules)


@contextlib.contextmanager
def use_compat_guard(*, enable: bool = True, scope: Names = None, silent: bool = False) -> Iterator[None]:
    """`enable_compat` or `disable_compat`, inside a `with` block or a decorated function."""
    before, _importer.scope = _importer.scope, _set_of(scope) if enable else set()
    try:
        with _importer.serving(enable and scope is None):
            yield
    finally:
        _importer.scope = before
