"""Saving layers and functions as model files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor
from yuloh.distributed.parallel import DataParallel
from yuloh.export import Exported, export, split_format
from yuloh.formats.files import all_or_none
from yuloh.jit.capture import capture
from yuloh.jit.nesting import filled, outline
from yuloh.jit.static_function import StaticFunction
from yuloh.nn import Dropout, Layer
from yuloh.program.ir import Program
from yuloh.program.variable import Example, Variable
from yuloh.static.input_spec import InputSpec

# These tune Paddle's own pruning and file layout, and change nothing about what a saved model computes.
_MOOT = ("combine_params", "clip_extra", "skip_prune_program")


@contextlib.contextmanager
def _evaluating(subject: Any) -> Iterator[None]:
    owner = (
        subject
        if isinstance(subject, Layer)
        else getattr(subject, "class_instance", getattr(subject, "__self__", None))
    )
    modes = {layer: layer.training for layer in owner.sublayers(include_self=True)} if isinstance(owner, Layer) else {}
    try:
        if isinstance(owner, Layer):
            owner.eval()
        for layer in modes:  # recorded, so that it is there for fine-tuning; the file has it switched off
            layer.training |= type(layer) is Dropout
        with using_mode(recorder=None, grad=True):
            yield
    finally:
        for layer, training in modes.items():
            layer.training = training


def _captured(function: Any, input_spec: Sequence[Any] | None) -> tuple[Program, list[Variable], list[Variable]]:
    """The program, its inputs as they are to be declared, and its outputs."""
    inner = function.forward if isinstance(function, Layer) else function
    declared = (input_spec, getattr(inner, "_input_spec", None), getattr(function, "_input_spec", None))
    if (input_spec := next((spec for spec in declared if spec is not None), None)) is None:
        if not isinstance(inner, StaticFunction):
            raise ValueError("(InvalidArgument) there is no input_spec, here or in to_static, to describe the inputs")
        # The latest call's program may rely on that call's sizes.
        concrete = inner.concrete_program
        inputs, outputs = concrete.signature_in_files()
        fixed = [Variable(x.block, x.name, x._dtype, [Example(x.examples[0].shape)] * 2) for x in inputs]
        return concrete.main_program, fixed, outputs
    if not isinstance(input_spec, list | tuple):
        raise TypeError(f"input_spec must be a list or a tuple, got {type(input_spec).__name__}")
    leaves: list[Any] = []
    nesting = outline(input_spec, leaves)
    specs = (InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
    concrete = capture(function, filled(nesting, specs))
    return concrete.main_program, *concrete.signature_in_files()


def _chosen(outputs: list[Variable], wanted: Any) -> Variable:
    """An output by position, or the only one that an earlier result could have come from."""
    if isinstance(wanted, int) and -len(outputs) <= wanted < len(outputs):
        return outputs[wanted]
    if len(found := [var for var in outputs if isinstance(wanted, Tensor) and var.admits(wanted)]) != 1:
        raise ValueError(
            f"(InvalidArgument) output_spec must name one of the {len(outputs)} outputs; give its position"
        )
    return found[0]


def exported(
    function: Any,
    input_spec: Sequence[Any] | None,
    format: str,
    output_spec: Sequence[Any] | None = None,
    input_names_after_prune: Sequence[str] | None = None,
    **options: Any,
) -> Exported:
    """A layer or a function as it computes in evaluation mode."""
    if not callable(function):
        raise TypeError(f"only a Layer or a function can be saved as a model, got {type(function).__name__}")
    with _evaluating(function):
        program, inputs, outputs = _captured(function, input_spec)
    outputs = outputs if output_spec is None else [_chosen(outputs, item) for item in output_spec]
    if input_names_after_prune is not None:
        names = [var.name for var in inputs]
        if unknown := [name for name in input_names_after_prune if name not in names]:
            raise ValueError(f"(InvalidArgument) input_names_after_prune has {unknown}, but the inputs are {names}")
        inputs = [var for var in inputs if var.name in input_names_after_prune]
    return export(program, inputs, outputs, format, **options)


def save(layer: Any, path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None, **configs: Any) -> None:
    """Write a layer or a function to `path` + ".json" and `path` + ".pdiparams", or to a path that ends in ".pdmodel".

    A layer's other `to_static` methods go to `path` + "." + their names. `output_spec` keeps only some outputs,
    `input_names_after_prune` only some inputs, and `skip_forward` only those other methods.
    """
    prefix, format = split_format(path)
    pruning = {key: configs.pop(key, None) for key in ("output_spec", "input_names_after_prune")}
    layer = layer._layers if isinstance(layer, DataParallel) else layer
    with_hook, skip_forward = configs.pop("with_hook", True), configs.pop("skip_forward", False)
    if unknown := [
        key for key, item in configs.items() if key not in _MOOT and (key, item) != ("separate_parameters", False)
    ]:
        raise ValueError(f"(InvalidArgument) jit.save does not support the settings {unknown}")
    files = {}
    if not skip_forward:
        subject = layer.forward if isinstance(layer, Layer) and not with_hook else layer
        files[prefix] = exported(subject, input_spec, format, **pruning)
    for name in dir(type(layer)) if isinstance(layer, Layer) else ():
        if name != "forward" and isinstance(getattr(type(layer), name), StaticFunction):
            files[f"{prefix}.{name}"] = exported(getattr(layer, name), None, format)
    with all_or_none():  # the methods share weights
        for name, file in files.items():
            file.save(name)
