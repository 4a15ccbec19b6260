"""Running a test record's samples, and comparing what comes out."""

import ml_dtypes
import numpy as np

import paddle
from records import Fixed
from yuloh.core.tape import gradients

TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"complex128": TOLERANCES["float64"], "complex64": TOLERANCES["float32"]}


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("paddle.")


def elements(tensor):
    array = tensor.numpy()
    return array.view(ml_dtypes.bfloat16).astype("float32") if dtype_name(tensor) == "bfloat16" else array


def listed(result):
    return [leaf for item in result for leaf in listed(item)] if isinstance(result, list | tuple) else [result]


def rounded(call, dtype):
    """The call with each variable holding values that `dtype` represents exactly, in the widest type of its kind."""

    def convert(array):
        if array.dtype != "float64":
            return array
        if dtype.startswith("complex"):
            values = (array + 0.5j * np.roll(array, 1)).astype(dtype).astype("complex128")
        elif "float" in dtype:
            values = array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype).astype("float64")
        else:  # away from zero, so that divisors stay usable
            values = np.copysign(np.ceil(np.abs(array) * 2), 1 if dtype.startswith("u") else array).astype(dtype)
        return np.asarray(values).view(type(array))

    return call.map(convert)


def is_wide(array):
    return array.dtype in ("float64", "complex128")


def as_tensors(call, dtype, tracked=()):
    """The call with tensors for arrays, and those tensors. `tracked` gives the positions that want a gradient."""
    tensors = []

    def convert(array):
        wanted = dtype if is_wide(array) else None
        tensors.append(paddle.to_tensor(np.asarray(array), wanted, stop_gradient=len(tensors) not in tracked))
        return tensors[-1]

    return call.map(convert), tensors


def variables(call):
    return [i for i, array in enumerate(call.arrays()) if is_wide(array) and not isinstance(array, Fixed)]


def weights_for(tensor, salt):
    rng = np.random.default_rng(salt)
    values = rng.standard_normal(tensor.shape)
    return values + 1j * rng.standard_normal(tensor.shape) if "complex" in dtype_name(tensor) else values


def pulled_back(results, inputs, create_graph=False):
    """The gradients of a fixed random weighting of the results."""
    seeds = [
        paddle.to_tensor(weights_for(y, i), y.dtype) if not y.stop_gradient else None for i, y in enumerate(results)
    ]
    found = gradients(results, inputs, seeds, True, create_graph)
    return [paddle.to_tensor(np.zeros(x.shape), x.dtype) if g is None else g for g, x in zip(found, inputs)]


def assert_close(got, expected, dtype, scale=1, context=""):
    expected = np.asarray(expected)
    assert got.shape == expected.shape, f"{context}: shape {got.shape}, expected {expected.shape}"
    tolerance = TOLERANCES.get(dtype, 0) * scale
    if not tolerance:
        np.testing.assert_array_equal(got, expected, err_msg=context)
        return
    magnitude = np.abs(expected[np.isfinite(expected)].astype("complex128")).max(initial=1e-3)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * magnitude / 4, err_msg=context)
