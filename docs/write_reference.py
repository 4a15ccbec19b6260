"""Write the API reference from the signatures and docstrings: `python docs/write_reference.py FOLDER`."""

import importlib
import inspect
import re
import sys
from pathlib import Path

import paddle

# Each page, and the namespaces on it. A function or class is described once, where it first appears.
PAGES = {
    "paddle": [""],
    "tensor": ["Tensor"],
    "functional": ["nn.functional", "nn.attention"],
    "nn": ["nn", "nn.initializer", "nn.init", "nn.utils"],
    "optimizer": ["optimizer", "optimizer.lr", "regularizer", "amp", "amp.debugging"],
    "training": ["autograd", "io", "metric", "callbacks", "profiler"],
    "math": ["linalg", "fft", "signal", "special"],
    "distribution": ["distribution"],
    "sparse": ["sparse", "sparse.nn", "sparse.nn.functional", "geometric"],
    "vision": ["vision.datasets", "vision.transforms", "vision.models", "vision.ops", "vision"],
    "text": ["text"],
    "static": ["jit", "static", "static.nn", "static.amp", "decomposition"],
    "deployment": ["inference", "onnx", "quantization", "quantization.observers", "quantization.quanters", "nn.quant"],
    "distributed": ["distributed", "distributed.fleet", "distributed.fleet.meta_parallel", "distributed.fleet.utils"],
    "incubate": [
        *["incubate", "incubate.nn", "incubate.nn.functional", "incubate.autograd", "incubate.asp"],
        *["incubate.optimizer", "incubate.optimizer.functional"],
    ],
    "compat": ["compat", "compat.nn", "compat.nn.functional"],
    "utils": ["device", "device.cuda", "hub", "utils", "utils.unique_name", "utils.download", "version"],
}
NOTE = "`make reference` writes these pages from the source."


def is_ours(item):
    return callable(item) and (getattr(item, "__module__", None) or "").startswith("yuloh")


def members(space):
    """The public functions and classes of a namespace. Of a class, also the properties."""
    owner = paddle.Tensor if space == "Tensor" else importlib.import_module(f"paddle.{space}".rstrip("."))
    names = set(getattr(owner, "__all__", None) or dir(owner))
    found = {name: getattr(owner, name) for name in sorted(names, key=lambda name: (name.lower(), name))}
    return {
        name: item
        for name, item in found.items()
        if not name.startswith("_") and (is_ours(item) or isinstance(item, property))
    }


def methods(kind):
    """Those that a class has from itself or from its private bases, and that have something to say."""
    own = [kind, *(base for base in kind.__mro__[1:] if base.__name__ in ("Members", "OptimizerState"))]
    found = {name: item for base in reversed(own) for name, item in vars(base).items() if not name.startswith("_")}
    found = {name: getattr(kind, name) for name in sorted(found)}
    return {name: item for name, item in found.items() if inspect.isroutine(item) and item.__doc__}


def shown(default):
    if inspect.isclass(default) or inspect.isfunction(default):
        return default.__name__
    return re.sub(r"^<([\w.]+).*>$", r"\1", repr(default))  # an address would differ from run to run


def call(name, item, is_method):
    """The signature, without its annotations."""
    if isinstance(item, property):
        return name
    try:
        parameters = list(inspect.signature(item).parameters.values())
    except ValueError:  # a class that is built as a built-in one is
        return name
    if is_method and parameters and not inspect.ismethod(item) and parameters[0].kind != parameters[0].VAR_POSITIONAL:
        parameters = parameters[1:]
    bare = [
        p.replace(annotation=p.empty, default=p.default if p.default is p.empty else Text(p.default))
        for p in parameters
    ]
    return f"{name}{inspect.Signature(bare)}"


class Text:
    def __init__(self, default):
        self.default = default

    def __repr__(self):
        return shown(self.default)


def description(item):
    return " ".join(inspect.cleandoc(item.__doc__ or "").split())


def entry(name, item, is_method, indent=""):
    return f"{indent}- `{call(name, item, is_method)}`  \n{indent}  {description(item)}".rstrip()


def section(space, described):
    """`described` has the full name under which each object has appeared so far, by its id."""
    prefix, lines, repeats = f"paddle.{space}".rstrip("."), [], {}
    found = members(space)
    for name, item in sorted(found.items(), key=lambda pair: pair[0] != getattr(pair[1], "__name__", pair[0])):
        described.setdefault(id(item), f"{prefix}.{name}")
    for name, item in found.items():
        home, _, first = described[id(item)].rpartition(".")
        if first != name:
            lines.append(f"- `{name}` is `{first if home == prefix else described[id(item)]}`.")
        elif home != prefix:
            repeats.setdefault(home, []).append(f"`{name}`")
        else:
            lines.append(entry(name, item, space == "Tensor"))
            if inspect.isclass(item) and item is not paddle.Tensor:
                lines += [entry(key, method, not is_static(item, key), "  ") for key, method in methods(item).items()]
    also = [f"\nAs in `{home}`: {', '.join(names)}." for home, names in repeats.items()]
    return "\n".join([f"## `{prefix}`\n", *lines, *also])


def is_static(kind, name):
    return isinstance(inspect.getattr_static(kind, name), staticmethod)


def write(folder):
    folder.mkdir(exist_ok=True)
    described = {}
    index = ["# API reference\n", f"{NOTE} `name=` never changes a result.\n", "| Page | Namespaces |", "|---|---|"]
    for page, spaces in PAGES.items():
        sections = [section(space, described) for space in spaces]
        text = "\n\n".join([f"# API reference: {page}", f"{NOTE} [Index](README.md)", *sections])
        (folder / f"{page}.md").write_text(text + "\n", encoding="utf-8")
        index.append(f"| [{page}]({page}.md) | {', '.join(f'`paddle.{space}'.rstrip('.') + '`' for space in spaces)} |")
    (folder / "README.md").write_text("\n".join(index) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
