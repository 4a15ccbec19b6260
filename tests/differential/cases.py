"""The cases: each record's samples and bad arguments, and variations of the samples."""

import inspect
import operator

import numpy as np

import paddle
from differential.protocol import Case
from operator_checks import is_wide, rounded, variables
from records import Call, all_records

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


def public_name(function):
    for name in (namespace + function.__name__ for namespace in NAMESPACES):
        try:
            if operator.attrgetter(name)(paddle) is function:
                return name
        except AttributeError:
            continue
    return None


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


def cases_of(record, name):
    usual = "float64" if "float64" in record.dtypes else record.dtypes[0]

    def case(variation, call, dtype=usual, aspects=None):
        tracked = tuple(variables(call)) if record.derivatives and dtype in (usual, "float32", "complex64") else ()
        call = rounded(call, dtype) if dtype != "bool" else call.map(lambda a: np.asarray(a > 0) if is_wide(a) else a)
        dtypes = tuple(dtype if is_wide(array) else array.dtype.name for array in call.arrays())
        if not aspects:
            orders = ("gradient", "second gradient")[: record.derivatives] if tracked and dtype[0] in "fc" else ()
            aspects = ("values", *orders, *["static"] * (dtype == usual != "bfloat16"))
        return Case(name, variation, call.map(np.array), dtypes, tracked, aspects)

    for sample in record.samples:
        if any(map(callable, (*sample.args, *sample.kwargs.values()))):
            continue  # a function cannot be sent to another interpreter
        yield case("sample", sample)
        if wide := list(filter(is_wide, sample.arrays())):
            is_finite = all(np.isfinite(array).all() for array in wide)
            yield from (case(dtype, sample, dtype) for dtype in DTYPES if is_finite or "float" in dtype)
        yield from (case(*varied) for varied in other_arguments(record.function, sample))
        yield from (case(*varied) for varied in other_tensors(sample))
        if list(inspect.signature(record.function).parameters)[:2] == ["x", "y"] and len(sample.arrays()) == 2:
            mixed = case("mixed dtypes", sample, "float16", ("values",))
            yield from (mixed._replace(dtypes=(mixed.dtypes[0], dtype)) for dtype in ("float32", "float64"))
    yield from (case("bad", call, "float32", ("values",)) for call, *_ in record.errors)


def all_cases():
    """The distinct cases of each public function."""
    found = {}
    for record in all_records():
        if name := public_name(record.function):
            for case in cases_of(record, name):
                found.setdefault(name, {}).setdefault(case.digest(), case)
    return {name: list(cases.values()) for name, cases in found.items()}
