"""The fused functions that language models call, against plain layers and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import paddle
from paddle import _C_ops, nn
from paddle.incubate.nn import FusedMultiTransformer
from paddle.incubate.nn import functional as fused
from paddle.nn import functional as F

rng = np.random.default_rng(0)


def normal(*shape):
    return paddle.to_tensor(rng.standard_normal(shape), "float32")


def attention(q, k, v, visible=True):
    """For [..., length, size]."""
    q, k, v = map(np.array, (q, k, v))
    return softmax(np.where(visible, q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5, -np.inf), -1) @ v


@pytest.mark.parametrize("normalize_before", [True, False])
def test_a_stack_is_so_many_encoder_layers(normalize_before):
    stack = FusedMultiTransformer(
        8, 2, 6, normalize_before=normalize_before, num_layers=2, ffn1_bias_attrs=nn.initializer.Normal()
    )
    expected = x = normal(2, 3, 8)
    for index in range(2):
        layer = nn.TransformerEncoderLayer(8, 2, 6, 0.0, "gelu", normalize_before=normalize_before)
        for name, weight in zip("qkv", stack.qkv_weights[index]):
            getattr(layer.self_attn, f"{name}_proj").weight.set_value(weight.flatten(0, 1).T)
        layer.self_attn.out_proj.weight.set_value(stack.linear_weights[index])
        layer.linear1.set_state_dict({"weight": stack.ffn1_weights[index], "bias": stack.ffn1_biases[index]})
        layer.linear2.weight.set_value(stack.ffn2_weights[index])
        expected = layer(expected)
    assert_allclose(stack(x), expected, atol=1e-5)
    assert list(stack.state_dict()) == [parameter.name for parameter in stack.parameters()]


def test_decoding_from_a_cache_agrees_with_one_causal_pass():
    stack = FusedMultiTransformer(
        8, 4, 6, 0.0, "swiglu", num_layers=2, trans_qkvw=False, norm_type="rmsnorm", gqa_group_size=2
    )
    x, mask = normal(2, 5, 8), paddle.full([1, 1, 5, 5], -1e9).triu(1)
    caches = [paddle.zeros([2, 2, 2, 7, 2]) for _ in range(2)]
    steps = [stack(x[:, :3], mask[..., :3, :3], caches)[0]]
    steps += [stack(x[:, i : i + 1], None, caches, time_step=paddle.to_tensor([i]))[0] for i in (3, 4)]
    assert_allclose(paddle.concat(steps, 1), stack(x, mask), atol=1e-5)
    with pytest.raises(NotImplementedError, match="rotary_embs"):
        stack(x, rotary_embs=x)


@pytest.mark.parametrize("places", [None, [1, 3]])
def test_one_step_of_attention(places):
    x, bias, cache = normal(2, 24), normal(3, 2, 4), normal(2, 2, 2, 5, 4)
    parts, expected = (x.reshape([2, 3, 2, 4]) + bias).numpy(), cache.numpy()
    given = (
        {"sequence_lengths": paddle.to_tensor(places)[:, None]} if places else {"src_mask": paddle.zeros([2, 1, 1, 3])}
    )
    y, _ = fused.masked_multihead_attention(x, cache, bias, **given)
    for sample, place in enumerate(places or [2, 2]):
        expected[:, sample, :, place] = parts[sample, 1:]
        assert_allclose(
            y[sample], attention(parts[sample, 0, :, None], *expected[:, sample, :, : place + 1]).ravel(), 1e-4
        )
    assert_allclose(cache, expected)
    assert [x.tolist() for x in fused.blha_get_max_len(paddle.arange(4), -paddle.arange(4), paddle.ones([3]))] == [
        [2],
        [0],
    ]


@pytest.mark.parametrize("padded", [True, False])
def test_packed_sequences(padded):
    qkv, starts = normal(6 if padded else 5, 3, 2, 4), paddle.to_tensor([0, 2, 5], "int32")
    y, _ = F.flash_attn_varlen_qkvpacked(qkv, starts, starts, 3, 3, 0.5, causal=True, varlen_padded=padded)
    for rows in (slice(0, 2), slice(-3, None)):
        expected = attention(*qkv[rows].transpose([1, 2, 0, 3]), np.tri(len(qkv[rows]), dtype=bool))
        assert_allclose(y[rows].transpose(0, 1), expected, atol=1e-5)
    assert bool(y[2].any()) != padded


def test_packed_sequences_with_their_normalizers():
    q, (k, v), starts = normal(5, 4, 4), normal(2, 5, 2, 4), paddle.to_tensor([0, 2, 5])
    y, logs = F.flash_attention_v3_varlen(q, k, v, starts, starts, 3, 3)
    assert_allclose(y[2:, 1], attention(q[2:, 1], k[2:, 0], v[2:, 0]), atol=1e-5)
    assert_allclose(logs[2, :2], np.log(np.exp((q[:2, 2] @ k[:2, 1].T / 2).numpy()).sum(1)), atol=1e-5)


def test_attention_between_listed_pairs():
    q, k, v = normal(3, 1, 2, 3, 4)
    offsets, columns = (
        paddle.to_tensor([[[0, 1, 3, 4], [0, 2, 3, 4]]]),
        paddle.to_tensor([[[0, 0, 2, 1], [1, 2, 0, 2]]]),
    )
    visible = np.array([[[1, 0, 0], [1, 0, 1], [0, 1, 0]], [[0, 1, 1], [1, 0, 0], [0, 0, 1]]], bool)
    assert_allclose(F.sparse_attention(q, k, v, offsets, columns), attention(q, k, v, visible), atol=1e-5)
    expected, inputs = attention(q, k, v, np.tri(3, dtype=bool)), [x.transpose(1, 2) for x in (q, k, v)]
    found = fused.fused_dot_product_attention(*inputs, normal(3, 3), is_causal=True)
    for y in (found, _C_ops.flash_attn(*inputs, None, None, 0.0, True, False, True, "")[0]):
        assert_allclose(y.transpose(1, 2), expected, atol=1e-5)


def test_tokens_come_back_from_experts_that_change_nothing():
    x, gates = normal(6, 4), F.softmax(normal(6, 3))
    rows, weights, places, *_ = fused.moe_gate_dispatch(x, gates, None, 3, 6, True)
    rows = fused.batched_gemm(rows, paddle.eye(4).tile([3, 1, 1]), [6, 6, 6])
    assert_allclose(fused.moe_combine(rows, weights, places.T), x, atol=1e-6)
    assert_allclose(fused.batched_gemm(x, gates, [2, 4], True)[1], x[2:].T @ gates[2:], atol=1e-6)


def test_the_balancing_loss():
    gates, sent = paddle.to_tensor([[0.75, 0.25], [0.5, 0.5]], stop_gradient=False), paddle.to_tensor([2, 0])
    loss, tokens, shares = fused.cal_aux_loss(gates, sent, None, None, 2, False, 1, 1e-6)
    assert (loss.item(), tokens.item(), shares.tolist()) == (1.25, 2, [1, 0])
    loss, *_ = fused.cal_aux_loss(gates, sent * 2, paddle.ones([2]), paddle.ones([4], "bool"), 2, True, 2, 1e-6)
    assert (loss.item(), paddle.grad(loss, gates)[0].tolist()) == (0.625, [[0.25, 0]] * 2)


def test_gradients_as_functions():
    x, probs, g, label = (
        normal(3, 4).requires_grad_(),
        normal(3, 1).requires_grad_(),
        normal(3, 2),
        paddle.to_tensor([1, -100, 3]),
    )
    y = F.silu(x[:, :2]) * x[:, 2:] * probs
    for found, expected in zip(fused.fused_swiglu_weighted_bwd(x, g, probs), [*paddle.grad(y, [x, probs], g), y]):
        assert_allclose(found, expected, atol=1e-6)
    (expected,) = paddle.grad(F.cross_entropy(x, label, reduction="none"), x, g[:, 0])
    found = fused.cross_entropy_with_softmax_bwd_w_downcast(label, F.softmax(x), g[:, :1])
    assert_allclose(found.astype("float32"), expected, 1e-2)
    fused.embedding_grad_add_to_(paddle.to_tensor([1, 0, 1]), table := paddle.ones([2, 2]), g)
    assert_allclose(table, 1 + paddle.stack([g[1], g[0] + g[2]]), 1e-6)
    weight, bias = _C_ops.fused_linear_param_grad_add(x, g, total := paddle.ones([4, 2]), None, True, True)
    assert_allclose(total, 1 + x.T @ g, atol=1e-6)
    assert weight is total and bias.tolist() == g.sum(0).tolist()
    scale = normal(4).requires_grad_()
    y, inverse = _C_ops.fused_rms_norm_ext(x, scale, 1e-5)
    assert_allclose(_C_ops.fused_rms_norm_ext_grad(x, scale, inverse, x, 1e-5)[1], (x * y / scale).sum(0), 1e-4)


def test_operators_by_position():
    """These also run on Paddle's CPU build."""
    x, y, g = normal(3, 4), normal(2, 4), normal(3, 2)
    index, (top, places) = paddle.to_tensor([2, 2]), _C_ops.topk(x, 2, 1, True, True)
    probabilities, loss = _C_ops.cross_entropy_with_softmax(x, places[:, :1], False, True, True, -100, -1)
    pairs = [
        *zip(_C_ops.matmul_grad(x, y, g, False, True), [g @ y, g.T @ x]),
        (_C_ops.gather_grad(x, index, y, 0), paddle.concat([y * 0, y.sum(0, keepdim=True)])),
        (_C_ops.topk_grad(x, places, top, 2, 1, True, True), x * (x >= top[:, 1:]).astype("float32")),
        (_C_ops.swiglu_grad(x, x, x)[1], x * F.silu(x)),
        (_C_ops.reshape_grad(x, x.flatten()), x),
        *zip(_C_ops.argsort(x, 0, False, False), [np.sort(x.numpy(), 0), np.argsort(x.numpy(), 0)]),
        (loss, -probabilities.max(1, keepdim=True).log()),
        (_C_ops.scale(_C_ops.sum(x, [1], None, True), 2.0, 1.0, False), x.sum(1, keepdim=True) * 2 + 2),
        (_C_ops.full([2], 3.0, paddle.int32, paddle.CPUPlace()), [3, 3]),
        (_C_ops.full_like(index, 3.0, paddle.int32, paddle.CPUPlace()), [3, 3]),
    ]
    for found, expected in pairs:
        assert_allclose(np.array(found), np.array(expected), atol=1e-5, strict=False)
