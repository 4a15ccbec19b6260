"""Every operator test record on a GPU, beside the CPU."""

import contextlib
import os
import warnings

import pytest

import paddle
from operator_checks import as_tensors, assert_close, dtype_name, elements, listed, pulled_back, rounded, variables
from records import all_records
from simulated_gpu import IS_REAL, kernels

RECORDS = all_records()
IS_THOROUGH = IS_REAL or os.environ.get("YULOH_TEST_GPU") == "all"

pytestmark = pytest.mark.filterwarnings("ignore::yuloh.engine.device.HostFallbackWarning")


def cases(record):
    """On the stand-in, where each kernel takes long to build, only the usual dtype and the first sample."""
    if IS_THOROUGH:
        return [(sample, dtype) for dtype in record.dtypes for sample in record.samples]
    return [(record.samples[0], "float32" if "float32" in record.dtypes else record.dtypes[0])]


def run(record, sample, dtype):
    call = rounded(sample, dtype)
    tracked = variables(call) if record.derivatives else []
    arguments, tensors = as_tensors(call, dtype, tracked)
    results = listed(arguments(record.function))
    return results + pulled_back(results, [tensors[i] for i in tracked])


@pytest.fixture(scope="module", autouse=True)
def kernels_built_together(gpu, request):
    chosen = [
        item.callspec.params["record"]
        for item in request.session.items
        if getattr(item, "function", None) is test_values_and_gradients
    ]
    with warnings.catch_warnings(), contextlib.nullcontext() if IS_REAL else kernels.rehearsal():
        warnings.simplefilter("ignore")
        for record in () if IS_REAL else chosen:
            for case in cases(record):
                with contextlib.suppress(Exception):  # no kernel has run, so the elements are nonsense
                    run(record, *case)


@pytest.mark.parametrize("record", RECORDS, ids=[record.name for record in RECORDS])
def test_values_and_gradients(record, gpu):
    for sample, dtype in cases(record):
        with paddle.device.device_guard("cpu"):
            expected = run(record, sample, dtype)
        for result, reference in zip(run(record, sample, dtype), expected, strict=True):
            assert (result.dtype, result.place) == (reference.dtype, gpu)
            assert result._spec.type[:2] == (result._data.shape, result._data.dtype)
            coarsest = dtype if "float16" in dtype and reference.is_floating_point() else dtype_name(result)
            assert_close(elements(result), elements(reference), coarsest, 2 * record.tolerance, f"{sample} as {dtype}")


@pytest.mark.parametrize("record", [r for r in RECORDS if r.errors], ids=lambda record: record.name)
def test_bad_input(record):
    for call, exception, pattern in record.errors:
        with pytest.raises(exception, match=pattern):
            as_tensors(call, "float32")[0](record.function)
