"""The generic checks that every operator test record gets."""

import numpy as np
import pytest

from operator_checks import (
    as_tensors,
    assert_close,
    dtype_name,
    elements,
    is_wide,
    listed,
    pulled_back,
    rounded,
    variables,
    weights_for,
)
from records import all_records

RECORDS = all_records()


def for_each(records):
    return pytest.mark.parametrize("record", records, ids=[record.name for record in records])


@for_each(RECORDS)
def test_values_and_dtypes(record):
    for dtype in record.dtypes:
        for sample in record.samples:
            call, context = rounded(sample, dtype), f"{sample} as {dtype}"
            with np.errstate(all="ignore"):
                expected = [np.asarray(item) for item in listed(call.map(np.array)(record.reference))]
            arguments, tensors = as_tensors(call, dtype)
            before = [tensor.numpy() for tensor in tensors]
            results = listed(arguments(record.function))
            if record.result_dtypes:
                dtypes = record.result_dtypes(dtype)
                dtypes = [dtypes] * len(expected) if isinstance(dtypes, str) else dtypes
            else:
                dtypes = [dtype if is_wide(array) else array.dtype.name for array in expected]
            assert [dtype_name(result) for result in results] == dtypes, context
            for result, array in zip(results, expected, strict=True):
                assert result._spec.type[:2] == (result._data.shape, result._data.dtype), context
                coarsest = dtype if "float16" in dtype and is_wide(array) else dtype_name(result)
                assert_close(elements(result), array, coarsest, record.tolerance, context)
            for tensor, array in zip(tensors, before):
                np.testing.assert_array_equal(tensor.numpy(), array, err_msg=f"{context} changed an input")


def check_by_finite_differences(function, call, dtype, tracked, scale):
    """Compare the gradient with a central difference along a random direction, for each tracked input."""
    arguments, tensors = as_tensors(call, dtype, tracked)
    found = pulled_back(function(arguments, [tensors[i] for i in tracked]), [tensors[i] for i in tracked])
    for position, gradient in zip(tracked, found):
        assert (gradient.shape, gradient.dtype) == (tensors[position].shape, tensors[position].dtype)
        direction = weights_for(gradient, 99)

        def objective(step, position=position, direction=direction):
            moved = iter(
                [np.asarray(a + step * direction) if i == position else a for i, a in enumerate(call.arrays())]
            )
            arguments, tensors = as_tensors(call.map(lambda _: next(moved)), dtype, tracked)
            results = enumerate(function(arguments, [tensors[i] for i in tracked]))
            return sum(np.vdot(weights_for(y, i), y.numpy()).real for i, y in results if is_wide(y.numpy()))

        expected = (objective(1e-6) - objective(-1e-6)) / 2e-6
        got = np.vdot(gradient.numpy(), direction).real
        np.testing.assert_allclose(
            got, expected, rtol=1e-5 * scale, atol=1e-6 * scale, err_msg=f"input {position} of {call}"
        )


@for_each([record for record in RECORDS if record.derivatives])
def test_gradients(record):
    def values(arguments, inputs):
        return listed(arguments(record.function))

    def first_gradients(arguments, inputs):
        return pulled_back(values(arguments, inputs), inputs, create_graph=True)

    checked = 0
    for dtype in {"float64", "complex128"} & set(record.dtypes):
        for sample in record.samples:
            call = rounded(sample, dtype)
            everything = variables(call)
            all_but_one = [[i for i in everything if i != frozen] for frozen in everything]
            for tracked in filter(None, [everything, *all_but_one]):
                check_by_finite_differences(values, call, dtype, tracked, record.tolerance)
                checked += 1
            if everything and record.derivatives > 1:
                check_by_finite_differences(first_gradients, call, dtype, everything, record.tolerance)
    assert checked, "the record has no variable to differentiate by, so it should say derivatives=0"


@for_each([record for record in RECORDS if record.errors])
def test_bad_input(record, backend):
    for name in ("numpy", "kernels"):
        with backend(name):
            for call, exception, pattern in record.errors:
                arguments, _ = as_tensors(call, "float32")
                with pytest.raises(exception, match=pattern):
                    arguments(record.function)


@for_each(RECORDS)
def test_generated_code_agrees_with_numpy(record, backend):
    dtype = "float32" if "float32" in record.dtypes else record.dtypes[0]

    def run(sample):
        call = rounded(sample, dtype)
        tracked = variables(call) if record.derivatives else []
        arguments, tensors = as_tensors(call, dtype, tracked)
        results = listed(arguments(record.function))
        return results + pulled_back(results, [tensors[i] for i in tracked])

    with backend("numpy"):
        expected = [run(sample) for sample in record.samples]
    with backend("kernels"):
        for sample, references in zip(record.samples, expected):
            for result, reference in zip(run(sample), references, strict=True):
                assert result.dtype == reference.dtype
                assert_close(
                    elements(result), elements(reference), dtype_name(result), 2 * record.tolerance, str(sample)
                )
