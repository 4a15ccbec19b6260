import numpy as np
import pytest

import paddle
from paddle import amp, nn
from paddle.amp.auto_cast import amp_state


@pytest.fixture
def enabled(monkeypatch):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")


def test_on_the_cpu_nothing_changes_by_default(monkeypatch):
    monkeypatch.delenv("YULOH_CPU_AMP", raising=False)
    model = nn.Linear(2, 1, bias_attr=False)
    optimizer, before = paddle.optimizer.SGD(1.0, model.parameters()), model.weight.numpy()
    with pytest.warns(UserWarning, match="no effect on the CPU") as warned:
        assert amp.decorate(model, optimizer, "O2", "bfloat16") == (model, optimizer)
        scaler = amp.GradScaler()
        with amp.auto_cast(level="O2", dtype="bfloat16"):
            loss = model(paddle.ones([1, 2]))
            assert (amp_state()["level"], amp.is_autocast_enabled()) == ("O2", False)
    assert len(warned) == 3
    assert loss.dtype == model.weight.dtype == paddle.float32
    assert scaler.scale(loss) is loss
    loss.backward()
    scaler.step(optimizer)
    scaler.update()
    np.testing.assert_allclose(model.weight.numpy(), before - 1)
    assert (scaler.state_dict(), amp_state()) == ({}, None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [  # of a product, a sum with float32, a sum of halves, and an exponential: half or single precision
        ({}, "hshs"),
        ({"level": "OD"}, "hsss"),
        ({"level": "O2"}, "hshh"),
        ({"level": "O2", "use_promote": False}, "hhhh"),
        ({"custom_white_list": ["elementwise_add", "exp"], "custom_black_list": {"matmul"}}, "shhh"),
        ({"level": "O0"}, "sshh"),
        ({"enable": False}, "sshh"),
    ],
)
def test_each_operator_gets_its_precision(enabled, options, expected):
    x = paddle.ones([2, 2])
    half = x.astype("bfloat16")
    with amp.auto_cast(dtype="bfloat16"), amp.auto_cast(dtype="bfloat16", **options):
        results = paddle.matmul(x, x), half + x, half + half, half.exp()
        assert (x.reshape([4]).dtype, x.clone().dtype, half.reshape([4]).dtype) == (x.dtype, x.dtype, half.dtype)
    assert [result.dtype for result in results] == [half.dtype if kind == "h" else x.dtype for kind in expected]
    assert paddle.matmul(x, x).dtype == x.dtype


@pytest.mark.parametrize(
    "options", [{"level": "O3"}, {"dtype": "float32"}, {"custom_white_list": ["exp"], "custom_black_list": ["exp"]}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"O3|float32|exp"), amp.auto_cast(**options):
        pass


@pytest.mark.parametrize(("level", "dtype"), [("O1", "float16"), ("O2", "float16"), ("O2", "bfloat16")])
def test_training_follows_float32(enabled, level, dtype):
    def train(mixed):
        paddle.seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 3))
        optimizer = paddle.optimizer.Momentum(0.02, parameters=model.parameters())
        if mixed:
            amp.decorate(model, optimizer, level, dtype)
        scaler, x = amp.GradScaler(mixed, 128), paddle.randn([16, 4])
        for _ in range(10):
            with amp.auto_cast(mixed, level=level, dtype=dtype):
                logits = model(x)
                loss = nn.functional.cross_entropy(logits, paddle.arange(16) % 3)
            assert logits.dtype == getattr(paddle, dtype if mixed else "float32")
            scaler.scale(loss).backward()
            scaler.minimize(optimizer, loss)
            optimizer.clear_grad()
        assert ("master_weights" in optimizer.state_dict()) == (mixed and level == "O2")
        return loss.item()

    assert train(True) == pytest.approx(train(False), rel=0.02)


def test_decorate_spares_norms_and_excluded_layers(enabled):
    model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Linear(2, 2), nn.Embedding(2, 2))
    amp.decorate(model, level="O2", save_dtype="float32", excluded_layers=[model[2], nn.Embedding])
    assert [layer.weight.dtype for layer in model] == [paddle.float16] + [paddle.float32] * 3
    state = {key: item + 1 for key, item in model.state_dict().items()}
    assert {item.dtype for item in state.values()} == {paddle.float32}
    model.set_state_dict(state)
    assert model[0].bias.tolist() == [1, 1]


def test_the_scale_follows_overflows_which_skip_the_step(enabled):
    x = paddle.to_tensor([0.0], stop_gradient=False)
    optimizer = paddle.optimizer.SGD(1.0, [x])
    scaler = amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    for slope, position, scale in [(1, -1, 8), (np.inf, -1, 8), (np.nan, -1, 4), (1, -2, 4), (1, -3, 8)]:
        scaler.scale(x * slope).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        state, scaler = scaler.state_dict(), amp.GradScaler()
        scaler.load_state_dict(state)
        assert (x.item(), state["scale"].item()) == (position, scale)


def test_gradients_are_unscaled_once(enabled):
    table, scaler = nn.Embedding(3, 1, sparse=True), amp.GradScaler()
    optimizer = paddle.optimizer.SGD(1.0, table.parameters())
    scaler.scale(table(paddle.to_tensor([2, 2])).sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="unscaled already"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert table.weight.grad.is_selected_rows()
    assert table.weight.grad.tolist() == [[0], [0], [2]]
    with pytest.raises(RuntimeError, match="called already"):
        scaler.step(optimizer)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("sparse", [False, True])
def test_master_gradients_add_up_in_float32(enabled, dtype, sparse):
    table = nn.Embedding(2, 1, sparse=sparse, weight_attr=nn.initializer.Constant(0.0))
    optimizer = paddle.optimizer.SGD(1.0, table.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1e6))
    amp.decorate(table, optimizer, "O2", dtype, master_grad=True)
    scaler = amp.GradScaler(init_loss_scaling=2)
    for step in (1, 2):
        for factor in (4096, 1):  # whose sum neither dtype can hold
            scaler.scale(table(paddle.to_tensor([1])) * factor).backward()
        assert table.weight.grad.dtype == paddle.float32
        scaler.minimize(optimizer, paddle.zeros([]))
        optimizer.clear_grad()
        assert optimizer.state_dict()["master_weights"][table.weight.name].tolist() == [[0], [-4097 * step]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_norm_on_the_white_list_narrows_only_its_data(enabled, dtype):
    x, weight, bias = paddle.to_tensor([[-1.0, 1.0]]), paddle.full([2], 4097.0), paddle.full([2], -4096.0)
    with amp.auto_cast(custom_white_list={"layer_norm"}, dtype=dtype):
        y = nn.functional.layer_norm(x, 2, weight, bias, 0.0)
    assert y.dtype == getattr(paddle, dtype) and y[0, 1].item() == 1
