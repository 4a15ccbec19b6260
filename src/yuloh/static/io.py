"""Saving the inference part of a program as a model, and loading a model as a program."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from yuloh import export
from yuloh.formats import pdiparams
from yuloh.formats.files import replacing
from yuloh.formats.reading import Model, load_model, model_files
from yuloh.lists import as_list
from yuloh.program.defaults import default_main_program
from yuloh.program.ir import Program
from yuloh.program.pruning import for_inference, pruned
from yuloh.program.scope import global_scope
from yuloh.program.state import hold, persistables, restore
from yuloh.program.variable import Variable
from yuloh.static.checkpoint import (  # noqa: F401 - Paddle keeps them here too
    is_persistable,
    load,
    load_program_state,
    load_vars,
    save,
    save_vars,
    set_program_state,
)

__all__ = [
    "save_inference_model", "load_inference_model", "normalize_program", "serialize_program", "serialize_persistables",
    "deserialize_program", "deserialize_persistables", "save_to_file", "load_from_file",
]  # fmt: skip

Variables: TypeAlias = Variable | Sequence[Variable]
PathLike: TypeAlias = str | os.PathLike[str]


def _variables(variables: Variables, what: str) -> list[Variable]:
    if variables is None or not all(isinstance(item, Variable) for item in as_list(variables)):
        raise ValueError(f"(InvalidArgument) {what} must be a Variable or a list of them")
    return as_list(variables)


def _exported(
    feed_vars: Variables,
    fetch_vars: Variables,
    format: str = ".json",
    program: Any = None,
    legacy_format: bool = False,
    clip_extra: bool = True,
    skip_prune_program: bool = False,
) -> export.Exported:
    feeds, fetches = _variables(feed_vars, "feed_vars"), _variables(fetch_vars, "fetch_vars")
    if program is None:
        program = fetches[0].block.program if fetches else default_main_program()
    return export.export(getattr(program, "_program", program), feeds, fetches, ".pdmodel" if legacy_format else format)


def save_inference_model(
    path_prefix: PathLike, feed_vars: Variables, fetch_vars: Variables, executor: Any, **kwargs: Any
) -> None:
    """Write what computes `fetch_vars` from `feed_vars` to `path_prefix` + ".json", and + ".pdiparams".

    A prefix that ends in ".pdmodel", or `legacy_format=True`, selects Paddle 2's format. So do inputs whose sequence
    offsets the program reads, which no other format has.
    """
    nested = any(var.block.has_var(name) for var in _variables(feed_vars, "feed_vars") for name in var.offsets)
    prefix, format = export.split_format(path_prefix, ".pdmodel" if nested else ".json")
    _exported(feed_vars, fetch_vars, format, **kwargs).save(prefix)


def _with_parameters(model: Model) -> list[Any]:
    block = model.program.global_block()
    for name, tensor in model.parameters.items():
        hold(block.var(name), tensor, global_scope())
    return [model.program, model.feeds, list(map(block.var, model.fetches))]


def load_inference_model(
    path_prefix: PathLike | None, executor: Any, *, model_filename: Any = None, params_filename: Any = None
) -> list[Any]:
    """The program of a model of either generation, the names to feed and the variables to fetch.

    Its parameters go into the global scope. Without a prefix, the two file names are the contents of the files.
    """
    if path_prefix is None:
        if not isinstance(model_filename, bytes):
            raise ValueError("(InvalidArgument) without a path_prefix, model_filename must be the bytes of a program")
        return _with_parameters(load_model(model_filename, params_filename or b""))
    if model_filename is None:
        prefix, format = export.split_format(path_prefix, "")
        return _with_parameters(
            load_model(*((prefix + format, f"{prefix}.pdiparams") if format else model_files(prefix)))
        )
    program, parameters = (
        os.path.join(path_prefix, name) for name in (model_filename, params_filename or model_filename)
    )
    if not os.path.isfile(program):
        program = model_files(program)[0]
    if params_filename is None or not os.path.isfile(parameters):
        parameters = f"{export.split_format(parameters)[0]}.pdiparams"
    return _with_parameters(load_model(program, parameters))


def normalize_program(program: Program, feed_vars: Variables, fetch_vars: Variables, **kwargs: Any) -> Program:
    """A copy with only what computes `fetch_vars` from `feed_vars`, in its inference form."""
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    feeds, fetches = _variables(feed_vars, "feed_vars"), _variables(fetch_vars, "fetch_vars")
    whole = for_inference(program)
    return whole if kwargs.get("skip_prune_program") else pruned(whole, fetches, [var.name for var in feeds])


def serialize_program(feed_vars: Variables, fetch_vars: Variables, **kwargs: Any) -> bytes:
    """The contents of the program file that `save_inference_model` would write."""
    return _exported(feed_vars, fetch_vars, **kwargs).program


def serialize_whole(program: Program, as_json: bool) -> bytes:
    """A model file that takes all of a program's data, and gives by their names the results that nothing reads."""
    block = program.global_block()
    writes_state = any(block.var(name).is_stored for op in block.ops for name in op.output_arg_names)
    if writes_state or list(map(repr, block.ops)) != list(map(repr, for_inference(program).global_block().ops)):
        raise NotImplementedError(
            "(Unimplemented) save: a model file cannot hold a program that trains or initializes; "
            "save clone(for_test=True), and the state with paddle.static.save"
        )
    read = {name for op in block.ops for name in op.reads}
    names = [name for op in block.ops if read.isdisjoint(op.output_arg_names) for name in op.output_arg_names[:1]]
    feeds = [var for var in block.vars.values() if var.is_data]
    return export.export(
        program, feeds, list(map(block.var, names)), ".json" if as_json else ".pdmodel", names=names
    ).program


def serialize_persistables(feed_vars: Variables, fetch_vars: Variables, executor: Any, **kwargs: Any) -> bytes:
    """The contents of the parameter file that `save_inference_model` would write."""
    return _exported(feed_vars, fetch_vars, **kwargs).parameters


def _checked_bytes(data: Any) -> bytes:
    if not isinstance(data, bytes):
        raise ValueError(f"(InvalidArgument) expected bytes, got {type(data).__name__}")
    return data


def deserialize_program(data: bytes) -> Program:
    """The program in the bytes of a model file, without the values of its parameters."""
    return load_model(_checked_bytes(data)).program


def deserialize_persistables(program: Program, data: bytes, executor: Any) -> None:
    """Give the stored variables of a program their values, in the global scope."""
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    variables = persistables(program)
    restore(variables, pdiparams.read(io.BytesIO(_checked_bytes(data)), [var.name for var in variables]))


def save_to_file(path: PathLike, content: bytes) -> None:
    """Write bytes to a file, which is replaced only once they are all written."""
    with replacing(path) as stream:
        stream.write(_checked_bytes(content))


def load_from_file(path: PathLike) -> bytes:
    """The bytes of a file."""
    return Path(path).read_bytes()
