"""Loading a model of either generation into a Program. A file is untrusted: it can only name tensor operators."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from yuloh.core.errors import USER_ERRORS
from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor, wrap
from yuloh.core.views import lay_out
from yuloh.formats import pdiparams, pir
from yuloh.formats.reading.assembly import Model
from yuloh.program.variable import Variable

__all__ = ["Model", "load_model", "model_files"]

Source: TypeAlias = str | os.PathLike[str] | bytes  # a path, or the contents of a file

# A protobuf may also start with a newline and a brace, but no quotation mark follows those.
_JSON = re.compile(rb'\{|(\xef\xbb\xbf)?\s*\{\s*"')


def model_files(prefix: str | os.PathLike[str]) -> tuple[str, str]:
    """The program and the parameter file of a saved model. If both generations are there, the newer file counts."""
    prefix = os.fspath(prefix)
    if not (found := [path for path in (f"{prefix}.json", f"{prefix}.pdmodel") if os.path.isfile(path)]):
        raise ValueError(f"(NotFound) there is no model file {prefix}.json or {prefix}.pdmodel")
    return max(found, key=os.path.getmtime), f"{prefix}.pdiparams"


def _label(source: Source, what: str) -> str:
    return f"the {what} in memory" if isinstance(source, bytes) else os.fspath(source)


@contextlib.contextmanager
def _reading(source: Source, what: str) -> Iterator[BinaryIO]:
    """A stream, and errors that name the file."""
    label = _label(source, what)
    if not isinstance(source, bytes) and not os.path.isfile(source):
        raise ValueError(f"(NotFound) cannot load {label}: there is no such {what} file")
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
            yield stream
    except USER_ERRORS as error:
        kind = NotImplementedError if isinstance(error, NotImplementedError) else ValueError
        category = "InvalidArgument" if kind is ValueError else "Unimplemented"
        raise kind(f"({category}) cannot load {label}: {error}") from error


def _program(data: bytes, origin: str) -> Model:
    if _JSON.match(data):
        from yuloh.formats.reading.single_assignment import assemble

        return assemble(pir.parse(data), origin)
    from yuloh.formats import pdmodel  # protobuf is slow to import
    from yuloh.formats.reading.legacy import assemble as assemble_legacy

    return assemble_legacy(pdmodel.parse(data), origin)


def _fits(tensor: Tensor, var: Variable) -> bool:
    sizes = zip(var.sizes, tensor._spec.shape)
    return (var.dtype, var.ndim) == (tensor.dtype, tensor.ndim) and all(size in (-1, held) for size, held in sizes)


def load_model(program: Source, parameters: Source | None = None) -> Model:
    """A `.pdmodel` or `.json` program, told apart by content, with the tensors of its `.pdiparams` file.

    Without `parameters` only the program is read. A program that stores no tensor needs no such file, and nor
    does a path that ends in `.onnx`.
    """
    if not isinstance(program, bytes) and os.fspath(program).endswith(".onnx"):
        from yuloh.formats.reading import onnx

        with _reading(program, "program") as stream:
            return onnx.assemble(stream.read(), os.fspath(program))
    with _reading(program, "program") as stream, using_mode(recorder=None, grad=True, casting=None):
        model = _program(stream.read(), _label(program, "program"))
    stored = {name: var for name, var in model.program.global_block().vars.items() if var.persistable}
    if parameters is None or not stored:
        return model
    with _reading(parameters, "parameter") as stream:
        arrays = pdiparams.read(stream, stored)
        for name, var in stored.items():
            tensor = model.parameters[name] = wrap(arrays.pop(name))
            if not _fits(tensor, var):
                raise ValueError(
                    f"it holds {tensor._spec.type} for {name}, which {_label(program, 'program')} declares as "
                    f"{var._spec.type}. Do the two files belong together?"
                )
            if var.layout is not None:
                lay_out(tensor, var.layout)
    return model
