"""Computing ahead of time what is the same in every run."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.core.names import unique_name
from yuloh.core.operator import OPERATORS
from yuloh.core.tensor import wrap
from yuloh.program.definitions import Formula
from yuloh.program.ir import OpDesc, Role
from yuloh.program.passes.dataflow import Dataflow, Version, is_pure
from yuloh.program.passes.graph import Graph
from yuloh.program.passes.patterns import Match, Op, Pattern, register_patterns, rerecorded
from yuloh.program.passes.registry import Pass, register_pass
from yuloh.program.recorder import Literal
from yuloh.program.state import held
from yuloh.program.tracing import Tracer, evaluated
from yuloh.program.variable import Kind, Variable
from yuloh.program.vocabulary.normalization import uses_running_statistics

_SMALL = 4096  # elements; a larger result is folded only if it is no larger than what it is computed from


def _frozen_weights(graph: Graph) -> dict[str, Any]:
    """The tensors of the stored variables that the program never changes. Empty without a scope, or in training."""
    if (key := (_frozen_weights, graph.scope)) not in graph.program.compiled:
        ops, found = [op for block in graph.program.blocks for op in block.ops], {}
        if graph.scope is not None and all(op.role is Role.Forward for op in ops):
            changed = {
                name
                for op in ops
                for slot in op.outputs
                for name in op.outputs[slot]
                if not (op.type == "batch_norm" and slot != "Y" and uses_running_statistics(op.attrs))
            }
            for name, var in graph.program.global_block().vars.items():
                tensor = held(var, graph.scope) if var.is_stored else None
                if tensor is not None and name not in changed and not var.is_data and var.kind is Kind.DENSE_TENSOR:
                    found[name] = tensor
        graph.program.compiled[key] = found
    return graph.program.compiled[key]


def _stored(graph: Graph, stem: str, array: np.ndarray) -> Variable:
    """A new persistable variable. Others may use the one that it derives from, so that is never overwritten."""
    assert graph.scope is not None
    block = graph.program.global_block()
    while graph.scope.find_var(name := unique_name(f"{stem}.folded")) or block.has_var(name):
        pass
    graph.scope.var(name).get_tensor().set(array)
    return block.create_var(name, array.shape, array.dtype, persistable=True, stop_gradient=True)


def _results(op: OpDesc, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """The operator's results for these inputs, unless they are random, too large, or an error for a run to raise."""
    tracer = Tracer(lambda name: E.constant(inputs[name]), {name: wrap(inputs[name]) for name in op.references})
    try:
        values = tracer.step(op)
        limit = max(_SMALL, sum(array.size for array in inputs.values()))
        if tracer.lives or any(value.size > limit for value in values):
            return None
        return {name: np.asarray(evaluated(value)) for name, value in tracer.written.items()}
    except USER_ERRORS:
        return None


def _constants(flow: Dataflow, weights: dict[str, Any]) -> dict[Version, np.ndarray]:
    known: dict[Version, np.ndarray] = {}
    for op in flow.block.ops:
        read, variables = flow.read[op], list(map(flow.block._var_recursive, op.output_arg_names))
        if not is_pure(op) or not all(version in known or name in weights for name, version in read.items()):
            continue
        wants_gradient = not weights and op.role is Role.Forward and any(var._tracked for var in variables)
        if wants_gradient or any(
            var.is_stored or var.lod_level or var.kind is not Kind.DENSE_TENSOR for var in variables
        ):
            continue
        inputs = {name: known[version] if version in known else weights[name].numpy() for name, version in read.items()}
        known |= {flow.written[op][name]: array for name, array in (_results(op, inputs) or {}).items()}
    return known


@register_pass
def constant_folding_pass(graph: Graph, settings: Pass) -> None:
    """Replace the operators whose inputs are all constant by their results.

    Given a scope, and a program without gradients, the parameters that it never writes count as constants too.
    """
    weights = _frozen_weights(graph)
    for block in graph.blocks:
        flow = graph.dataflow(block)
        known = _constants(flow, weights)
        folded = {version.writer for version in known}
        ops = []
        for op in block.ops:
            results = [version for version in flow.written[op].values() if version in known]
            wanted = [
                version
                for version in results
                if flow.is_observed(version) or not version.readers or not folded.issuperset(version.readers)
            ]
            if op not in folded or (wanted and not op.reads):
                ops.append(op)
                continue
            for version in wanted:
                attrs = {"values": Literal(known[version])}
                ops.append(
                    OpDesc(block, "constant", Formula(OPERATORS["constant"]), {}, {"Out": [version.name]}, attrs)
                )
                ops[-1].role, ops[-1].origin, block._var_recursive(version.name).op = op.role, op.origin, ops[-1]
        block.ops[:] = ops


def _is_per_channel(add: OpDesc, bias: Variable, image: Variable, channel_axis: int) -> bool:
    if add.attrs.get("alpha", 1) != 1 or bias.ndim > image.ndim:
        return False
    start = image.ndim - bias.ndim if (axis := add.attrs.get("axis", -1)) < 0 or bias.ndim == image.ndim else axis
    spread = [(axis, size) for axis, size in enumerate(bias.sizes, start) if size != 1]
    return spread == [(channel_axis, image.sizes[channel_axis])]


def _fold_batch_norm(match: Match) -> dict[str, Variable] | None:
    convolution, add, norm = match.ops
    assert convolution and norm
    weights, image = _frozen_weights(match.graph), match["convolved"]
    given = {label: match[label].name for label in _WEIGHTS if match[label] is not None}
    channels_last = {
        str(op.attrs.get(key)).endswith("C") for op, key in [(convolution, "data_format"), (norm, "data_layout")]
    }
    if len(channels_last) > 1 or not uses_running_statistics(norm.attrs) or not weights.keys() >= set(given.values()):
        return None
    axis = image.ndim - 1 if True in channels_last else 1
    if add and not _is_per_channel(add, match["added"], image, axis):
        return None
    arrays = {label: weights[name].numpy().astype(np.float64) for label, name in given.items()}
    vectors = {label: array.ravel() for label, array in arrays.items() if label != "filter"}
    factor = vectors.get("scale", 1) / np.sqrt(vectors["variance"] + norm.attrs.get("epsilon", 1e-5))
    shift = (vectors.get("bias", 0) + vectors.get("added", 0) - vectors["mean"]) * factor + vectors.get("offset", 0)
    filter = (arrays["filter"].T * factor).T.astype(match["filter"]._spec.dtype)
    convolved = rerecorded(convolution, Filter=_stored(match.graph, given["filter"], filter), Bias=None)
    shift = shift.reshape(-1, *[1] * (image.ndim - 1 - axis)).astype(image._spec.dtype)
    return {"out": convolved + _stored(match.graph, given["mean"], shift)}


_WEIGHTS = ("filter", "bias", "added", "mean", "variance", "scale", "offset")
_CONVOLUTION_AND_NORM = [
    Op(
        "conv1d conv2d conv3d depthwise_conv2d",
        {"Input": "x", "Filter": "filter", "Bias": "bias?"},
        {"Output": "convolved"},
    ),
    Op("elementwise_add", {"X": "convolved", "Y": "added"}, {"Out": "biased"}, optional=True),
    Op(
        "batch_norm",
        {"X": "biased", "Mean": "mean", "Variance": "variance", "Scale": "scale?", "Bias": "offset?"},
        {"Y": "out"},
        idle=["MeanOut", "VarianceOut"],
    ),
]
register_patterns(
    "conv_bn_fuse_pass",
    [Pattern(_CONVOLUTION_AND_NORM, _fold_batch_norm)],
    "Fold a batch norm that uses its running statistics into new weights for the convolution before it. Needs a scope.",
)
