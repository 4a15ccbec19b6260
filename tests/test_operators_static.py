"""Every operator test record again, recorded into a program and run by an Executor."""

import numpy as np
import pytest

import paddle
from operator_checks import as_tensors, assert_close, dtype_name, listed, pulled_back, rounded, variables, weights_for
from paddle import static
from records import all_records

RECORDS = all_records()


def needs_known_batch(record, call):
    """Whether the size of the first axis decides how many results there are, their rank, or what an argument means."""
    shape = call.arrays()[0].shape if call.arrays() else ()
    axis = call.kwargs.get("axis", call.args[1] if len(call.args) > 1 else 0)
    if record.name in ("unbind", "unstack"):
        return axis % len(shape) == 0
    return (record.name, shape[:1]) in (("squeeze", (1,)), ("reshape", (0,)))


def through_executor(record, call, tracked, unknown_batch):
    """The results and the gradients as variables, and their values."""
    feed, inputs = {}, []

    def declare(array):
        feed[name := f"input_{len(feed)}"] = np.asarray(array)
        shape = [None, *array.shape[1:]] if unknown_batch and array.ndim and is_batched(array) else array.shape
        inputs.append(static.data(name, shape, array.dtype))
        inputs[-1].stop_gradient = len(inputs) - 1 not in tracked
        return inputs[-1]

    def is_batched(array):
        return len(array) == len(next(first for first in call.arrays() if first.ndim))

    with paddle.pir_utils.OldIrGuard(), static.program_guard(static.Program(), static.Program()):
        results = listed(call.map(declare)(record.function))
        values = static.Executor().run(feed=feed, fetch_list=results)
        targets = {i: y for i, y in enumerate(results) if tracked and not y.stop_gradient}
        seeds = [paddle.to_tensor(weights_for(paddle.Tensor(values[i]), i), y.dtype) for i, y in targets.items()]
        sources = [inputs[i] for i in tracked]
        found = static.gradients(list(targets.values()), sources, seeds) if targets else [None] * len(sources)
        results += [paddle.zeros_like(x) if gradient is None else gradient for x, gradient in zip(sources, found)]
        return results, static.Executor().run(feed=feed, fetch_list=results) if tracked else values


@pytest.mark.parametrize("unknown_batch", [False, True], ids=["known", "unknown"])
@pytest.mark.parametrize("record", RECORDS, ids=[record.name for record in RECORDS])
def test_a_program_agrees_with_eager_mode(record, unknown_batch):
    dtype = next(name for name in ("float64", "complex128", *record.dtypes) if name in record.dtypes)
    for sample in record.samples:
        call = rounded(sample, dtype)
        if unknown_batch and needs_known_batch(record, call):
            continue
        tracked = variables(call) if record.derivatives else []
        arguments, tensors = as_tensors(call, dtype, tracked)
        arrays = iter([tensor.numpy() for tensor in tensors])
        expected = listed(arguments(record.function))
        expected += pulled_back(expected, [tensors[i] for i in tracked])

        results, values = through_executor(
            record, call.map(lambda _, arrays=arrays: next(arrays)), tracked, unknown_batch
        )
        for result, value, reference in zip(results, values, expected, strict=True):
            assert result.dtype == reference.dtype, sample
            assert result.ndim == reference.ndim, sample
            assert all(size in (-1, actual) for size, actual in zip(result.shape, reference.shape)), sample
            assert_close(value, reference.numpy(), dtype_name(reference), record.tolerance, str(sample))
