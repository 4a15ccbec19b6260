"""Write the API reference from the signatures and docstrings: `python docs/write_reference.py FOLDER`."""

import functools
import importlib
import inspect
import re
import sys
from pathlib import Path

import paddle

# Each page, and the namespaces on it. A function or class is described once, where it first appears.
PAGES = {
    "paddle": [""],
    "functional": ["nn.functional", "nn.attention"],
    "nn": ["nn", "nn.initializer", "nn.init", "nn.utils"],
    "optimizer": ["optimizer", "optimizer.lr", "regularizer", "amp", "amp.debugging"],
    "training": ["autograd", "io", "metric", "callbacks", "profiler"],
    "math": ["linalg", "fft", "signal", "special"],
    "tensor": ["Tensor"],
    "distribution": ["distribution"],
    "sparse": ["sparse", "sparse.nn", "sparse.nn.functional", "geometric"],
    "vision": ["vision.datasets", "vision.transforms", "vision.models", "vision.ops", "vision"],
    "text": ["text"],
    "audio": ["audio", "audio.functional", "audio.features", "audio.datasets", "audio.backends"],
    "static": ["jit", "static", "static.nn", "static.amp", "decomposition"],
    "deployment": ["inference", "onnx", "quantization", "quantization.observers", "quantization.quanters", "nn.quant"],
    "distributed": ["distributed", "distributed.fleet", "distributed.fleet.meta_parallel", "distributed.fleet.utils"],
    "incubate": [
        *["incubate", "incubate.nn", "incubate.nn.functional", "incubate.autograd", "incubate.asp"],
        *["incubate.optimizer", "incubate.optimizer.functional"],
    ],
    "compat": ["compat", "compat.nn", "compat.nn.functional"],
    "utils": ["device", "device.cuda", "cuda", "hub", "utils", "utils.unique_name", "utils.download", "version"],
}
NOTE = "`make reference` writes these pages from the source."


class Shown:
    """A default value, written without any address, which would differ from run to run."""

    def __init__(self, value):
        self.text = getattr(value, "__name__", None) or re.sub(r"^<([\w.]+).*>$", r"\1", repr(value))

    def __repr__(self):
        return self.text


def full_name(space):
    return f"paddle.{space}".rstrip(".")


@functools.cache
def members(space):
    """The public functions, classes and properties of a namespace."""
    owner = paddle.Tensor if space == "Tensor" else importlib.import_module(full_name(space))
    names = {name for name in getattr(owner, "__all__", None) or dir(owner) if not name.startswith("_")}
    found = {name: getattr(owner, name) for name in sorted(names, key=lambda name: (name.lower(), name))}
    return {name: item for name, item in found.items() if isinstance(item, property) or is_ours(item)}


def is_ours(item):
    return callable(item) and (getattr(item, "__module__", None) or "").startswith("yuloh")


def methods(kind):
    """The documented methods of a class, without those that it inherits from one that is described elsewhere."""
    public = {id(item) for spaces in PAGES.values() for space in spaces for item in members(space).values()}
    inherited = {name for base in kind.__mro__[1:] if id(base) in public for name in dir(base)} - set(vars(kind))
    found = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_") and name not in inherited}
    return {name: item for name, item in found.items() if is_ours(item) and item.__doc__ and item.__name__ == name}


def call(name, item):
    """How it is called: the signature without annotations, and without `self`."""
    try:
        parameters = [p for p in inspect.signature(item).parameters.values() if p.name != "self"]
    except (TypeError, ValueError):  # a property, or a class that is built as a built-in one is
        return name
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else Shown(p.default)) for p in parameters
    ]
    return f"{name}{inspect.Signature(bare)}"


def description(item):
    return " ".join((item.__doc__ or "").split())


def entry(name, item, indent=""):
    return f"{indent}- `{call(name, item)}`: {description(item)}".removesuffix(": ")


def section(space, described):
    """`described` has, by its id, the full name under which each object first appeared."""
    prefix, found, lines, repeats = full_name(space), members(space), [], {}
    for name, item in sorted(found.items(), key=lambda pair: pair[0] != getattr(pair[1], "__name__", pair[0])):
        described.setdefault(id(item), f"{prefix}.{name}")
    for name, item in found.items():
        home, _, first = described[id(item)].rpartition(".")
        if first != name:
            lines.append(f"- `{name}` is `{first if home == prefix else described[id(item)]}`.")
        elif home != prefix:
            repeats.setdefault(home, []).append(f"`{name}`")
        else:
            lines.append(entry(name, item))
            if inspect.isclass(item) and item is not paddle.Tensor:
                lines += [entry(*method, "  ") for method in methods(item).items()]
    also = [f"\nAs in `{home}`: {', '.join(names)}." for home, names in repeats.items()]
    return "\n".join([f"## `{prefix}`\n", *lines, *also])


def write(folder):
    folder.mkdir(exist_ok=True)
    described, index = {}, ["# API reference\n", f"{NOTE}\n", "| Page | Namespaces |", "|---|---|"]
    for page, spaces in PAGES.items():
        parts = [f"# API reference: {page}", f"{NOTE} [Index](README.md)", *(section(s, described) for s in spaces)]
        (folder / f"{page}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        index.append(f"| [{page}]({page}.md) | {', '.join(f'`{full_name(space)}`' for space in spaces)} |")
    (folder / "README.md").write_text("\n".join(index) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
