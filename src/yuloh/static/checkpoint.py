"""Saving and loading the state of a program: its parameters in .pdparams, and all else that it keeps in .pdopt."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from yuloh.formats.files import all_or_none
from yuloh.framework import io
from yuloh.program.ir import Program, program_of
from yuloh.program.state import persistables, restore, value_of
from yuloh.program.variable import Variable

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
