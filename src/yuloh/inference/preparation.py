"""What a predictor does to its model before the first run."""

from __future__ import annotations

from yuloh.amp.policy import Policy
from yuloh.core.parameter import move
from yuloh.core.place import Place
from yuloh.engine import BFLOAT16, FLOAT16
from yuloh.formats.reading import Model
from yuloh.inference.config import PrecisionType
from yuloh.program.passes import apply_passes
from yuloh.program.scope import Scope
from yuloh.program.vocabulary.normalization import uses_running_statistics


def fold_batch_norms(model: Model) -> None:
    """The compiler would fold them too, but it must keep the filters from before."""
    if not any(op.type == "batch_norm" for op in model.program.global_block().ops):
        return
    scope = Scope()
    for name, tensor in model.parameters.items():
        scope.var(name).get_tensor().tensor = tensor
    model.program = apply_passes(model.program, ["conv_bn_fuse_pass"], model.fetches, scope)
    needed = {*model.fetches, *(name for block in model.program.blocks for op in block.ops for name in op.reads)}
    held = {name: scope.var(name).get_tensor().tensor for name in scope.local_var_names() if name in needed}
    model.parameters = {name: tensor for name, tensor in held.items() if tensor is not None}
    scope.erase(scope.local_var_names())
    model.program.compiled.clear()


def settle(model: Model, place: Place) -> None:
    """Let the compiler fold and place the parameters that no operator writes, and move the others."""
    ops = [op for block in model.program.blocks for op in block.ops]
    for op in ops:
        if "MeanOut" in op.outputs and uses_running_statistics(op.attrs):  # it only writes back what it read
            op.outputs |= {out: [] for out in ("MeanOut", "VarianceOut") if op.output(out) == op.input(out[:-3])}
    held = {*model.feeds, *(name for op in ops for name in op.output_arg_names)}
    if place.is_gpu_place():  # these are handed over as tensors
        held |= {*model.fetches, *(name for op in ops if op.definition.on_host for name in op.reads)}
    for var in model.program.list_vars():
        if var.name in model.parameters and var.name not in held:
            var.is_constant, model.parameters[var.name]._data.flags.writeable = True, False
    for name in held & model.parameters.keys():
        move(model.parameters[name], place.device)


def mix_precision(model: Model, precision: PrecisionType) -> None:
    """As under `auto_cast`. Branches and loops fix the types that they carry, so they cannot take part."""
    if len(model.program.blocks) > 1:
        raise NotImplementedError("(Unimplemented) a model with control flow cannot run in half precision")
    policy = Policy.of(FLOAT16 if precision is PrecisionType.Half else BFLOAT16, "O1", True, (), ())
    for op in model.program.global_block().ops:
        op.casting = policy
