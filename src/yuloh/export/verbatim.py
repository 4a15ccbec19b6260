"""Operators that are no arithmetic, written as Paddle's own. The vocabulary says how each format spells them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.dtype import numpy_dtype
from yuloh.core.operator import OPERATORS
from yuloh.engine import Type, Value
from yuloh.export.neutral import neutral, neutrals, vector
from yuloh.export.operators import Call, writes
from yuloh.ops.detection.arguments import image_counts
from yuloh.ops.math.sorting import ranking
from yuloh.ops.spatial.geometry import sizes
from yuloh.program.definitions import DEFINITIONS
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.vocabulary.entry import Entry

ON_HOST = ("unique", "segment_pool")  # as loaded files have them
_UNKNOWN = E.DATA_DEPENDENT
_LONG = ("axes", "last_dim_size", "out_size")  # attributes of 64 bits
_WIDE_ENOUGH = (E.FLOAT32, E.FLOAT64, E.COMPLEX64, E.COMPLEX128)


class Verbatim(NamedTuple):
    """An operator in the terms of `append_op`. Its slots say how many of a node's inputs and results each takes."""

    type: str
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]
    attrs: dict[str, Any]

    @property
    def entry(self) -> Entry:
        return DEFINITIONS[self.type]  # type: ignore[return-value]


def shared_out(counts: Mapping[str, int], items: Iterable[Any]) -> Slots:
    remaining = iter(items)
    return {slot: list(itertools.islice(remaining, count)) for slot, count in counts.items()}


def itself(type: str, results: Sequence[Type | list[Type]], given: Mapping[str, Any]) -> list[Value]:
    """`given` has the inputs by slot, and the attributes. Outputs that nothing reads may be left out of `results`."""
    op = Verbatim(type, inputs := dict[str, int](), outputs := dict[str, int](), attrs := dict[str, Any]())
    inputs |= {slot.name: 1 for slot in (*op.entry.inputs, *op.entry.steering) if given.get(slot.name) is not None}
    types: list[Type] = []
    for slot, result in itertools.zip_longest(op.entry.outputs, results):
        parts = result if isinstance(result, list) else [result or Type((_UNKNOWN,), E.INT64)]
        outputs[slot.name], types = len(parts), types + parts
    for name, declared in op.entry.attributes.items():
        item = declared.stored(name, given.get(name, declared.default))
        attrs[name] = np.array(item, np.int64)[()] if name in _LONG else float(item) if declared.kind is float else item
    return neutrals("verbatim", types, *(given[slot] for slot in inputs), op=op)


def as_loaded(op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
    """One of the operators in `ON_HOST`, whose formula gives only types."""
    described = op.definition.trace(op, inputs, attrs, tracer)
    given = attrs | {slot: value for slot, (value,) in inputs.items()}
    results = itself(op.type, [value.type for (value,) in described.values()], given)
    return {slot: [value] for slot, value in zip(described, results)}


def _suits(*values: Value) -> bool:
    """Paddle's kernels promote nothing."""
    dtypes = {value.dtype for value in values if E.is_inexact(value.dtype)}
    return len(dtypes) == 1 and dtypes.issubset(_WIDE_ENOUGH)


def _as_called(types: str, changes: Callable[[Call], Mapping[str, Any] | None] = lambda call: {}) -> None:
    """For operators whose slots and attributes are the registry's, but for `changes`, which may also decline."""

    @writes(*types.split(), needs="verbatim")
    def write(call: Call) -> Any:
        operator, returned = OPERATORS[call.type], call.formula()
        given = {key: getattr(call, name) for name, key in (operator.inputs | operator.attributes).items()}
        inputs = [item for item in given.values() if isinstance(item, Value)]
        expected = [returned] if isinstance(returned, Value) else returned
        if (changed := changes(call)) is None or not (call.type == "bincount" or _suits(*inputs)):
            return None
        results = itself(call.type, [value.type for value in expected], given | dict(changed))
        return results[0] if isinstance(returned, Value) else tuple(results[: len(expected)])


def _counts(counts: Value | None, boxes: Value) -> Value:
    return E.cast(image_counts(counts, boxes), E.INT32)


def _bins(call: Call) -> dict[str, Any]:
    height, width = sizes(call.output_size, 2, "output_size")
    given = {"pooled_height": height, "pooled_width": width, "RoisNum": _counts(call.boxes_num, call.boxes)}
    return given | ({"output_channels": call.x.shape[1] // (height * width)} if call.type == "psroi_pool" else {})


def _capitals(call: Call) -> dict[str, Any] | None:
    if (message := call.message_op or "add") not in ("add", "mul"):
        return None
    count = call.formula().shape[0]
    return {
        "message_op": message.upper(),
        "reduce_op": call.reduce_op.upper(),
        "out_size": [0],
        "Out_size": vector([count]),
    }


_as_called("cholesky inverse triangular_solve determinant eigh eigvalsh eig eigvals lu lu_unpack")
_as_called("matrix_nms generate_proposals_v2")
_as_called(
    "multiclass_nms3", lambda call: {"RoisNum": _counts(call.rois_num, call.scores) if call.scores.ndim == 2 else None}
)
_as_called("slogdeterminant", lambda call: None if E.is_complex(call.x.dtype) else {})
_as_called("solve", lambda call: {} if call.left else None)
_as_called("qr", lambda call: None if call.mode == "r" else {})
_as_called("roi_align roi_pool psroi_pool", _bins)
_as_called("graph_send_recv graph_send_ue_recv", _capitals)
_as_called("bincount")


@writes("unique", needs="verbatim")
def _unique(call: Call) -> list[Value] | None:
    if call.consecutive:
        return None
    x, types = call.x, [value.type for value in call.formula()]
    axis = E.normalize_axis(call.axis, x.ndim)
    distinct = Type((*x.shape[:axis], _UNKNOWN, *x.shape[axis + 1 :]), x.dtype)
    given = dict.fromkeys(("return_index", "return_inverse", "return_counts", "is_sorted"), True)
    settings = {"X": x, "axis": [axis] if x.ndim > 1 else [], "dtype": numpy_dtype(call.dtype)}
    return itself("unique", [distinct, *types], given | settings)[1:]


@writes("segment_count")
def _segment_count(call: Call) -> Value:
    return E.reduce_max(E.concat([E.cast(call.segment_ids, E.INT64), vector([-1])])) + 1


@writes("reduce_segments", needs="verbatim")
def _reduce_segments(call: Call) -> Value:
    """As messages from each row to its segment, since that operator is told how many segments there are."""
    given = {"X": call.rows, "Src_index": E.iota(call.ids.shape, 0), "Dst_index": E.cast(call.ids, E.INT64)}
    settings = {"reduce_op": call.reduce_op.upper(), "Out_size": vector([call.count])}
    return itself("graph_send_recv", [call.formula().type], given | settings)[0]


@writes("pyramid_levels", needs="verbatim")
def _pyramid_levels(call: Call) -> list[Value]:
    *parts, places = (value.type for value in call.formula())
    levels = len(parts) // 2
    given = {"FpnRois": call.boxes, "RoisNum": _counts(call.counts, call.boxes), "pixel_offset": call.pixel_offset}
    given |= {
        "min_level": call.lowest,
        "max_level": call.highest,
        "refer_level": call.reference,
        "refer_scale": call.scale,
    }
    results = itself("distribute_fpn_proposals", [parts[:levels], places, parts[levels:]], given)
    return [*results[:levels], *results[levels + 1 :], results[levels]]


def _taken(x: Value, positions: Value) -> Value:
    return neutral("take", Type((_UNKNOWN,), x.dtype), x, positions, axis=0)


@writes("nms")
def _nms(call: Call) -> Value | None:
    """The formats' operator knows neither scores nor categories: it keeps the earlier of two boxes."""
    boxes, labels, kept_type = call.boxes, call.category_idxs, call.formula().type
    if "verbatim" not in call.kinds and (labels is not None or boxes.dtype != E.FLOAT32):
        return None
    order = E.iota(boxes.shape[:1], 0)
    if call.scores is not None:
        order = ranking(call.scores, 0, True)
    if labels is not None:  # each category moves to a place of its own, and double precision keeps the overlaps
        boxes = E.cast(boxes, E.FLOAT64)
        extent = 2 * E.reduce_max(E.absolute(boxes)) + 1
        boxes = boxes + E.expand_dims(E.cast(labels, E.FLOAT64), 1) * extent
    boxes, threshold = E.gather(boxes, [order]), float(call.iou_threshold)
    if "verbatim" in call.kinds:
        (kept,) = itself("nms", [kept_type], {"Boxes": boxes, "iou_threshold": threshold})
    else:
        kept = neutral("nms", kept_type, boxes, threshold=threshold)
    kept = _taken(order, kept)
    if labels is not None and call.categories is not None:
        among = E.equal(E.expand_dims(E.cast(labels, E.INT64), 1), vector(call.categories))
        listed = _taken(E.reduce_max(E.cast(among, E.INT64), 1), kept)
        found = neutral("nonzero", Type((_UNKNOWN, 1), E.INT64), listed)
        kept = _taken(kept, neutral("reshape", kept_type, found, vector([-1])))
    if call.top_k is None:
        return kept
    return neutral("slice", kept_type, kept, vector([0]), vector([call.top_k]), axes=(0,), steps=(1,))


def _results(primitive: str, x: Value, **params: Any) -> list[Type]:
    return [value.type for value in E.Primitive.named[primitive].results(x, **params)]


def _svd(x: Value, full_matrices: bool) -> list[Value]:
    return itself("svd", _results("svd", x, full_matrices=full_matrices), {"X": x, "full_matrices": full_matrices})


def _transform(primitive: str, type: str, **implied: bool) -> Callable[..., Value]:
    def row(x: Value, **params: Any) -> Value:
        types, size = _results(primitive, x, **params), int(params.get("size", 0))
        if primitive == "fft" and not E.is_complex(x.dtype):
            x = E.make_complex(x, E.zeros_like(x))
        given = {"X": x, "normalization": params["norm"], "last_dim_size": size}
        return itself(type, types, params | given | implied)[0]

    return row


def _frames(x: Value, width: int, hop: int) -> Value:
    grid = _results("frames", x, width=width, hop=hop)[0].shape[-2:]
    return E.gather(x, [E.iota(grid, 0) * hop + E.iota(grid, 1)], -1)


# Rows for both formats' tables: primitives that several operators are made of.
PRIMITIVES: dict[str, Callable[..., Any]] = {
    "svd": _svd,
    "svdvals": lambda x: _svd(x, False)[1],  # Paddle 2 has no operator for them alone
    "fft": _transform("fft", "fft_c2c"),
    "rfft": _transform("rfft", "fft_r2c", forward=True, onesided=True),
    "irfft": _transform("irfft", "fft_c2r", forward=False),
    "frames": _frames,
}
