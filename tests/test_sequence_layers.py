"""Recurrent and Transformer layers. Their arithmetic is checked in records/sequences.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
import paddle.nn.functional as F
from paddle import nn


def assert_same(got, expected):
    for a, b in zip(paddle.utils.flatten(got), paddle.utils.flatten(expected), strict=True):
        assert_allclose(a.numpy(), b.numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda **options: nn.LSTM(3, 4, 2, "bidirect", proj_size=2, **options),
        lambda **options: nn.GRU(3, 4, 2, **options),
        lambda **options: nn.BiRNN(nn.SimpleRNNCell(3, 4), nn.LSTMCell(3, 2), **options),
    ],
)
def test_stepping_through_hooked_cells_matches_the_operator(make, time_major):
    layer, lengths, calls = make(time_major=time_major), paddle.to_tensor([5, 2]), []
    x = paddle.randn([5, 2, 3] if time_major else [2, 5, 3])

    def run():
        results = layer(x, None, lengths)
        return results, paddle.grad(sum(y.sin().sum() for y in paddle.utils.flatten(results)), layer.parameters())

    expected = run()
    cells = [cell for cell in layer.sublayers() if isinstance(cell, nn.RNNCellBase)]
    for cell in cells:
        cell.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_same(run(), expected)
    assert len(calls) == 5 * len(cells)


@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.LSTM, nn.GRU])
def test_a_sequence_can_be_resumed_from_its_states(kind):
    layer, x = kind(3, 4, num_layers=2), paddle.randn([2, 5, 3])
    head, states = layer(x[:, :2])
    tail, states = layer(x[:, 2:], states)
    assert_same((paddle.concat([head, tail], 1), states), layer(x))
    with pytest.raises(ValueError, match=r"\[2, batch, size\]"):
        layer(x, paddle.zeros([1, 2, 4]))


def test_checkpoints_have_both_of_paddles_names():
    state = nn.LSTM(3, 4, direction="bidirect").state_dict()
    assert len(state) == 16 and state["weight_hh_l0_reverse"] is state["0.cell_bw.weight_hh"]


def test_dropout_acts_between_recurrent_layers_in_training():
    layer, x = nn.GRU(3, 4, num_layers=2, dropout=1.0), paddle.randn([2, 5, 3])
    assert_same(layer(x)[0], layer[1](paddle.zeros([2, 5, 4]))[0])
    assert_same(layer.eval()(x)[0], layer[1](layer[0](x)[0])[0])


def test_attention_dropout_is_unbiased_and_its_gradient_sees_the_same_mask():
    paddle.seed(0)
    zeros, identity = paddle.zeros([1, 64, 1, 64]), paddle.eye(64).reshape([1, 64, 1, 64])
    identity.stop_gradient = False
    weights = F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=0.75)
    assert_allclose(np.unique(weights.numpy()), [0, 4 / 64])
    assert abs(weights.mean().item() * 64 - 1) < 0.1
    assert_same(paddle.grad(weights.sum(), identity)[0][0, :, 0, 0], weights.sum([0, 1, 2]))
    assert F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=0.75, training=False).min() > 0
    assert not F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=1).numpy().any()


@pytest.mark.parametrize("normalize_before", [False, True])
def test_decoding_with_caches_matches_decoding_with_a_causal_mask(normalize_before):
    model = nn.Transformer(8, 2, 1, 2, 16, normalize_before=normalize_before).eval()
    src, tgt = paddle.randn([2, 5, 8]), paddle.randn([2, 3, 8])
    memory, steps = model.encoder(src), []
    cache = model.decoder.gen_cache(memory)
    for t in range(3):
        step, cache = model.decoder(tgt[:, t : t + 1], memory, cache=cache)
        steps.append(step)
    assert_same(paddle.concat(steps, 1), model(src, tgt, tgt_mask=model.generate_square_subsequent_mask(3)))


@pytest.mark.parametrize("dtype", ["bool", "int64"])
def test_masked_padding_does_not_reach_the_rest(dtype):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, dropout=0), 2)
    x = paddle.randn([2, 5, 8])
    assert_same(encoder(x, paddle.to_tensor([1, 1, 1, 0, 0], dtype))[:, :3], encoder(x[:, :3]))
    assert not np.allclose(*(layer.linear1.weight.numpy() for layer in encoder.layers))


def test_attrs_are_shared_out_among_the_branches():
    model = nn.Transformer(4, 2, 1, 1, 8, bias_attr=[False, True, False])
    biased = {name.split(".")[3] for name in model.state_dict() if name.endswith("bias") and "norm" not in name}
    assert biased == {"cross_attn"}
