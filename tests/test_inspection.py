"""Decomposition into primitives, and seeing what the compiler did."""

import re

import numpy as np
import pytest
from random_programs import RandomProgram, assert_all_close, operator_types

import paddle
import paddle.nn.functional as F
from paddle import static
from paddle.base import core
from paddle.decomposition import decompose, switches
from paddle.static.inspection import inspect_function, inspect_program

X = np.random.default_rng(0).standard_normal((4, 6)).astype("float32")


@pytest.fixture
def main():
    paddle.enable_static()
    with static.program_guard(program := static.Program(), static.Program()):
        yield program
    paddle.disable_static()


@pytest.fixture
def switched_on():
    core._set_prim_all_enabled(True)
    yield
    core._set_prim_all_enabled(False)
    switches.FORWARD.blacklist.clear()


def test_decompose_gives_primitives_with_the_same_results(main):
    y = F.softmax(static.data("x", [4, 6]))
    before = static.Executor().run(main, {"x": X}, [y])
    assert decompose(main, [y])[0] is y
    assert {"prim.exp", "prim.subtract"} <= set(types := operator_types(main))
    assert all(type.startswith("prim.") and "softmax" not in type for type in types)
    assert_all_close(static.Executor().run(main, {"x": X}, [y]), before, 1e-6)


def test_decompose_takes_only_the_chosen_operators_of_known_shape(main):
    y = F.silu(static.data("x", [4, 6]).tanh().cos()).sin()
    static.data("batch", [None, 6]).tanh()
    decompose(main, [y], whitelist={"pd_op.sin", "cos"}, end_index=3)
    assert operator_types(main) == ["tanh", "prim.cos", "silu", "sin", "tanh"]
    decompose(main, [y], blacklist={"silu"})
    assert operator_types(main) == ["prim.tanh", "prim.cos", "silu", "prim.sin", "tanh"]


def test_the_switch_decomposes_gradients_of_any_order(main, switched_on):
    x = static.data("x", [4, 6])
    x.stop_gradient = False
    (first,) = static.gradients(x.sin().sum(), x)
    (second,) = static.gradients(first.sum(), x)
    assert core._is_all_prim_enabled() and not any(type.endswith("_grad") for type in operator_types(main))
    assert_all_close(static.Executor().run(main, {"x": X}, [first, second]), [np.cos(X), -np.sin(X)], 1e-6)


def test_the_switch_decomposes_static_functions(switched_on):
    def function(x):
        return (F.layer_norm(F.relu(x), 6) * x).tanh()

    core._set_prim_forward_blacklist("pd_op.tanh")
    x, compiled = paddle.to_tensor(X, stop_gradient=False), paddle.jit.to_static(function, full_graph=True)
    results = [[(y := each(x)).numpy(), paddle.grad(y.sum(), x)[0].numpy()] for each in (compiled, function)]
    assert_all_close(*results, 1e-5)
    assert [type for type in operator_types(compiled.main_program) if not type.startswith("prim.")] == ["tanh"]


def test_inspecting_a_training_program_has_no_consequences(backend):
    case = RandomProgram(4, steps=10, dtype="float32")
    scope, seeds = case.new_scope(), paddle.get_rng_state()
    with backend("kernels"):
        found = inspect_program(case.program, case.feed, case.results, ["dead_code_elimination_pass"], scope, runs=2)
    assert [name for name, _ in found.programs] == ["given", "dead_code_elimination_pass"]
    (stretch,) = found.stretches
    assert list(stretch.graphs)[:5] == ["traced", "inline_composites", "widen_halves", "sink_views", "merge_duplicates"]
    assert [timing.label for timing in found.timings] == [kernel.label for kernel in stretch.kernels] != []
    assert case.state and paddle.get_rng_state() == seeds
    assert_all_close([np.array(scope.find_var(name).get_tensor()) for name in case.state], case.state.values(), 0)


def test_inspecting_a_function(backend):
    layer = paddle.nn.Sequential(paddle.nn.Linear(6, 8), paddle.nn.BatchNorm1D(8), paddle.nn.ReLU())
    with backend("kernels"):
        found = inspect_function(paddle.jit.to_static(layer), [paddle.to_tensor(X)], passes=["fc_fuse_pass"])
    assert operator_types(found.programs[-1][1]) == ["fc", "batch_norm", "relu"]
    assert found.stretches[0].memory > 4 * 8 * 4 and not layer[1]._mean.any()
    assert all(timing.label in found.timing_table() in str(found) for timing in found.timings) and found.timings
    assert "runs on NumPy" in str(inspect_function(paddle.tanh, [paddle.to_tensor(X)]))


def test_names_stay_text_in_a_drawing(main):
    y = static.data(name := 'x"]; evil -> n [label="\\N&lt;\n', [4, 6]).tanh()
    drawing = inspect_program(main, {name: X}, [y]).to_dot()
    outside = re.sub(r'"(?:[^"\\]|\\.)*"', "", drawing)
    assert "evil" not in outside and outside.count("->") == 2 and r"\\N&amp;lt;" in drawing
