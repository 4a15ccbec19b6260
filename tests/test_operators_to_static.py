"""Every operator test record, captured whole by `to_static` and compared with its eager result."""

import pytest

import paddle
from operator_checks import as_tensors, assert_close, dtype_name, elements, listed, pulled_back, rounded, variables
from records import all_records

RECORDS = all_records()


@pytest.mark.parametrize("unknown_sizes", [False, True], ids=["fixed", "varying"])
@pytest.mark.parametrize("record", RECORDS, ids=[record.name for record in RECORDS])
def test_values_and_gradients(record, unknown_sizes):
    dtype = "float64" if "float64" in record.dtypes else record.dtypes[0]

    def run(function, sample):
        call = rounded(sample, dtype)
        tracked = variables(call) if record.derivatives else []
        arguments, tensors = as_tensors(call, dtype, tracked)
        results = listed(function(arguments.args, arguments.kwargs))
        return results + pulled_back(results, [tensors[i] for i in tracked])

    def function(args, kwargs):
        return record.function(*args, **kwargs)

    for sample in record.samples:
        specs = sample.map(lambda array: paddle.static.InputSpec([None] * array.ndim))
        compiled = paddle.jit.to_static(
            function, [specs.args, specs.kwargs] if unknown_sizes else None, full_graph=True
        )
        for result, reference in zip(run(compiled, sample), run(function, sample), strict=True):
            assert result.dtype == reference.dtype, sample
            assert_close(elements(result), elements(reference), dtype_name(result), record.tolerance, str(sample))
        assert compiled.get_traced_count() == 1 and not compiled.reasons
