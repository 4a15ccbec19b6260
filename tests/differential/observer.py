"""Runs cases on whatever `import paddle` gives. Both implementations run this file, each in its own interpreter.

It reads pickled lists of cases, and answers each with a list of observations: for every case, a dictionary from
aspect to outcome. An outcome is a `Failure`, or a list with an `Array` or None for each result.
"""

import functools
import operator
import os
import pickle
import signal
import sys
import warnings

import numpy as np

import paddle
from differential.protocol import CRASH, Array, Case, Failure, is_in_place
from records import Call

SECONDS_PER_CASE = 20


def function_of(case):
    return operator.getitem if case.name == "Tensor.__getitem__" else operator.attrgetter(case.name)(paddle)


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, list | tuple) else [result]


def dtype_of(tensor):
    return str(tensor.dtype).rpartition(".")[2].lower()


def described(result):
    if not isinstance(result, paddle.Tensor):
        return None if result is None else Array(type(result).__name__, np.array(result))
    dtype = dtype_of(result)
    return Array(dtype, np.array((result.astype("float32") if dtype == "bfloat16" else result).numpy()))


def tensor_of(array, dtype, tracked=False):
    if dtype == "bfloat16":
        return paddle.to_tensor(np.array(array, "float32")).astype(dtype)
    return paddle.to_tensor(np.array(array, dtype), stop_gradient=not tracked)


def eagerly(case, tracked=()):
    """The results, and the inputs that want a gradient."""
    paddle.set_grad_enabled(True)  # an earlier failure can leave it off in Paddle
    tensors = [tensor_of(*pair, i in tracked) for i, pair in enumerate(zip(case.call.arrays(), case.dtypes))]
    inputs = [tensors[i] for i in tracked]
    if not is_in_place(case.name):
        return leaves(case.given(tensors)(function_of(case))), inputs
    tensors = [tensor.clone() for tensor in tensors]  # a leaf cannot be written
    case.given(tensors)(function_of(case))
    return tensors[: 2 if case.name == "where_" else 1], inputs


def weights(seed, shape, is_complex):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if is_complex else real


def pulled_back(results, inputs, create_graph):
    """The gradients of a fixed random weighting of the results."""
    targets, seeds = [], []
    for position, result in enumerate(results):
        if isinstance(result, paddle.Tensor) and not result.stop_gradient and dtype_of(result)[0] in "fc":
            targets.append(result)
            seeds.append(tensor_of(weights(position, result.shape, result.is_complex()), dtype_of(result)))
    if not targets:
        return [None] * len(inputs)
    return paddle.grad(targets, inputs, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True)


def gradients(case, order):
    results, inputs = eagerly(case, case.variables)
    for remaining in reversed(range(order)):
        results = pulled_back(results, inputs, create_graph=remaining > 0)
    return list(map(described, results))


def statically(case):
    feed = {f"x{i}": np.array(*pair) for i, pair in enumerate(zip(case.call.arrays(), case.dtypes))}
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program(), paddle.static.Program()):
            inputs = [paddle.static.data(name, array.shape, array.dtype.name) for name, array in feed.items()]
            results = [result for result in leaves(case.given(inputs)(function_of(case))) if result is not None]
            values = paddle.static.Executor(paddle.CPUPlace()).run(program, feed, results)
        return [Array(value.dtype.name, np.array(value)) for value in values]
    finally:
        paddle.disable_static()


ASPECTS = {
    "values": lambda case: list(map(described, eagerly(case)[0])),
    "gradient": functools.partial(gradients, order=1),
    "second gradient": functools.partial(gradients, order=2),
    "static": statically,
}


def report(tasks, pipe):
    refused = None
    for case, aspect in tasks:
        signal.alarm(SECONDS_PER_CASE)  # its default action ends the process, even inside native code
        paddle.seed(0)  # so that randomized methods give the same in every run
        try:
            outcome = None if case is refused else ASPECTS[aspect](case)
        except Exception as error:
            kinds = tuple(kind.__name__ for kind in type(error).__mro__[:-2] if kind.__module__ == "builtins")
            outcome = Failure(kinds, " ".join(str(error).split())[:300])
            refused = case if aspect == "values" else None
        pickle.dump(outcome, pipe)
        pipe.flush()


def in_a_fork(tasks):
    """The outcomes of the tasks, up to the first that crashes or hangs. A fork spares importing Paddle again."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            report(tasks, os.fdopen(writing, "wb"))
        finally:
            os._exit(0)
    os.close(writing)
    outcomes = []
    with os.fdopen(reading, "rb") as pipe:
        try:
            while len(outcomes) < len(tasks):
                outcomes.append(pickle.load(pipe))
        except (EOFError, pickle.UnpicklingError):
            outcomes.append(CRASH)
    os.waitpid(child, 0)
    return outcomes


def observe(cases):
    tasks, outcomes = [(case, aspect) for case in cases for aspect in case.aspects], []
    while len(outcomes) < len(tasks):
        outcomes += in_a_fork(tasks[len(outcomes) :])
    remaining = iter(outcomes)
    return [{aspect: next(remaining) for aspect in case.aspects} for case in cases]


def serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an operator prints must not get among the answers
    warnings.simplefilter("ignore")
    paddle.set_device("cpu")
    paddle.disable_signal_handler()
    for aspect in ASPECTS.values():  # load what is loaded lazily, once for all the forks
        aspect(Case("tanh", "sample", Call(np.ones(2)), ("float32",), (0,), ()))
    pickle.dump((paddle.__name__, paddle.__version__), answers)
    answers.flush()
    while sys.stdin.buffer.peek(1):
        pickle.dump(observe(pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    serve()
