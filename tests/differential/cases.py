"""The cases: each record's samples and bad arguments, and variations of the samples."""

import dataclasses
import inspect
import operator

import numpy as np

import paddle
from differential import extras
from differential.protocol import Case, is_in_place
from operator_checks import is_wide, rounded, variables
from records import Call, Fixed, Record, all_records

NAMESPACES = ("", "nn.functional.", "linalg.", "fft.", "signal.", "geometric.", "vision.ops.", "incubate.", "Tensor.")
DTYPES = ("float64", "float32", "float16", "bfloat16", "complex64", "int64", "int32", "uint8", "bool")
AXES = ("axis", "dim", "axis1", "axis2", "dim1", "dim2", "start_axis", "stop_axis")
CHOICES = {
    "reduction": ("none", "sum", "mean"),
    "reduce": ("add", "mul", "mean", "amax", "amin", "assign"),
    "reduce_op": ("sum", "mean", "max", "min"),
    "message_op": ("add", "sub", "mul", "div"),
    "interpolation": ("linear", "lower", "higher", "midpoint", "nearest"),
    "padding_mode": ("zeros", "border", "reflection"),
    "padding": ("SAME", "VALID", 1),
    "norm": ("backward", "forward", "ortho"),
    "p": (0, 1, 3, -1, np.inf, "fro"),
    "dtype": ("float32", "float64", "int32"),
    "rounding_mode": ("floor", "trunc"),
    "align_mode": (0, 1),
}
MODES = [
    ("constant", "reflect", "replicate", "circular"),
    ("nearest", "bilinear", "bicubic", "area"),
    ("avg", "min"),
    ("upscale_in_train", "downscale_in_infer"),
    ("raise", "wrap", "clip"),
]
CHANNELS_LAST = {"NCL": "NLC", "NCHW": "NHWC", "NCDHW": "NDHWC"}


def at(name):
    try:
        return operator.attrgetter(name)(paddle)
    except AttributeError:
        return None


def public_name(function):
    return next((name for space in NAMESPACES if at(name := space + function.__name__) is function), None)


def named_records():
    """Each record under the path of its function, and again under that of the form that works in place."""
    records = all_records()
    named = [(name, record) for record in records if (name := public_name(record.function))]
    for name, lender in extras.BORROWED.items():
        named += [(name, dataclasses.replace(r, function=at(name), errors=[])) for r in records if r.name == lender]
    for table, derivatives in ((extras.DIFFERENTIABLE, 2), (extras.WITHOUT_GRADIENTS, 0)):
        named += [(name, Record(at(name), None, calls, derivatives=derivatives)) for name, calls in table.items()]
    for name, record in named:
        yield name, record
        if twin := next(filter(at, (f"{name}_", f"Tensor.{name}_")), None):
            yield twin, dataclasses.replace(record, function=at(twin), errors=[])


def alternatives(name, value):
    """Other values for one argument."""
    if name in AXES:
        return [[-1], [0, -1]] if isinstance(value, list) else [0, 1, -1, -2]
    if name in CHOICES:
        return CHOICES[name]
    if isinstance(value, bool):
        return [not value]
    if type(value) in (int, float):
        return [value + 1 if isinstance(value, int) else value / 2 + 0.125]
    return [mode for modes in MODES if isinstance(value, str) and value in modes for mode in modes]


def other_arguments(function, call):
    """The call with one argument changed at a time, whether the sample gives it or not."""
    parameters = inspect.signature(function).parameters
    for position, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            break
        is_positional = position < len(call.args)
        value = call.args[position] if is_positional else call.kwargs.get(name, parameter.default)
        if isinstance(value, np.ndarray):
            continue

        def changed(other, args=call.args, name=name, position=position, is_positional=is_positional):
            if is_positional:
                return Call(*args[:position], other, *args[position + 1 :], **call.kwargs)
            return Call(*args, **call.kwargs | {name: other})

        for other in alternatives(name, value):
            if other != value:
                yield f"{name}={other}", changed(other)
        if name == "data_format" and value in CHANNELS_LAST and np.ndim(call.args[0]) > 2:
            yield "channels last", changed(CHANNELS_LAST[value], (np.moveaxis(call.args[0], 1, -1), *call.args[1:]))


def other_tensors(call):
    arrays = [array for array in call.arrays() if array.ndim]
    if not arrays or not all(array.size for array in arrays):
        return
    shape = arrays[0].shape
    yield "0-D", call.map(lambda array: array.reshape(-1)[:1].reshape(()))
    yield "empty first axis", call.map(lambda array: array[:0] if array.shape[:1] == shape[:1] else array)
    yield "empty last axis", call.map(lambda array: array[..., :0] if array.shape[-1:] == shape[-1:] else array)
    yield "int32 indices", call.map(lambda array: array.astype("int32") if array.dtype == "int64" else array)
    # Whole numbers fall on ties and kinks, where only a convention decides.
    yield (
        "ties",
        call.map(lambda array: np.asarray(array.round() + 0.0).view(type(array)) if is_wide(array) else array),
    )


def _is_ints(item):
    return type(item) in (list, tuple) and item and all(type(part) is int for part in item)


# How programs spell numbers and lists of them, beside the plain way. Paddle takes many that it does not document.
SPELLINGS = {
    "NumPy integers": lambda n: np.int64(n) if type(n) is int else list(map(np.int64, n)) if _is_ints(n) else n,
    "0-D tensors": lambda n: np.array(n) if type(n) is int else list(map(np.array, n)) if _is_ints(n) else n,
    "vectors": lambda n: np.array(n, ndmin=1) if type(n) is int or _is_ints(n) else n,
    "whole floats": lambda n: float(n) if type(n) is int else list(map(float, n)) if _is_ints(n) else n,
    "flags as integers": lambda n: int(n) if type(n) is bool else tuple(n) if type(n) is list else n,
}


def other_spellings(call):
    for variation, spell in SPELLINGS.items():
        spelt = Call(*map(spell, call.args), **{name: spell(item) for name, item in call.kwargs.items()})
        if repr(spelt) != repr(call):
            yield variation, spelt


def cases_of(record, name):
    usual = "float64" if "float64" in record.dtypes else record.dtypes[0]
    is_twin = is_in_place(name) and name != "Tensor.__setitem__"  # of a formula that has all the variations

    def case(variation, call, dtype=usual, aspects=None):
        tracked = tuple(variables(call)) if record.derivatives and dtype in (usual, "float32", "complex64") else ()
        call = rounded(call, dtype) if dtype != "bool" else call.map(lambda a: np.asarray(a > 0) if is_wide(a) else a)
        dtypes = tuple(dtype if is_wide(array) else array.dtype.name for array in call.arrays())
        if not aspects:
            orders = ("gradient", "second gradient")[: record.derivatives] if tracked and dtype[0] in "fc" else ()
            aspects = ("values", *orders, *["static"] * (dtype == usual != "bfloat16" and not is_in_place(name)))
        return Case(name, variation, call.map(np.array), dtypes, tracked, aspects)

    for sample in record.samples:
        if any(map(callable, (*sample.args, *sample.kwargs.values()))):
            continue  # a function cannot be sent to another interpreter
        yield case("sample", sample)
        if wide := list(filter(is_wide, sample.arrays())):
            is_finite = all(np.isfinite(array).all() for array in wide)
            dtypes = ("float32", "int64") if is_twin else DTYPES
            yield from (case(dtype, sample, dtype) for dtype in dtypes if is_finite or "float" in dtype)
        if not name.endswith("__"):  # Python's operators have no options
            yield from (case(*varied) for varied in other_arguments(record.function, sample))
        if is_twin:
            continue
        yield from (case(*spelt, aspects=("values",)) for spelt in other_spellings(sample))
        if record.derivatives and any(isinstance(array, Fixed) for array in sample.arrays()) and "functional" in name:
            yield case("all tracked", sample.map(np.array), aspects=("values", "gradient"))
        yield from (case(*varied) for varied in other_tensors(sample))
        if list(inspect.signature(record.function).parameters)[:2] == ["x", "y"] and len(sample.arrays()) == 2:
            mixed = case("mixed dtypes", sample, "float16", ("values",))
            yield from (mixed._replace(dtypes=(mixed.dtypes[0], dtype)) for dtype in ("float32", "float64"))
    yield from (case("bad", call, "float32", ("values",)) for call, *_ in record.errors)


def all_cases():
    """The distinct cases of each public function."""
    found = {}
    for name, record in named_records():
        for case in cases_of(record, name):
            found.setdefault(name, {}).setdefault(case.digest(), case)
    return {name: list(cases.values()) for name, cases in found.items()}
