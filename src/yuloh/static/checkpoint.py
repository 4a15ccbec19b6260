"""Saving and loading the state of a program: as .pdparams and .pdopt, or as binary records."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from yuloh.engine.device import on_host
from yuloh.formats import pdiparams
from yuloh.formats.files import all_or_none, replacing
from yuloh.framework import io
from yuloh.program.defaults import default_main_program
from yuloh.program.ir import Program, program_of
from yuloh.program.state import persistables, restore, value_of
from yuloh.program.variable import Kind, Variable

_SUFFIXES = {"param": ".pdparams", "opt": ".pdopt"}

Path = str | os.PathLike[str]


def save(program: Program, model_path: Path, protocol: int = 4, **configs: Any) -> None:
    """Write the values that a program has in the global scope. Neither file is replaced until both are complete."""
    if not os.path.basename(model_path):
        raise ValueError(f"(InvalidArgument) save: the path {model_path!r} has no file name")
    states = {
        suffix: {var.name: value_of(var).numpy() for var in persistables(program_of(program), mode)}
        for mode, suffix in _SUFFIXES.items()
    }
    with all_or_none():
        for suffix, state in states.items():
            io.save(state, os.fspath(model_path) + suffix, protocol, **configs)


def load_program_state(model_path: Path, var_list: Iterable[Variable] | None = None) -> dict[str, np.ndarray]:
    """What `save` wrote, as arrays by name: all of it, or the values of `var_list`."""
    prefix, suffix = os.path.splitext(path := os.fspath(model_path))
    prefix = prefix if suffix in (*_SUFFIXES.values(), ".pdmodel") else path
    state: dict[str, Any] = {}
    for file in (prefix + suffix for suffix in _SUFFIXES.values()):
        if file.endswith(".pdparams") or os.path.exists(file):
            if not isinstance(found := io.load(file, return_numpy=True), dict):
                raise ValueError(f"(InvalidArgument) {file!r} holds a {type(found).__name__}, not a program's state")
            state |= found
    if var_list is None:
        return state
    names = [var.name for var in var_list]
    if missing := [name for name in names if name not in state]:
        raise ValueError(f"(NotFound) {prefix!r} has no value for {', '.join(missing)}")
    return {name: state[name] for name in names}


def load(program: Program, model_path: Path, executor: Any = None, var_list: Iterable[Variable] | None = None) -> None:
    """Give the program's stored variables, or those of `var_list`, the values that `save` wrote.

    Nothing changes unless all are there and fit. The startup program need not have run.
    """
    variables = persistables(program_of(program)) if var_list is None else list(var_list)
    restore(variables, load_program_state(model_path, variables))


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Give the stored variables that `state_dict` names their values. Its other entries draw a warning."""
    program_of(program).set_state_dict(state_dict)


def is_persistable(var: Variable) -> bool:
    """Whether the variable has elements that outlive a run."""
    return var.persistable and var.kind is Kind.DENSE_TENSOR


Choice = Callable[[Variable], bool] | None


def _files(
    dirname: Path, program: Any, given: Iterable[Variable] | None, predicate: Choice, filename: str | None
) -> dict[str, list[Variable]]:
    stored = persistables(program_of(program or default_main_program()))
    variables = list(filter(predicate or (lambda var: True), stored) if given is None else given)
    if filename:
        return {os.path.join(dirname, filename): variables}
    if strays := [var.name for var in variables if os.path.isabs(var.name) or os.pardir in PurePath(var.name).parts]:
        raise ValueError(f"(InvalidArgument) a variable named {strays[0]!r} cannot have a file of its own")
    return {os.path.join(dirname, var.name): [var] for var in variables}


def save_vars(
    executor: Any,
    dirname: Path,
    main_program: Any = None,
    vars: Iterable[Variable] | None = None,
    predicate: Choice = None,
    filename: str | None = None,
) -> None:
    """Write `vars`, or else the stored variables that `predicate` picks, as binary records: a file each, or one."""
    files = _files(dirname, main_program, vars, predicate, filename)
    contents = {path: {var.name: on_host(value_of(var)._data) for var in some} for path, some in files.items()}
    for path, arrays in contents.items():
        with replacing(path) as stream:
            pdiparams.write(stream, arrays)


def load_vars(
    executor: Any,
    dirname: Path,
    main_program: Any = None,
    vars: Iterable[Variable] | None = None,
    predicate: Choice = None,
    filename: str | None = None,
) -> None:
    """Read what `save_vars` wrote. Nothing changes unless all is there and fits."""
    variables, arrays = [], dict[str, Any]()
    for path, some in _files(dirname, main_program, vars, predicate, filename).items():
        with open(path, "rb") as stream:
            arrays |= pdiparams.read(stream, [var.name for var in some])
        variables += some
    restore(variables, arrays)
