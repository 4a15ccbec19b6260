"""The stand-in offers nothing that the real libraries lack. This needs CuPy, but no GPU."""

import importlib
import importlib.util
import inspect
import re
from pathlib import Path

import pytest

from simulated_gpu import MODULES, arrays

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs the extra `cuda`")


@pytest.fixture(scope="module")
def gpu():
    """The real modules stay in place."""


def parameters(function):
    """Their names, from the signature or from the one that Cython writes into a docstring."""
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        if not (match := re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")):
            return None
        names = [re.split(r"[=:]", part)[0].split()[-1] for part in match[1].split(", ") if part]
    return [name for name in names if name not in ("self", "*")]


@pytest.mark.parametrize("path", MODULES)
def test_names_and_signatures(path):
    module, functions = importlib.import_module(path), arrays.LIBRARIES.get(path, (None, {}))[1]
    for name, ours in MODULES[path].items():
        theirs = getattr(module, name)
        if name in functions and functions[name] is None:
            assert type(theirs).__name__ == "ufunc", name
        elif name in functions:
            assert parameters(ours) == parameters(theirs), name
        elif inspect.isfunction(ours) and name != "errstate":
            assert parameters(theirs) in (None, parameters(ours)), name
        elif inspect.isclass(ours) and name != "PinnedMemoryPointer":
            for method in filter(used_names().__contains__, vars(ours)):
                if inspect.isfunction(own := vars(ours)[method]) and method != "__init__":
                    assert parameters(getattr(theirs, method)) in (None, parameters(own)), f"{name}.{method}"
                else:
                    assert hasattr(theirs, method), f"{name}.{method}"


def used_names():
    root = Path(__file__).parents[2] / "src/yuloh"
    files = [*root.glob("engine/cuda/*.py"), *root.glob("device/*.py"), root / "distributed/_nccl.py"]
    return {name for file in files for name in re.findall(r"\.([a-z]\w*|__\w+)", file.read_text())}
