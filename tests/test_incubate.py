import numpy as np
import pytest
import scipy.optimize
import scipy.special

import paddle
from paddle import incubate, nn, static
from paddle.incubate.nn import functional as F
from paddle.incubate.optimizer.functional import minimize_bfgs, minimize_lbfgs
from paddle.incubate.xpu.resnet_block import ResNetBasicBlock


def close(got, expected):
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("before", [False, True])
def test_the_fused_encoder_is_the_plain_one(before):
    plain = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", normalize_before=before)
    fused = incubate.nn.FusedTransformerEncoderLayer(8, 2, 16, 0.0, "gelu", normalize_before=before)
    for param in plain.parameters():
        param.set_value(paddle.randn(param.shape) / 2)
    *projections, last = plain.self_attn.children()
    values = [
        paddle.stack([layer.weight.T for layer in projections]).reshape([3, 2, 4, 8]),
        paddle.stack([layer.bias for layer in projections]).reshape([3, 2, 4]),
        *nn.Sequential(last, plain.norm1, plain.linear1, plain.linear2, plain.norm2).parameters(),
    ]
    for param, value in zip(fused.parameters(), values, strict=True):
        param.set_value(value)
    x, mask = paddle.randn([2, 5, 8]), paddle.ones([5, 5], "bool").tril()
    x.stop_gradient = False
    expected = plain(x, mask)
    for run in (fused, paddle.jit.to_static(lambda *inputs: fused(*inputs))):
        close(y := run(x, mask), expected)
        close(paddle.grad(y.sin(), x)[0], paddle.grad(expected.sin(), x, retain_graph=True)[0])
    cache = paddle.zeros([2, 2, 2, 0, 4])
    for step in range(5):
        y, cache = fused(x[:, step : step + 1], cache=cache)
        close(y[:, 0], expected[:, step])


def test_attention_takes_either_layout_of_weights():
    one, other = (incubate.nn.FusedMultiHeadAttention(8, 2, transpose_qkv_wb=flag).eval() for flag in (False, True))
    other.qkv_weight.set_value(one.qkv_weight.reshape([24, 8]).T)
    other.linear_weight.set_value(one.linear_weight)
    close(one(x := paddle.randn([2, 3, 8])), other(x))
    with pytest.raises(ValueError, match="query itself"):
        one(x, x + 1)


@pytest.mark.parametrize("adjacent", [True, False])
def test_rotary_embeddings_multiply_complex_numbers(adjacent):
    q, ids = paddle.randn([2, 3, 2, 4]), np.array([[2, 0, 1], [1, 1, 2]])
    real, imaginary = ([0, 2], [1, 3]) if adjacent else ([0, 1], [2, 3])
    angles = np.zeros((3, 4), "float32")
    angles[:, real] = angles[:, imaginary] = np.outer(range(3), [1, 0.01])
    tables = {"sin": paddle.to_tensor(np.sin(angles)), "cos": paddle.to_tensor(np.cos(angles))}

    def pairs(x):
        return x.numpy()[..., real] + 1j * x.numpy()[..., imaginary]

    for positions, chosen in [(np.arange(3)[None], {}), (ids, {"position_ids": paddle.to_tensor(ids)})]:
        expected = pairs(q) * np.exp(1j * angles[positions][:, :, None, real])
        for given in ({}, tables):
            options = {"use_neox_rotary_style": adjacent, **chosen, **given}
            turned, key, value = F.fused_rotary_position_embedding(q, q, **options)
            close(pairs(turned), expected), close(key, turned)
            assert value is None
            turned = F.fused_rotary_position_embedding(q.transpose([1, 0, 2, 3]), time_major=True, **options)[0]
            close(pairs(turned).swapaxes(0, 1), expected)


def test_norms_give_paddles_figures():
    x, ones = paddle.arange(8.0).reshape([2, 4]), paddle.ones([4])
    y, total, mean, inverse = F.fused_layer_norm(x, ones, ones, 1e-5, 2.0, 1, ones, x)
    close(y, [[-0.34164023, 0.55278659, 1.44721341, 2.34164023]] * 2)
    close(total, 3 * x + 1), close(mean, [5.5, 17.5]), close(inverse, [0.29814228] * 2)
    close(F.fused_rms_norm(x, ones, ones, 1e-5, 1, ones, x)[0][0], [1.21821785, 1.65465355, 2.09108925, 2.52752495])
    close(F.fast_ln(x, ones, ones)[0], y)
    close(F.fused_rms_norm_ext(x, ones)[1], np.array([3.5, 31.5]) ** -0.5)
    close(incubate.nn.FusedBiasDropoutResidualLayerNorm(4).eval()(x, x), y - 1)
    with pytest.raises(NotImplementedError, match="quantized"):
        F.fused_rms_norm(x, ones, None, 1e-5, quant_scale=0.5)


def test_small_compositions():
    x, w, b = paddle.randn([4, 4]), paddle.randn([2, 4]), paddle.randn([2])
    close(F.fused_linear_activation(x, w, b, True, True, "relu"), np.maximum(x.numpy().T @ w.numpy().T + b.numpy(), 0))
    close(F.fused_bias_act(x, x[0], act_method="geglu"), nn.functional.gelu((x + x[0])[:, :2]) * (x + x[0])[:, 2:])
    assert set(incubate.nn.FusedDropoutAdd()(paddle.ones([99]), paddle.ones([99])).tolist()) == {1, 3}
    mask = np.triu(np.full((4, 4), -np.inf, "float32"), 1)
    close(incubate.softmax_mask_fuse_upper_triangle(x), scipy.special.softmax(x.numpy() + mask, -1))
    close(incubate.softmax_mask_fuse(x, paddle.to_tensor(mask)), scipy.special.softmax(x.numpy() + mask, -1))
    close(incubate.identity_loss(x, 1), x.numpy().mean())


@pytest.mark.parametrize("mask", [None, 0.0])
def test_attention_leaves_padding_out(mask):
    (q, k, v), lengths = paddle.randn([3, 3, 2, 4, 4]), paddle.to_tensor([4, 2, 0], "int32")
    mask = None if mask is None else paddle.zeros([3, 1, 4, 4])
    y = F.variable_length_memory_efficient_attention(q, k, v, lengths, lengths, mask)
    close(y[1, :, :2], nn.functional.softmax(q[1, :, :2] @ k[1, :, :2].mT / 2) @ v[1, :, :2])
    assert not y[1, :, 2:].numpy().any() and not y[2].numpy().any()


def test_the_resnet_block_is_its_layers():
    block = ResNetBasicBlock(2, 4, 3, 4, 4, 3, 2, 4, 1, 2, 1, 2, has_shortcut=True, padding1=1, padding2=1)
    first, second, third = stages = nn.LayerList(
        nn.Sequential(nn.Conv2D(channels, 4, size, stride, size // 2, bias_attr=False), nn.BatchNorm2D(4))
        for channels, size, stride in [(2, 3, 2), (4, 3, 1), (2, 1, 2)]
    )
    for ours, theirs in zip(block.parameters(), stages.parameters(), strict=True):
        theirs.set_value(ours.reshape(theirs.shape))
    x, relu = paddle.randn([3, 2, 6, 6]), nn.ReLU()
    for _ in ("training", "by the running statistics"):
        close(block(x), relu(second(relu(first(x))) + third(x)))
        block.eval(), stages.eval()


def test_batch_norm_with_a_residual_and_forward_derivatives_in_a_program():
    main, startup, data = static.Program(), static.Program(), np.random.default_rng(0).random((2, 3, 3, 4), "float32")
    paddle.enable_static()
    try:
        with static.program_guard(main, startup):
            x = static.data("x", data.shape)
            x.stop_gradient = False
            fetched = [incubate.layers.fused_bn_add_act(x, x), incubate.autograd.forward_grad(x.sin(), x, x)]
        static.Executor().run(startup)
        y, slope = static.Executor().run(main, {"x": data}, fetched)
    finally:
        paddle.disable_static()
    close(y, np.maximum((data - data.mean((0, 1, 2))) / np.sqrt(data.var((0, 1, 2)) + 1e-5) + data, 0))
    close(slope, np.cos(data) * data)


def test_matrices_of_derivatives():
    x, y = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]]), paddle.to_tensor([[5.0], [6.0]])
    jacobian = incubate.autograd.Jacobian(paddle.multiply, [x, y], is_batched=True)
    assert jacobian.shape == (2, 2, 3) and jacobian[1].tolist() == [[6, 0, 3], [0, 6, 4]]
    hessian = incubate.autograd.Hessian(lambda a, b: (a * a * b).sum(), [x[0], y[0]])
    assert hessian[:].tolist() == [[10, 0, 2], [0, 10, 4], [2, 4, 0]]
    with pytest.raises(RuntimeError, match="one number"):
        incubate.autograd.Hessian(paddle.exp, x)


@pytest.mark.parametrize("minimize", [minimize_bfgs, minimize_lbfgs])
def test_quasi_newton_methods_cross_rosenbrocks_valley(minimize):
    def valley(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    start = paddle.to_tensor([-1.2, 1.0, 0.5], "float64")
    converged, _, position, _, _, *estimate = minimize(valley, start, max_iters=200, dtype="float64")
    assert converged and not minimize(valley, start, max_iters=2, dtype="float64")[0]
    close(position, [1, 1, 1])
    for matrix in estimate:
        np.testing.assert_allclose(matrix, np.linalg.inv(scipy.optimize.rosen_hess(np.ones(3))), rtol=0.1)
    with pytest.raises(ValueError, match="positive definite"):
        minimize(valley, start, initial_inverse_hessian_estimate=-paddle.eye(3))


def test_pruned_weights_stay_zero():
    model = nn.Sequential(nn.Linear(4, 1), nn.Linear(1, 4), nn.Linear(4, 1))
    model[0].weight.set_value(np.float32([[1], [-4], [3], [2]]))
    optimizer = incubate.asp.decorate(paddle.optimizer.SGD(0.01, model.parameters()))
    incubate.asp.set_excluded_layers([model[2].full_name()])
    incubate.asp.prune_model(model)
    incubate.asp.reset_excluded_layers()
    assert model[0].weight.flatten().tolist() == [0, -4, 3, 0]
    model(paddle.ones([1, 4])).backward()
    optimizer.step()
    assert [incubate.asp.calculate_density(layer.weight) for layer in model] == [0.5, 1, 1]


def test_an_offloaded_tensor_comes_back_as_it_left():
    from paddle.incubate.tensor.manipulation import async_offload, async_reload, create_async_load

    x, loader = paddle.to_tensor([1.0, 2.0]), create_async_load()
    parked, task = async_offload(x, loader)
    task.cpu_wait()
    x.zero_()
    assert async_reload(parked, loader)[0].tolist() == [1, 2]


def test_the_balance_loss_is_one_for_even_loads_and_the_count_of_experts_for_one_alone():
    from paddle.incubate.nn.functional import cal_aux_loss

    def balance(gate, kept=None):
        return cal_aux_loss(gate, gate.astype("int64"), kept, None, 4, False, 1, 1e-6)[0].item()

    even, lopsided = paddle.eye(4), paddle.eye(4)[[2] * 6]
    assert (balance(even), balance(lopsided)) == (1, 4)
    assert balance(paddle.concat([even, paddle.zeros([2, 4])]), paddle.to_tensor([1, 1, 1, 1, 0, 0])) == 1
