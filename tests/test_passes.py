"""Passes over programs: what they rewrite, and what they must leave alone."""

import numpy as np
import pytest
from random_programs import assert_all_close, operator_types

import paddle
import paddle.nn.functional as F
from paddle import static
from paddle.base import core
from paddle.base.framework import IrGraph
from paddle.incubate.passes import ir
from yuloh.program import passes
from yuloh.program.passes import apply_passes, check


@pytest.fixture(autouse=True)
def main(monkeypatch):
    monkeypatch.setattr(passes.registry, "PASSES", dict(passes.PASSES))
    paddle.enable_static()
    with static.program_guard(program := static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield program
    paddle.disable_static()


def start():
    """Run the startup program, and then give all parameters and statistics distinct positive values."""
    static.Executor().run(static.default_startup_program())
    rng, scope = np.random.default_rng(1), static.global_scope()
    for name in scope.local_var_names():
        if len(shape := (tensor := scope.var(name).get_tensor()).shape()) == 1:
            tensor.set(rng.uniform(0.5, 1.5, shape).astype("float32"))


def run(program, fetched):
    rng, main = np.random.default_rng(0), static.default_main_program()
    inputs = [var for var in main.list_vars() if var.is_data]
    feed = {var.name: rng.standard_normal([n if n >= 0 else 3 for n in var.shape]).astype("float32") for var in inputs}
    paddle.seed(0)
    return static.Executor().run(program, feed, fetched)


def types_after(name, *fetched):
    """The operators that a pass leaves, once its results have been seen to agree."""
    start()
    main = static.default_main_program()
    optimized = apply_passes(main, [name], fetched, static.global_scope())
    assert_all_close(run(optimized, fetched), run(main, fetched), 1e-5)
    return operator_types(optimized)


def parameter(*shape):
    return static.create_parameter(shape, "float32")


def append(type, inputs, into=None, **attrs):
    block = static.default_main_program().global_block()
    into = block.create_var() if into is None else into
    block.append_op(type, inputs, {"Out": into}, attrs)
    return into


def test_fc_fuse_through_a_pass_builder(main):
    hidden = static.nn.fc(static.data("x", [32, 128]), 128, activation="relu")
    y = F.softmax(static.nn.fc(hidden, 32))
    start()
    graph, builder, optimized = core.Graph(main.desc), core.PassBuilder(), static.Program()
    graph.set_not_owned("__param_scope__", static.global_scope())
    builder.append_pass("fc_fuse_pass").set("use_gpu", False)
    builder.append_pass("graph_to_program_pass").set_not_owned("program", optimized.desc)
    for each in builder.all_passes():
        each.apply(graph)
    assert len(operator_types(main)) == 6 and operator_types(optimized) == ["fc", "fc", "softmax"]
    assert optimized.global_block().ops[0].input_names == ["Input", "W", "Bias"]
    assert len(optimized.list_vars()) == len(main.list_vars()) - 3
    assert_all_close(run(optimized, [y]), run(main, [y]), 1e-5)


@pytest.mark.parametrize("biased", [False, True])
def test_preln_residual_bias_fuse(main, biased):
    x, residual = static.data("x", [128, 768]), static.data("residual", [128, 768])
    total = (x + parameter(768) if biased else x) + residual
    y = static.nn.layer_norm(total)
    assert types_after("preln_residual_bias_fuse_pass", y, total) == ["fused_bias_dropout_residual_layer_norm"]
    (op,) = apply_passes(main, ["preln_residual_bias_fuse_pass"]).global_block().ops
    assert set(op.input_names) == {"X", "Residual", "LnScale", "LnBias", *["Bias"] * biased}
    assert op.outputs == {"Y": [y.name], "BiasDropoutResidualOut": [total.name]}


def test_the_sum_of_a_residual_may_be_read_before_the_norm():
    total = static.data("x", [4, 8]) + static.data("y", [4, 8])
    y = total.tanh() * static.nn.layer_norm(total)
    assert types_after("preln_residual_bias_fuse_pass", y)[1:] == ["tanh", "elementwise_mul"]
    assert "skip_layernorm" not in types_after("skip_layernorm_fuse_pass", y)


def test_skip_layernorm_fuse(main):
    y = static.nn.layer_norm(static.data("x", [None, 6, 8]) + static.data("y", [None, 6, 8]), epsilon=0.5)
    assert types_after("skip_layernorm_fuse_pass", y) == ["skip_layernorm"]
    (op,) = apply_passes(main, ["skip_layernorm_fuse_pass"]).global_block().ops
    assert op.input_names == ["X", "Y", "Scale", "Bias"]


def test_nothing_fetched_stored_or_read_is_fused_away():
    x, w, b = static.data("x", [4, 4]), parameter(4, 4), parameter(4)
    product = x @ w
    y = F.relu(affine := product + b)
    assert types_after("fc_fuse_pass", y) == ["fc"]
    assert types_after("fc_fuse_pass", y, affine) == ["fc", "relu"]
    assert "fc" not in types_after("fc_fuse_pass", y, product)
    product.persistable = True
    assert "fc" not in types_after("fc_fuse_pass", y)
    product.persistable, product.stop_gradient = False, True
    assert "fc" not in types_after("fc_fuse_pass", y)
    product.stop_gradient = False
    assert "fc" not in types_after("fc_fuse_pass", y * product)


@pytest.mark.parametrize(
    "build",
    [
        lambda x, w, b: paddle.matmul(x, w, transpose_y=True) + b,
        lambda x, w, b: paddle.add(x @ w, b, alpha=2),
        lambda x, w, b: append("elementwise_add", {"X": x @ w, "Y": b}, axis=0),
        lambda x, w, b: append("matmul", {"X": x, "Y": w}, alpha=2.0) + b,
        lambda x, w, b: x @ w + x,
    ],
)
def test_lookalikes_of_fc_are_left_alone(build):
    assert "fc" not in types_after("fc_fuse_pass", build(static.data("x", [4, 4]), parameter(4, 4), parameter(4)))


def test_fusion_follows_a_name_that_is_written_again():
    h = static.data("x", [4, 4]).tanh()
    append("mul", {"X": h, "Y": parameter(4, 4)}, h)
    append("elementwise_add", {"X": h, "Y": parameter(4)}, h)
    append("relu", {"X": h}, h)
    assert types_after("fc_fuse_pass", h) == ["tanh", "fc"]


def test_a_fused_operator_runs_before_its_input_is_overwritten():
    h, b = static.data("x", [4, 4]).tanh(), parameter(4)
    product = h @ parameter(4, 4)
    append("scale", {"X": h}, h, scale=2.0)
    assert types_after("fc_fuse_pass", product + b, h) == ["tanh", "fc", "scale"]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_conv_bn_fuse(layout):
    x = static.nn.conv2d(static.data("x", [None, 4, 4, 4]), 4, 3, padding=1, data_format=layout)
    y = static.nn.batch_norm(x, is_test=True, data_layout=layout, epsilon=1e-3)
    assert types_after("conv_bn_fuse_pass", y) == ["conv2d", "elementwise_add"]


def test_conv_bn_fuse_leaves_training_alone():
    x = static.nn.conv2d(static.data("x", [2, 4, 4, 4]), 4, 3)
    assert "batch_norm" in types_after("conv_bn_fuse_pass", static.nn.batch_norm(x))


def test_a_declined_match_leaves_nothing_behind(main):
    x = static.nn.conv2d(static.data("x", [2, 4, 4, 4]), 4, 3)
    y = static.nn.batch_norm(x, is_test=True)
    start()
    count = static.global_scope().size()
    optimized = apply_passes(main, ["conv_bn_fuse_pass"], [x, y], static.global_scope())
    assert str(optimized) == str(main) and static.global_scope().size() == count


def test_passes_reach_into_branches(main):
    x = static.data("x", [2, 4, 4, 4])
    y = static.nn.cond(
        x.abs().sum() > 0, lambda: static.nn.batch_norm(static.nn.conv2d(x, 4, 1), is_test=True), lambda: x
    )
    for name in ("conv_bn_fuse_pass", "constant_folding_pass", "dead_code_elimination_pass", "decompose_pass"):
        types_after(name, y)
    assert "batch_norm(" not in str(apply_passes(main, ["conv_bn_fuse_pass"], [y], static.global_scope()))


def test_loops_and_their_gradients_survive_the_passes():
    x, w, b = static.data("x", [2, 4]), parameter(4, 4), parameter(4)

    def body(i, h):
        return i + 1, F.relu(h @ w + b).tanh() + h.sin() * h.sin() * paddle.ones([4]).exp()

    _, y = static.nn.while_loop(lambda i, h: i < 3, body, [paddle.zeros([], "int64"), x])
    results = [y, *static.gradients(y.sum(), [w, b])]
    main, names = static.default_main_program(), ["fc_fuse_pass", "common_subexpression_elimination_pass"]
    for name in [*names, "constant_folding_pass", "dead_code_elimination_pass", "decompose_pass"]:
        types_after(name, *results)
    inner = [op.type for block in apply_passes(main, names, results).blocks[1:] for op in block.ops]
    assert (inner.count("fc"), inner.count("sin")) == (1, 1)


def test_constant_folding(main):
    x, w = static.data("x", [3]), parameter(3)
    y = x * (paddle.arange(3).astype("float32") + 1).sqrt() + w.exp()
    assert types_after("constant_folding_pass", y) == ["constant", "elementwise_mul", "constant", "elementwise_add"]
    assert "exp" in operator_types(apply_passes(main, ["constant_folding_pass"], [y]))


def test_random_and_large_values_are_not_folded_or_merged(main):
    x = static.data("x", [64])
    results = [paddle.rand([64]) - paddle.rand([64]), F.dropout(x) - F.dropout(x), (paddle.ones([99, 99]) * 2).sum()]
    for name in ("constant_folding_pass", "common_subexpression_elimination_pass"):
        assert types_after(name, *results) == operator_types(main)


def test_common_subexpressions():
    h = static.data("x", [3]).abs()
    first, second, fetched = h.exp().sin(), h.exp().sin(), h.exp()
    zeros = 1 / (h * 0.0) - 1 / (h * -0.0)
    append("scale", {"X": h}, h, scale=2.0)
    types = types_after("common_subexpression_elimination_pass", first + second + h.exp(), fetched, zeros.sign())
    assert (types.count("exp"), types.count("sin")) == (3, 1)


def test_dead_code(main):
    x, total = static.data("x", [3]), static.create_global_var([3], 0.0, "float32", persistable=True)
    y, _ = x.sin(), x.cos().exp()
    append("tanh", {"X": x}, total)
    assert types_after("dead_code_elimination_pass", y) == ["sin", "tanh"]
    assert operator_types(apply_passes(main, ["dead_code_elimination_pass"])) == operator_types(main)


def last_uses(program):
    graph = core.get_pass("reference_count_pass").apply(core.Graph(program.desc))
    return {name: [op.type for op in ops] for name, ops in graph.get("last_live_ops_of_vars").items()}


def test_last_uses_count_independent_readers(main):
    x = static.data("x", [3])
    a, b = x.sin(), x.cos()
    c = a.exp() * a
    found = last_uses(main)
    assert (found["x"], found[a.name], found[b.name], found[c.name]) == (
        ["sin", "cos"], ["elementwise_mul"], ["cos"], ["elementwise_mul"],
    )  # fmt: skip


def test_last_uses_ignore_shapes(main):
    x, w = static.data("x", [None, 3]), parameter(3)
    shaped = (h := x.sin()).cos()
    total = append("elementwise_add", {"X": h + paddle.zeros_like(shaped), "Y": w})
    static.append_backward(append("mean", {"X": total}))
    found = last_uses(main)
    assert (found[total.name], found[shaped.name]) == (["mean"], ["cos"]) and w.name not in found


def test_build_strategy_selects_passes(main, tmp_path):
    y = static.nn.fc(static.data("x", [2, 3]), 4, activation="relu")
    start()
    strategy = static.BuildStrategy()
    strategy.debug_graphviz_path = str(drawing := tmp_path / "graph.dot")
    for strategy.fuse_gemm_epilogue in (False, True):
        assert_all_close(run(static.CompiledProgram(main, strategy), [y]), run(main, [y]), 1e-6)
        assert ('"fc"' in drawing.read_text()) == strategy.fuse_gemm_epilogue
    assert operator_types(main) == ["mul", "elementwise_add", "relu"]


def test_a_pass_declared_as_tensor_functions():
    @ir.RegisterPass
    def sum_of_three():
        return lambda x, y, z: (x + y) + z, lambda x, y, z: paddle.add_n([x, y, z])

    x, y = static.data("x", [2, 3]), static.data("y", [2, 3])
    total = append("elementwise_add", {"X": x + y, "Y": x}, axis=-1)
    assert types_after("sum_of_three", total, paddle.add(x + y, y, alpha=3)) == ["sum", *["elementwise_add"] * 2]


def test_a_declared_pass_with_specs_and_two_results():
    spec = static.InputSpec([-1, -1], "float32")

    @ir.RegisterPass(input_specs={"x": static.InputSpec([-1, 4], "float32"), "a": spec, "b": spec})
    def joint_product():
        return [
            (lambda x, a, b: (x @ a, x @ b), lambda x, a, b: (x @ paddle.concat([a, b], 1)).split([a.shape[1], -1], 1))
        ]

    x, z = static.data("x", [2, 4]), static.data("z", [2, 5])
    results = (x @ parameter(4, 3)).tanh(), x @ parameter(4, 2), z @ parameter(5, 3), z @ parameter(5, 3)
    assert types_after("joint_product", *results) == ["concat", "matmul_v2", "split", "tanh", "matmul_v2", "matmul_v2"]


def test_bad_passes_are_refused(main):
    with pytest.raises(ValueError, match="no pass named 'missing'"):
        core.get_pass("missing")
    with pytest.raises(ValueError, match=r"all its arguments.*'y'"):
        ir.RegisterPass(lambda: (lambda x, y: x.exp(), lambda x, y: y))

    @passes.register_pass
    def reverse(graph, settings):
        graph.program.global_block().ops.reverse()

    h = static.data("x", [2]).sin()
    h.cos()
    with pytest.raises(RuntimeError, match=rf"(?s)pass reverse is faulty.*\(cos\) of block 0 reads {h.name} before"):
        apply_passes(main, ["reverse"])


def test_the_checker_lists_every_fault(main):
    y = (h := static.data("x", [2]).sin()).cos()
    check(main, [y.name])
    block = main.global_block()
    block._remove_var(h.name)
    block.ops[1].attrs["stray"] = 1
    with pytest.raises(ValueError, match=rf"(?s)uses {h.name}, which is not declared.*'stray'.*z is fetched"):
        check(main, ["z"])


def test_graph_nodes_and_attributes(main):
    h = static.data("x", [2]).sin()
    append("relu", {"X": h}, h)
    graph = core.Graph(main.desc)
    assert sorted(node.name() for node in graph.nodes()) == sorted(["x", "sin", h.name, "relu", h.name])
    (relu,) = (node for node in graph.nodes() if node.is_op() and node.name() == "relu")
    assert [writer.name() for writer in relu.inputs[0].inputs] == ["sin"] and relu.outputs[0].outputs == []
    assert len({node.id() for node in graph.nodes()}) == 5
    graph.set("count", 3)
    assert graph.has("count") and graph.get_int("count") == 3 and not graph.has("other")


def test_editing_an_ir_graph(main, tmp_path):
    y = (h := static.data("x", [2]).sin()).exp()
    graph = IrGraph(core.Graph(main.desc))
    sine, exp = graph.topology_sort()
    doubled = graph.create_var_node("doubled", core.VarDesc.VarType.DENSE_TENSOR, [2], paddle.float32)
    scale = graph.create_op_node("scale", {"scale": 2.0}, {"X": sine.inputs[0]}, {"Out": doubled})
    graph.link_to(scale, doubled)
    graph.update_input_link(exp.inputs[0], doubled, exp)
    graph.safe_remove_nodes({sine, *sine.outputs})
    edited = graph.to_program()
    assert operator_types(edited) == ["scale", "exp"] and not edited.global_block().has_var(h.name)
    x, result = run(edited, ["x", y])
    np.testing.assert_allclose(result, np.exp(2 * x), rtol=1e-6)
    graph.draw(tmp_path, "edited", [scale])
    assert (tmp_path / "edited.dot").read_text().count("salmon") == 1 and not graph.has_circle()
    scale.rename_input("x", y.name)
    assert graph.has_circle()
