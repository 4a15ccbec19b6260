"""Sequences, selected rows and click-through layers in programs. Literal figures are those of Paddle 2.6.2."""

import itertools

import numpy as np
import pytest

import paddle
from paddle import base, static
from paddle.incubate.layers.nn import shuffle_batch
from paddle.static import nn
from yuloh.program import execution, padding

CPU = paddle.CPUPlace()


@pytest.fixture(autouse=True)
def block():
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield static.default_main_program().global_block()
    paddle.disable_static()


def column(count, *lengths, dtype="float32"):
    return base.create_lod_tensor(np.arange(1, count + 1, dtype=dtype)[:, None], lengths, CPU)


def declare(**feed):
    arrays = {name: np.array(data) for name, data in feed.items()}
    levels = {name: len(data.lod()) for name, data in feed.items() if isinstance(data, base.LoDTensor)}
    return [static.data(name, [None, *a.shape[1:]], a.dtype, levels.get(name, 0)) for name, a in arrays.items()]


def started():
    (executor := static.Executor()).run(static.default_startup_program())
    return executor


def branches(x):
    return nn.cond(x.sum() > 0, lambda: x * 2 + nn.sequence_reverse(x), lambda: -x)


def padded_and_back(x):
    return nn.sequence_unpad(*nn.sequence_pad(x, paddle.zeros([1])))


TWO, NESTED = column(5, [2, 3]), column(5, [2, 1], [2, 0, 3])
TAPS = paddle.nn.initializer.Assign(np.array([[1], [10], [100], [1000]], "float32"))


@pytest.mark.parametrize(
    ("build", "inputs", "rows", "lod"),
    [
        (lambda x: nn.sequence_pool(x, "max", pad_value=9.0), [NESTED], [2, 9, 5], [[0, 2, 3]]),
        (lambda x: nn.sequence_last_step(nn.sequence_first_step(x) + 1), [NESTED], [1, 4], []),
        (nn.sequence_softmax, [column(3, [2, 1])], [0.268941, 0.731059, 1], [[0, 2, 3]]),
        (lambda x: nn.sequence_conv(x, 1, 4, param_attr=TAPS), [TWO], [2100, 210, 4300, 5430, 543], TWO.lod()),
        (
            lambda x, y: nn.sequence_expand(x, y, 0), [column(4, [1, 3]), column(8, [2, 2], [3, 3, 1, 1])],
            [1, 1, 2, 3, 4, 2, 3, 4], [[0, 1, 2, 5, 8]],
        ),
        (nn.sequence_expand, [column(3), column(5, [2, 0, 3])], [1, 1, 3, 3, 3], []),
        (nn.sequence_expand_as, [column(2), TWO], [1, 1, 2, 2, 2], TWO.lod()),
        (lambda x: nn.sequence_pad(x, paddle.zeros([1]))[0], [TWO], [1, 2, 0, 3, 4, 5], []),
        (lambda x: nn.sequence_pad(x, paddle.ones([1]), 4)[0], [TWO], [1, 2, 1, 1, 3, 4, 5, 1], []),
        (padded_and_back, [TWO], [1, 2, 3, 4, 5], TWO.lod()),
        (lambda x, y: nn.sequence_concat([x, -y]), [TWO, column(2, [1, 1])], [1, 2, -1, 3, 4, 5, -2], [[0, 3, 7]]),
        (nn.sequence_slice, [TWO, np.array([[0], [1]]), np.array([[0], [2]])], [4, 5], [[0, 0, 2]]),
        (lambda x: nn.sequence_reshape(x, 2), [column(6, [2, 4])], [1, 2, 3, 4, 5, 6], [[0, 1, 3]]),
        (lambda x: nn.sequence_enumerate(x, 2, 7), [column(3, [2, 1], dtype="int64")], [1, 2, 2, 7, 3, 7], [[0, 2, 3]]),
        (
            nn.sequence_scatter, [np.ones((2, 4), "float32"), column(3, [2, 1], dtype="int64"), column(3, [2, 1])],
            [1, 2, 3, 1, 1, 1, 1, 4], [],
        ),
        (branches, [TWO], [4, 5, 11, 12, 13], TWO.lod()),
        (lambda x: paddle.concat([x, x], 1).sum(1), [NESTED], [2, 4, 6, 8, 10], NESTED.lod()),
        (lambda x: x.sum(0), [TWO], [15], []),
    ],
)  # fmt: skip
def test_values_and_offsets(build, inputs, rows, lod):
    feed = dict(zip("xyz", inputs))
    result = build(*declare(**feed))
    (got,) = started().run(feed=feed, fetch_list=[result], return_numpy=False)
    np.testing.assert_allclose(np.array(got).ravel(), rows, rtol=1e-5)
    assert got.lod() == lod and result.lod_level == len(lod)


def test_gradients_have_the_offsets_of_their_variables():
    (x,) = declare(x=TWO)
    x.stop_gradient = False
    repeated = nn.sequence_expand(padded_and_back(x * x), x)
    (gradient,) = static.gradients(nn.sequence_pool(repeated, "average"), x)
    (got,) = started().run(feed={"x": TWO}, fetch_list=[gradient], return_numpy=False)
    assert got.lod() == TWO.lod()
    np.testing.assert_allclose(np.array(got).ravel(), [2, 4, 6, 8, 10], rtol=1e-6)


def test_missing_and_wrong_offsets():
    with pytest.raises(ValueError, match="plain has no sequence offsets"):
        nn.sequence_pool(static.data("plain", [None, 1]), "sum")
    pooled, short = nn.sequence_pool(*declare(x=TWO), "sum"), column(5)
    short.set_recursive_sequence_lengths([[2, 2]])
    for data, message in [(np.array(TWO), "Feed it as a LoDTensor"), (NESTED, "lod_level=1"), (short, "x cannot have")]:
        with pytest.raises(ValueError, match=message):
            static.Executor().run(feed={"x": data}, fetch_list=[pooled])


def test_a_feeder_nests_samples():
    feed = base.DataFeeder([static.data("x", [None, 1], "int64", 2)], CPU).feed([([[1, 2], []],), ([[3]],)])
    assert feed["x"].lod() == [[0, 2, 3], [0, 2, 2, 3]] and np.array(feed["x"]).tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("sparse", [False, True])
def test_batches_of_any_total_length_share_a_few_plans(sparse, monkeypatch):
    ids, label = static.data("ids", [None, 1], "int64", 1), static.data("label", [None, 1])
    rows = nn.embedding(ids, [500, 4], is_sparse=sparse, padding_idx=0).squeeze(-2)
    pooled = nn.sequence_pool(rows, "average") + nn.sequence_pool(rows, "max")
    loss = ((nn.fc(pooled, 1) - label) ** 2).mean()
    paddle.optimizer.Adam(0.05, lazy_mode=True).minimize(loss)
    plans, plan = [], execution._Stretch._plan
    monkeypatch.setattr(execution._Stretch, "_plan", lambda self, *a: plans.append(self.start) or plan(self, *a))

    def train(*also):
        paddle.seed(0)
        executor, rng, losses = started(), np.random.default_rng(0), []
        plans.clear()
        for total in range(100, 112):
            lengths = rng.multinomial(total, [1 / 8] * 8)
            feed = {"ids": base.create_lod_tensor(rng.integers(0, 500, (total, 1)), [lengths], CPU)}
            loss_now, *rest = executor.run(feed=feed | {"label": np.ones((8, 1), "float32")}, fetch_list=[loss, *also])
            assert all(len(item) == total for item in rest)
            losses.append(loss_now)
        table = static.default_main_program().all_parameters()[0].get_value().numpy()
        return np.concatenate([losses, table.ravel()]), max(map(plans.count, plans))

    (quick, few), (exact, many) = train(), train(rows)
    np.testing.assert_allclose(quick, exact, rtol=1e-4, atol=1e-6)
    assert few <= 2 and many >= 12 and quick[11] < quick[0]


def test_rows_that_are_mixed_are_not_padded(block):
    rows = nn.embedding(static.data("ids", [None], "int64", 1), [9, 2])
    pooled = nn.sequence_pool(rows - rows.mean(), "sum")
    assert not padding._hides_spare_rows(execution.compiled(block, [pooled.name]), "ids")


@pytest.mark.parametrize("type", ["lookup_table", "lookup_table_v2"])
def test_an_appended_lookup_has_a_sparse_gradient(block, type):
    table = static.create_parameter([6, 2], "float32", default_initializer=paddle.nn.initializer.Constant(1))
    inputs = {"Ids": static.data("ids", [None, 1], "int64"), "W": table}
    block.append_op(type, inputs, {"Out": (rows := block.create_var())}, {"is_sparse": True, "padding_idx": 1})
    (gradient,) = static.gradients(rows, table)
    update = {"Param": table, "Grad": gradient, "LearningRate": paddle.full([1], 0.5)}
    assert block.append_op("sgd", update, {"ParamOut": table}).definition.on_host
    (got,) = started().run(feed={"ids": np.array([[4], [1], [4], [0]])}, fetch_list=[gradient], return_numpy=False)
    assert isinstance(got, base.core.SelectedRows) and (got.rows(), got.height()) == ([0, 1, 4], 6)
    assert table.get_value().numpy()[:, 0].tolist() == [0.5, 1, 1, 1, 0, 1]


def test_selected_rows_in_a_scope(block):
    kind = base.core.VarDesc.VarType.SELECTED_ROWS
    sparse = block.create_var("sparse", [5, 1], type=kind, persistable=True)
    block.append_op("merge_selected_rows", {"X": sparse}, {"Out": (merged := block.create_var())})
    block.append_op("get_tensor_from_selected_rows", {"X": merged}, {"Out": (values := block.create_var())})
    holder = static.global_scope().var("sparse").get_selected_rows()
    holder.set_rows([3, 0, 3])
    holder.set_height(5)
    holder.get_tensor().set(np.array(column(3)), CPU)
    rows, dense = static.Executor().run(fetch_list=[values, sparse + 1])
    assert rows.tolist() == [[2], [4]] and dense.ravel().tolist() == [3, 1, 1, 5, 1]
    holder.set_height(2)
    with pytest.raises(ValueError, match=r"rows \[3 0 3\] of 2"):
        static.Executor().run(fetch_list=[values])


def test_sparse_embedding_drops_the_last_axis_of_its_ids():
    feed = {"ids": column(3, [2, 1], dtype="int64")}
    rows = nn.sparse_embedding(*declare(**feed), [5, 2], padding_idx=2)
    ((table, gradient),) = static.append_backward(rows.sum())
    (got,) = started().run(feed=feed, fetch_list=[nn.sequence_pool(rows, "sum")])
    assert gradient.is_selected_rows() and (got == table.get_value().numpy()[[1, 3]]).all()


SCORES, CLICKS = np.array([[0.1], [0.6], [0.55], [0.8], [1]], "float32"), np.array([[0], [0], [1], [1], [0]])


def test_auc_counts_as_paddle_does():
    feed = {"p": np.hstack([1 - SCORES, SCORES]), "y": CLICKS}
    overall, recent, states = static.auc(*declare(**feed), num_thresholds=3, slide_steps=2)
    executor = started()
    for _ in range(3):
        got = executor.run(feed=feed, fetch_list=[overall, recent, *states])
    assert got[:2] == [pytest.approx(7 / 12)] * 2 and got[2].tolist() == [0, 1, 1, 0, 0, 1, 1, 0, 0, 2, 2, 0, 3]
    assert got[5].tolist() == [[3, 3, 0, 3]]
    with pytest.raises(ValueError, match="between 0 and 1"):
        executor.run(feed=feed | {"p": feed["p"] * 2}, fetch_list=[overall])


def test_auc_windows_curves_and_fake_samples():
    feed = {"p": SCORES, "y": CLICKS, "w": np.array([[1], [1], [1], [1], [0]], "float32")}
    p, y, w = declare(**feed)
    areas = [*static.auc(p, y, ins_tag_weight=w)[:2], static.auc(p, y, "PR")[1]]
    executor = started()
    assert executor.run(feed=feed, fetch_list=areas) == pytest.approx([0.75, 0.75, 0.5])
    assert executor.run(feed=feed | {"y": 1 - CLICKS}, fetch_list=areas[:2]) == pytest.approx([0.5, 0.25])


def test_ctr_metrics_add_up():
    feed = {"p": SCORES, "y": CLICKS.astype("float32")}
    totals, executor = static.ctr_metric_bundle(*declare(**feed)), started()
    executor.run(feed=feed)
    got = [total.item() for total in executor.run(feed=feed, fetch_list=totals)]
    assert got == pytest.approx([3.225, 4.7, 6.1, 6.45161, 4, 10])


@pytest.mark.parametrize(
    ("slot_dim", "second", "added"),
    [(-1, [-0.25, 5.75], [[3, 3], [6, 15], [20.753, 86.753]]), (2, [0, 0], [[1, 1], [3, 5.5], [10.252, 37.252]])],
)
def test_data_norm(block, slot_dim, second, added):
    feed = {"x": np.array([[1, 2], [0, 4], [5, 9]], "float32")}
    first = {"batch_size": 2, "batch_sum": 1, "batch_square": 8, "scale_w": 3, "bias": 0.5}
    settings = {"slot_dim": slot_dim, "summary_decay_rate": 0.5, "enable_scale_and_shift": True}
    y = nn.data_norm(*declare(**feed), epsilon=1e-3, param_attr=first, **settings)
    (_, slope), _ = sorted(paddle.optimizer.SGD(0.1).minimize(y.sum())[1], key=lambda pair: "bias" in pair[0].name)
    executor = started()
    executor.run(block.program.clone(for_test=True), feed, [y])
    got, slope = executor.run(feed=feed, fetch_list=[y, slope])
    assert got.tolist() == [[1.25, 2.75], second, [7.25, 13.25]]
    assert slope.tolist() == ([2.25, 6.75] if slot_dim < 0 else [2.5, 5])
    sums = [block.var(f"dn.batch_{name}").get_value().numpy() for name in ("size", "sum", "square_sum")]
    np.testing.assert_allclose(sums, np.add(added, [[1], [0.5], [4]]), rtol=1e-6)


@pytest.mark.parametrize(
    ("sampler", "chances"),
    [("uniform", [0.25] * 4), ("log_uniform", [0.5, 0.29248, 0.20752, 0]), ("custom_dist", [0.1, 0.6, 0, 0.3])],
)
def test_nce_draws_from_its_sampler(sampler, chances):
    feed = {"x": np.ones((4000, 2), "float32"), "y": np.ones((4000, 1), "int64")}
    weight = paddle.nn.initializer.Constant(0.1)
    cost = nn.nce(*declare(**feed), 4, None, weight, None, 3, sampler=sampler, custom_dist=chances, is_sparse=True)
    gradients = [gradient for _, gradient in static.append_backward(cost.mean())]
    got, *_ = started().run(feed=feed, fetch_list=[cost, *gradients])
    model = 1 / (1 + np.exp(-0.2))
    noise = sum(3 * chance * np.log1p(model / (3 * chance)) for chance in chances if chance)
    assert got.shape == (4000, 1) and all(gradient.is_selected_rows() for gradient in gradients)
    assert got.mean() == pytest.approx((np.log1p(3 * chances[1] / model) + noise) / 4, rel=0.015)


def test_shuffle_batch_moves_rows_and_their_gradients():
    feed = {"x": np.arange(48, dtype="float32").reshape(4, 6, 2)}
    (x,) = declare(**feed)
    x.stop_gradient = False
    shuffled = shuffle_batch(x, seed=3)
    fetched = [shuffled, *static.gradients((shuffled * shuffled).sum(), x)]
    executor = started()
    (first, slope), (second, _) = (executor.run(feed=feed, fetch_list=fetched) for _ in range(2))
    assert sorted(first.reshape(-1, 2).tolist()) == feed["x"].reshape(-1, 2).tolist() and (slope == 2 * feed["x"]).all()
    assert (first != second).any() and (first == started().run(feed=feed, fetch_list=fetched)[0]).all()


def test_a_model_of_sequences_is_saved_and_served(tmp_path):
    feed = {"a": column(5, [2, 3], dtype="int64"), "b": column(3, [1, 2], dtype="int64")}
    a, b = inputs = declare(**feed)
    steps = nn.sequence_conv(nn.embedding(a, [6, 4], is_sparse=True).squeeze(1), 3, act="tanh")
    pooled = [nn.sequence_pool(steps, "max"), nn.sequence_pool(nn.sparse_embedding(b, [6, 2]), "sum")]
    outputs, executor = [nn.fc(paddle.concat(pooled, 1), 2), nn.sequence_reverse(steps)], started()
    expected = executor.run(feed=feed, fetch_list=outputs)
    with pytest.raises(NotImplementedError, match=r"only the \.pdmodel format"):
        static.save_inference_model(tmp_path / "model.json", inputs, outputs, executor)
    static.save_inference_model(tmp_path / "model", inputs, outputs, executor)

    program, _, fetched = static.load_inference_model(tmp_path / "model", executor)
    config = paddle.inference.Config(str(tmp_path / "model.pdmodel"), str(tmp_path / "model.pdiparams"))
    predictor = paddle.inference.create_predictor(config)
    for name, data in feed.items():
        predictor.get_input_handle(name).copy_from_cpu(np.array(data))
        predictor.get_input_handle(name).set_lod(data.lod())
    predictor.run()
    handles = list(map(predictor.get_output_handle, predictor.get_output_names()))
    assert [handle.lod() for handle in handles] == [[], [[0, 2, 5]]]
    for handle, loaded, array in zip(handles, executor.run(program, feed, fetched), expected, strict=True):
        np.testing.assert_allclose([handle.copy_to_cpu(), loaded], [array, array], atol=1e-6)
    predictor.get_input_handle("b").set_lod([[0, 1, 2]])
    with pytest.raises(ValueError, match="3 rows"):
        predictor.run()


def test_an_empty_part_of_a_batch_runs():
    pooled = nn.sequence_pool(nn.sequence_softmax(*declare(x=TWO)), "max")
    compiled = static.CompiledProgram(static.default_main_program())
    results = [static.Executor().run(compiled, {"x": part}, [pooled])[0] for part in TWO.split(3)]
    assert [len(result) for result in results] == [1, 1, 0] and results[0].item() == pytest.approx(0.731059)


@pytest.mark.parametrize("lazy", [False, True])
def test_an_appended_adam_is_lazy_if_asked(block, lazy):
    gradient = block.create_var("g", [3, 1], type=base.core.VarDesc.VarType.SELECTED_ROWS)
    state = {slot: static.create_global_var([3, 1], 1, "float32", True) for slot in ("Param", "Moment1", "Moment2")}
    state |= {slot: static.create_global_var([1], 0.9, "float32", True) for slot in ("Beta1Pow", "Beta2Pow")}
    inputs = state | {"Grad": gradient, "LearningRate": paddle.full([1], 0.1)}
    block.append_op("adam", inputs, {f"{slot}Out": var for slot, var in state.items()}, {"lazy_mode": lazy})
    (rows := base.core.SelectedRows([1, 1], 3)).get_tensor().set(np.array(column(2)), CPU)
    (moment,) = started().run(feed={"g": rows}, fetch_list=[state["Moment1"]])
    assert moment.ravel().tolist() == pytest.approx([1, 1.2, 1] if lazy else [0.9, 1.2, 0.9])


def test_lod_reset_takes_offsets_from_a_list_a_tensor_or_other_sequences():
    x, nested = static.data("x", [-1, 1], lod_level=1), static.data("nested", [-1, 1], lod_level=2)
    x.stop_gradient = False
    reset = [
        nn.lod_reset(x, target_lod=[0, 4, 5]),
        nn.lod_reset(x, static.data("y", [-1], "int32")),
        nn.lod_reset(x, nested),
    ]
    pooled = [nn.sequence_pool(item, "average") for item in reset]
    feed = {"x": column(5, [2, 3]), "y": np.int32([0, 1, 5]), "nested": column(5, [2], [3, 2])}
    results = static.Executor().run(None, feed, [*reset, *pooled, *static.gradients(pooled[0], x)], return_numpy=False)
    assert [item.lod() for item in results[:3]] == [[[0, 4, 5]], [[0, 1, 5]], [[0, 2], [0, 3, 5]]]
    assert [np.array(item).ravel().tolist() for item in results[3:]] == [[2.5, 5], [1, 3.5], [2, 4.5], [0.25] * 4 + [1]]
    with pytest.raises(ValueError, match="ends at 4"):
        static.Executor().run(None, feed | {"y": np.int32([0, 1, 4])}, pooled)


@pytest.mark.parametrize("filename", [None, "all"])
def test_persistables_go_to_binary_files_and_back(tmp_path, filename):
    result, executor, feed = nn.fc(static.data("x", [1, 3]), 2), static.Executor(), {"x": np.ones((1, 3), "float32")}
    executor.run(static.default_startup_program())
    paddle.distributed.io.save_persistables(executor, tmp_path / "saved", filename=filename)
    expected = executor.run(None, feed, [result])
    with static.scope_guard(static.Scope()):
        paddle.distributed.io.load_persistables(executor, tmp_path / "saved", filename=filename)
        np.testing.assert_array_equal(executor.run(None, feed, [result]), expected)
    assert len(list((tmp_path / "saved").iterdir())) == (1 if filename else 2)


def test_fetched_holders_share_no_memory():
    x = static.data("x", [None, 2])
    weight, doubled = static.create_parameter([2], "float32"), x * 2
    fetch_list = [x, weight, doubled, doubled, doubled.reshape([-1]), paddle.assign(weight), x.reshape([-1])]
    executor, fed = started(), base.create_lod_tensor(np.ones((3, 2), "float32"), [[3]], CPU)
    runs = [executor.run(feed={"x": fed}, fetch_list=fetch_list, return_numpy=False) for _ in range(2)]
    arrays = [fed.tensor._data, *(holder.tensor._data for run in runs for holder in run)]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
