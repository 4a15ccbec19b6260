"""`append_op` with Paddle's names, and what the registry checks and tells."""

import numpy as np
import pytest
from legacy_cases import CASES, run

import paddle
from paddle import static
from paddle.base import core
from paddle.base.framework import OpProtoHolder

VarType = core.VarDesc.VarType


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_operator(case):
    for got, expected in zip(*run(case), strict=True):
        np.testing.assert_allclose(got, expected, 1e-4, 1e-5, strict=True)


@pytest.fixture
def block():
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()):
        yield static.default_main_program().global_block()
    paddle.disable_static()


def append(block, type, inputs=None, slot="Out", **attrs):
    block.append_op(type, inputs, {slot: (result := block.create_var())}, attrs)
    return result


def fetch(*variables, **feed):
    return static.Executor().run(feed=feed, fetch_list=variables)


@pytest.mark.parametrize(
    ("type", "spread"), [("uniform_random", 3**-0.5), ("gaussian_random", 1), ("truncated_gaussian_random", 0.88)]
)
def test_random_numbers_are_new_at_each_run_unless_seeded(block, type, spread):
    variables = [append(block, type, shape=[20000], seed=seed) for seed in (0, 0, 7)]
    (a, b, seeded), (again, _, reseeded) = fetch(*variables), fetch(*variables)
    assert abs(a.mean()) < 0.05 and abs(a.std() - spread) < 0.05
    assert (a != b).any() and (a != again).any() and (seeded == reseeded).all()


def test_dropout_follows_its_seed_and_so_does_its_gradient(block):
    x = static.data("x", [1000])
    x.stop_gradient = False
    inputs, mask = {"X": x, "Seed": append(block, "seed")}, block.create_var()
    first, second = (append(block, "dropout", inputs, dropout_prob=0.25) for _ in range(2))
    block.append_op("dropout", {"X": x}, {"Out": (own := block.create_var()), "Mask": mask})
    a, b, c, kept, slope = fetch(first, second, own, mask, *static.gradients(own, x), x=np.ones(1000, "float32"))
    assert (a == b).all() and 0.68 < a.mean() < 0.82
    assert (c == kept).all() and (c == slope).all() and 0.4 < c.mean() < 0.6


def test_a_shape_may_come_from_data(block):
    x, sizes = static.data("x", [6]), static.data("sizes", [2], "int32")
    y = append(block, "reshape2", {"X": x, "Shape": sizes})
    assert y.shape == [-1, -1]
    assert y.op.definition.spelled(y.op) == ({"X": ["x"], "Shape": ["sizes"]}, {"shape": ()})
    for shape in [(2, 3), (6, 1)]:
        assert fetch(y, x=np.ones(6, "float32"), sizes=np.array(shape, "int32"))[0].shape == shape


def test_a_shape_that_follows_from_constants_is_known_while_building(block):
    start, end, step = (append(block, "fill_constant", shape=[1], dtype=2, value=n) for n in (1, 8, 3))
    sizes = append(block, "range", {"Start": start, "End": end, "Step": step})
    assert append(block, "fill_constant", {"ShapeTensor": sizes}).shape == [1, 4, 7]


def test_defaults_are_filled_in(block):
    x = static.data("x", [2, 2])
    assert append(block, "mul", {"X": x, "Y": x}).op.attr("y_num_col_dims") == 1
    assert append(block, "cast", {"X": x}, out_dtype=paddle.int64).op.attr("out_dtype") == 3
    assert append(block, "cosine_similarity", {"X1": x, "X2": x}).op.attr("axis") == 1


@pytest.mark.parametrize(
    ("type", "slots", "attrs", "error", "message"),
    [
        ("dropout", "X", {"dropout_prob": 1.5}, IndexError, r"OutOfRange.*dropout_prob must lie in \[0, 1\]"),
        ("transpose2", "X", {}, ValueError, "InvalidArgument.*axis is required"),
        ("pool2d", "X", {"ksize": [1, 1], "pooling_type": "min"}, ValueError, "must be 'max' or 'avg'"),
        ("softmax", "X", {"axis": 0.5}, TypeError, "InvalidType.*axis takes int"),
        ("softmax", "X", {"axes": 0}, ValueError, "no attribute 'axes'"),
        ("softmax", "X", {"fuse_relu": True}, ValueError, "no attribute 'fuse_relu'"),
        ("cast", "X", {"out_dtype": 99}, ValueError, "not the code of a dtype"),
        ("mul", "X", {}, ValueError, "input Y is missing"),
        ("relu", "X Y", {}, ValueError, "no input 'Y'"),
        ("matmul", "X Y", {"head_number": 2}, ValueError, "head_number cannot be 2"),
    ],
)
def test_malformed_operators_are_refused(block, type, slots, attrs, error, message):
    with pytest.raises(error, match=message):
        append(block, type, dict.fromkeys(slots.split(), static.data("x", [2, 2])), **attrs)
    assert not block.ops


def test_a_sum_is_selected_rows_only_if_every_term_is(block):
    terms = [block.create_var(type=VarType.SELECTED_ROWS) for _ in range(3)]
    total = append(block, "sum", {"X": terms})
    assert total.type == VarType.SELECTED_ROWS
    terms[1].desc.set_type(VarType.LOD_TENSOR)
    total.op.desc.infer_var_type(block.desc)
    assert total.type == append(block, "relu", {"X": terms[0]}).type == VarType.LOD_TENSOR


def test_sums_of_sparse_gradients_and_of_arrays(block):
    table = static.data("table", [3, 1])
    table.stop_gradient = False
    rows = paddle.nn.functional.embedding(paddle.to_tensor([2, 0, 2]), table, sparse=True)
    sparse = append(block, "sum", {"X": static.gradients(rows, table) * 2})
    array = paddle.tensor.array_write(table, paddle.zeros([1], "int64"))
    arrays = append(block, "sum", {"X": [array, array]})
    assert (sparse.type, arrays.type) == (VarType.SELECTED_ROWS, VarType.LOD_TENSOR_ARRAY)
    counts, (doubled,) = fetch(sparse, arrays, table=np.ones((3, 1), "float32"))
    assert counts.tolist() == [[2], [0], [4]] and doubled.tolist() == [[2]] * 3


def test_protos():
    protos = {proto.type: proto for proto in core.get_all_op_protos()}
    assert {"mul", "pool2d", "cosine_similarity"} < set(protos)
    split = OpProtoHolder.instance().get_op_proto("split")
    assert {slot[:3] for slot in split.inputs} == {
        ("X", False, False), ("AxisTensor", True, False), ("SectionsTensorList", True, True),
    }  # fmt: skip
    assert split.outputs[0].duplicable and [attr[:2] for attr in split.attrs] == [
        ("sections", 3),
        ("num", 0),
        ("axis", 0),
    ]
    with pytest.raises(ValueError, match="NotFound"):
        OpProtoHolder.instance().get_op_proto("nothing")


@pytest.mark.parametrize(
    ("type", "unread"),
    [
        ("elementwise_add", ""), ("fill_constant", ""), ("elementwise_add_grad", "X Y"), ("mean_grad", "X"),
        ("elementwise_mul_grad", ""), ("concat_grad", "X"), ("shape", "Input"), ("fill_any_like", "X"),
    ],
)  # fmt: skip
def test_inputs_whose_elements_are_never_read(type, unread):
    assert core.infer_no_need_buffer_slots(type, {}, {}, {}) == set(unread.split())


def test_unread_inputs_of_a_recorded_program(block):
    x, table = static.data("x", [None], "int64"), static.create_parameter([4, 2], "float32")
    rows = paddle.nn.functional.embedding(x, table)
    static.append_backward((rows + rows).mean())
    found = {op.type: core.infer_no_need_buffer_slots(op.type, op.inputs, op.outputs, op.attrs) for op in block.ops}
    assert {type: slots for type, slots in found.items() if slots} == {
        "reduce_mean_grad": {"X"}, "elementwise_add_grad": {"X", "Y"}, "lookup_table_v2_grad": {"W"},
    }  # fmt: skip
