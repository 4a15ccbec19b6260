"""A saved model as a layer, which can be trained further."""

from __future__ import annotations

import dataclasses
import functools
import glob
import os
from collections.abc import Mapping, Sequence
from typing import Any

from yuloh.core.conversion import as_tensor
from yuloh.core.mode import current_mode
from yuloh.core.parameter import Parameter, Trainable
from yuloh.core.tensor import Tensor
from yuloh.formats.reading import Model, load_model, model_files
from yuloh.nn import Layer
from yuloh.program.execution import Frame, compiled
from yuloh.program.ir import Block, Program, Reference, mapped
from yuloh.program.variable import Variable
from yuloh.static.input_spec import InputSpec


def _in_training(program: Program) -> Program:
    twin = program.copy()
    for op in (op for block in twin.blocks for op in block.ops if "is_test" in op.attrs):
        op.attrs["is_test"] = False
    return twin


def _inline(source: Block, recorder: Any, names: dict[str, str]) -> None:
    """Append a block's operators to the program that is being recorded. `names` maps the variables of the two."""
    program = recorder.program
    for name, var in source.vars.items():
        if name not in names:
            new = recorder.temporary("loaded", var._dtype, var.examples)
            new.kind, new.is_faithful, new._tracked, names[name] = var.kind, False, var._tracked, new.name

    def nested(block: Block) -> Block:
        with program.in_new_block() as new:
            _inline(block, recorder, names)
        return new

    for op in source.ops:
        inputs, outputs = (
            {slot: [names.get(n, n) for n in old] for slot, old in side.items()} for side in (op.inputs, op.outputs)
        )
        attrs = {
            key: mapped(mapped(item, Block, nested), Reference, lambda old: Reference(names[old.name]))
            for key, item in op.attrs.items()
        }
        added = recorder.new_op(op.type, op.definition, inputs, outputs, attrs)
        if source.program.num_blocks == 1:  # the sizes of this call are known better than the file knows them
            op.definition.infer(added)  # before it counts as a write, so that constants keep their values
        recorder.append(added)
        for var in map(added.block._var_recursive, added.output_arg_names):
            if var.is_stored:
                recorder.overwritten(var, False)


class TranslatedLayer(Layer):
    """What `load` gives. It starts in evaluation mode, and has a method for each function that was saved."""

    def __init__(self, programs: Mapping[str, Model], persistable_vars: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._models = {method: dataclasses.replace(model, parameters={}) for method, model in programs.items()}
        self._training_programs = {method: _in_training(model.program) for method, model in programs.items()}
        self._keys: dict[str, str] = {}  # the attribute that holds each stored tensor
        stored = {var.name: var for model in programs.values() for var in model.program.list_vars() if var.persistable}
        for name in sorted(stored):
            self._adopt(stored[name], persistable_vars[name])
        for method in programs.keys() - {"forward"}:
            setattr(self, method, functools.partial(self._run, method))
        self.eval()

    def _adopt(self, var: Variable, tensor: Tensor) -> None:
        is_parameter = isinstance(var, Trainable)
        key = self._keys[var.name] = (
            f"param_{len(self._parameters)}" if is_parameter else f"buffer_{len(self._buffers)}"
        )
        if is_parameter:
            self.add_parameter(key, Parameter(tensor, not var.stop_gradient, var.name))
        else:
            tensor.name = var.name
            self.register_buffer(key, tensor)

    def _model(self, method: str) -> Model:
        if method not in self._models:
            raise ValueError(f"(NotFound) the model has no method {method!r}, only {list(self._models)}")
        return self._models[method]

    def program(self, method_name: str = "forward") -> Program:
        return self._model(method_name).program

    @property
    def _input_spec(self) -> list[InputSpec]:
        block = self.program().global_block()
        return [InputSpec(var.sizes, var.dtype, var.name) for var in map(block.var, self._model("forward").feeds)]

    def _inputs(self, model: Model, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Tensor]:
        given = dict(zip(model.feeds, args)) | dict(kwargs)
        if len(args) + len(kwargs) != len(model.feeds) or given.keys() != set(model.feeds):
            raise TypeError(f"the model takes the inputs {model.feeds}, got {len(args)} and {list(kwargs)}")
        tensors = {name: as_tensor(item) for name, item in given.items()}
        for name, tensor in tensors.items():
            wanted, found = model.program.global_block().var(name)._spec.type, tensor._spec.type
            fits = all(-1 in sizes or sizes[0] == sizes[1] for sizes in zip(wanted.shape, found.shape))
            if not fits or (wanted.dtype, len(wanted.shape)) != (found.dtype, len(found.shape)):
                raise ValueError(f"(InvalidArgument) the model's input {name} is {wanted}, got {found}")
        return tensors

    def _run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        model = self._model(method)
        block = (self._training_programs[method] if self.training else model.program).global_block()
        values = self._inputs(model, args, kwargs)
        values |= {name: getattr(self, key) for name, key in self._keys.items() if name in block.vars}
        if (recorder := current_mode().recorder) is None:
            compiled(block, model.fetches).run(Frame(values))
            results = [values[name] for name in model.fetches]
        else:
            names = {name: recorder.variable(tensor).name for name, tensor in values.items()}  # type: ignore[attr-defined]
            _inline(block, recorder, names)
            results = [recorder.program.current_block().var(names[name]) for name in model.fetches]  # type: ignore[attr-defined]
        return results[0] if len(results) == 1 else results

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run("forward", *args, **kwargs)


def _is_program(path: str) -> bool:
    """Other JSON files, such as settings, may lie beside a model."""
    with open(path, "rb") as stream:
        return path.endswith(".pdmodel") or b'"base_code"' in stream.read(64)


def _methods(prefix: str) -> dict[str, tuple[str, str]]:
    """The files of each method of a saved layer."""
    paths = [path for suffix in (".json", ".pdmodel") for path in glob.glob(f"{glob.escape(prefix)}.*{suffix}")]
    names = sorted(os.path.splitext(path)[0][len(prefix) + 1 :] for path in paths if _is_program(path))
    others = {
        name: model_files(f"{prefix}.{name}")
        for name in names
        if name.isidentifier() and not hasattr(TranslatedLayer, name)
    }
    has_forward = any(os.path.isfile(prefix + suffix) for suffix in (".json", ".pdmodel"))
    return ({"forward": model_files(prefix)} if has_forward or not others else {}) | others


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """Read a model of either generation: by the prefix of its files, or by the path of its program.

    Given a folder, `model_filename` and `params_filename` name the files in it.
    """
    path = os.fspath(path)
    program, parameters = configs.pop("model_filename", None), configs.pop("params_filename", None)
    if configs:
        raise ValueError(f"(InvalidArgument) jit.load does not support the settings {list(configs)}")
    if program is not None:
        parameters = parameters or f"{os.path.splitext(program)[0]}.pdiparams"
        files = {"forward": (os.path.join(path, program), os.path.join(path, parameters))}
    elif path.endswith((".json", ".pdmodel")):
        files = {"forward": (path, f"{os.path.splitext(path)[0]}.pdiparams")}
    else:
        files = _methods(path)
    models = {method: load_model(*pair) for method, pair in files.items()}
    return TranslatedLayer(models, {name: x for model in models.values() for name, x in model.parameters.items()})
