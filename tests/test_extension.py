"""Operators that users register."""

import re
from pathlib import Path

import numpy as np
import pytest

import paddle
from yuloh.core.operator import OPERATORS
from yuloh.extension import attribute, numpy_operator, operator
from yuloh.program.definitions import DEFINITIONS


@pytest.fixture(autouse=True)
def _unregister():
    before = set(OPERATORS)
    yield
    paddle.disable_static()
    for type in [type for type in OPERATORS if type not in before and type in DEFINITIONS]:
        del OPERATORS[type], DEFINITIONS[type]


def tracked(values):
    return paddle.to_tensor(values, stop_gradient=False)


@pytest.mark.parametrize("name", ["numpy", "kernels"])
def test_the_manual_runs(backend, name):
    page = (Path(__file__).parents[1] / "docs" / "custom-operators.md").read_text()
    with backend(name):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {"__name__": "manual"})


def appended(type, x, **attrs):
    block = paddle.static.Program().global_block()
    block.append_op(type, {"X": block.create_var(shape=x.shape)}, {"Out": block.create_var()}, attrs)


@pytest.mark.parametrize("eagerly", [True, False])
@pytest.mark.parametrize(
    ("attrs", "error", "message"),
    [
        ({}, ValueError, "InvalidArgument.*even is required"),
        ({"even": 3}, ValueError, "InvalidArgument.*even cannot be 3"),
        ({"even": "2"}, TypeError, "InvalidType.*even takes int"),
        ({"even": 2, "rate": -1.0}, IndexError, "OutOfRange.*rate must lie in"),
    ],
)
def test_attributes_are_checked(eagerly, attrs, error, message):
    @operator("checked")
    def checked(x, *, even=attribute(int, check=lambda n: n % 2 == 0), rate=attribute(1.0, within=(0, 9))):
        return x * even * rate

    x = paddle.ones([2])
    with pytest.raises(error, match=message):
        checked(x, **attrs) if eagerly else appended("checked", x, **attrs)


def test_lists_several_results_and_second_derivatives():
    @operator("cube_of_sum", outputs=["Out", "Sum"])
    def cube_of_sum(terms: list):
        total = sum(terms)
        return total * total * total, total

    a = tracked(1.0)
    cube, total = cube_of_sum([a, paddle.to_tensor(2.0)])
    (slope,) = paddle.grad(cube, a, create_graph=True)
    assert [float(t) for t in (cube, total, slope, paddle.grad(slope, a)[0])] == [27, 3, 27, 18]


def test_numpy_with_several_results():
    def backward(d_low, d_order, low, order, x, y):
        return d_low * (x < y), None

    @numpy_operator("lesser", ["Out", "Which"], infer=lambda x, y: [x[:2], (x.shape, "bool")], backward=backward)
    def lesser(x, y):
        return np.minimum(x, y), x < y

    x, y = tracked([1.0, 5.0]), tracked([2.0, 3.0])
    low, which = lesser(x, y)
    low.sum().backward()
    assert (low.tolist(), which.tolist(), x.grad.tolist(), y.grad.tolist()) == ([1, 3], [True, False], [1, 0], [0, 0])


def test_a_missing_backward_matters_only_when_it_is_needed():
    y = numpy_operator("same")(lambda x: x)(x := tracked([1.0]))
    assert y.tolist() == [1] and y.data_ptr() != x.data_ptr()
    with pytest.raises(NotImplementedError, match="same cannot be differentiated"):
        y.backward()


def test_numpy_cannot_break_its_promises():
    with pytest.raises(ValueError, match=r"shorter gave arrays of shapes \[\(1,\)\]"):
        numpy_operator("shorter")(lambda x: x[1:])(paddle.ones([2]))
    with pytest.raises(ValueError, match="read-only"):
        numpy_operator("scribbles")(lambda x: np.negative(x, out=x))(paddle.ones([2]))


def test_bad_registrations():
    for type in ("relu", "mul"):
        with pytest.raises(ValueError, match="AlreadyExists"):
            operator(type)(lambda x: x)
    with pytest.raises(TypeError, match="keyword-only"):
        operator("positional")(lambda x, k=2: x)
    with pytest.raises(TypeError, match="k needs a default"):
        operator("untyped")(lambda x, *, k: x)
