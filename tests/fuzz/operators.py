"""Operators, called with arguments that stray from those of their records."""

import contextlib
import inspect
import warnings

import numpy as np
from hypothesis import strategies as st

import paddle
from operator_checks import as_tensors, assert_close, dtype_name, elements, listed, pulled_back, rounded, variables
from records import Call, all_records
from yuloh.core.tensor import Tensor

RECORDS = all_records()

EXTREMES = [2**31, -(2**31) - 1, 2**62, 2**63 - 1, -(2**63), 2**64]
integers = st.integers(-4, 9) | st.sampled_from(EXTREMES)
reals = st.sampled_from([0.0, -1.0, 0.5, 3.0, 1e-30, 1e30, np.inf, -np.inf, np.nan])
sizes = st.sampled_from([0, 1, 2, 3, 5, 17, 33])
dtypes = st.sampled_from(["bool", "uint8", "int32", "int64", "float16", "float32", "complex64"])


@st.composite
def stray_array(draw, array):
    kind, array = type(array), np.array(array)
    axis = draw(st.integers(0, max(array.ndim - 1, 0)))
    match draw(st.sampled_from(["size", "rank", "element", "dtype"])):
        case "size" if array.ndim:
            array = np.resize(array, (*array.shape[:axis], draw(sizes), *array.shape[axis + 1 :]))
        case "rank":
            array = array[None] if draw(st.booleans()) or not array.size else array.reshape(-1)[0]
        case "element" if array.size:
            value = np.array(draw(reals) if array.dtype.kind == "f" else draw(integers) % 2**64)
            array.flat[draw(st.integers(0, array.size - 1))] = value.astype(array.dtype)
        case _:
            array = array.astype(draw(dtypes))
    return np.asarray(array).view(kind)


@st.composite
def stray(draw, item):
    if isinstance(item, np.ndarray):
        return draw(stray_array(item))
    if type(item) in (list, tuple) and item:
        index, items = draw(st.integers(0, len(item) - 1)), list(item)
        items[index : index + 1] = draw(st.sampled_from([[draw(stray(item[index]))]] * 3 + [[], [item[index]] * 2]))
        return type(item)(items)
    if isinstance(item, bool):
        return not item
    return draw(reals if isinstance(item, float) else integers if isinstance(item, int) else st.none() | integers)


def _numeric_defaults(function, call):
    with contextlib.suppress(TypeError, ValueError):
        bound = inspect.signature(function).bind(*call.args, **call.kwargs)
        parameters = bound.signature.parameters
        return {
            name: parameter.default
            for name, parameter in parameters.items()
            if name not in bound.arguments and isinstance(parameter.default, int | float)
        }
    return {}


@st.composite
def calls(draw, record):
    sample = draw(st.sampled_from(record.samples))
    arguments = dict(enumerate(sample.args)) | sample.kwargs
    offered = _numeric_defaults(record.function, sample) | arguments
    for key in draw(st.lists(st.sampled_from(list(offered)), min_size=1, max_size=2)) if offered else ():
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            arguments[key] = draw(stray(offered[key]))
    return Call(*[arguments.pop(index) for index in range(len(sample.args))], **arguments)


def outcome(record, call):
    """The results and their gradients, or the exception."""
    dtype = "float32" if "float32" in record.dtypes else record.dtypes[0]
    paddle.seed(0)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            call = rounded(call, dtype)
            tracked = variables(call) if record.derivatives else []
            arguments, tensors = as_tensors(call, dtype, tracked)
            results = [item for item in listed(arguments(record.function)) if isinstance(item, Tensor)]
            if all(result.size < 10**6 for result in results):
                results += pulled_back(results, [tensors[index] for index in tracked])
                return [(dtype_name(result), elements(result)) for result in results]
            return MemoryError("too large to compare")
    except Exception as error:
        return error


def check(record, call, backend, by_value):
    """NumPy and generated code refuse the same calls, and agree on the others.

    Comparing `by_value` can meet a tie that rounding breaks either way, so a person should judge what it finds.
    """
    with backend("numpy"):
        expected = outcome(record, call)
    with backend("kernels"):
        found = outcome(record, call)
    if any(isinstance(item, MemoryError | OverflowError) for item in (found, expected)):
        return
    if isinstance(found, Exception) or isinstance(expected, Exception):
        arrays = call.arrays() + [array for item in (found, expected) if isinstance(item, list) for _, array in item]
        # Kernels skip empty work, and with it the checks of its indices.
        assert type(found) is type(expected) or not all(array.size for array in arrays), f"{found!r} or {expected!r}"
        return
    assert [(name, array.shape) for name, array in found] == [(name, array.shape) for name, array in expected]
    is_tame = all(array.dtype in ("float64", "int64", "bool") and (abs(array) < 100).all() for array in call.arrays())
    if by_value and is_tame:
        for (name, array), (_, reference) in zip(found, expected):
            if (abs(reference.astype(complex)) < 1e6).all():
                assert_close(array, reference, name, 100 * record.tolerance)
