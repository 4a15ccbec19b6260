"""Beam search, against trying every sequence."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle import nn

TABLE = np.log(np.random.default_rng(0).dirichlet(np.ones(3), 3)).astype("float32")  # from a token to the next
END = 2


def chain(tokens, states):
    return paddle.to_tensor(TABLE)[tokens], states


def test_a_beam_that_is_wide_enough_finds_the_likeliest_sequences():
    def score(path):
        return sum(TABLE[a, b] for a, b in itertools.pairwise((0, *path)) if a != END)

    paths = [
        p for p in itertools.product(range(3), repeat=3) if all(a != END or b == END for a, b in itertools.pairwise(p))
    ]
    paths.sort(key=score, reverse=True)
    decoder = nn.BeamSearchDecoder(chain, 0, END, len(paths))
    tokens, state, lengths = nn.dynamic_decode(decoder, paddle.zeros([2, 1]), max_step_num=2, return_length=True)
    assert tokens[1].T.tolist() == list(map(list, paths))
    assert_allclose(state.log_probs[0].numpy(), list(map(score, paths)), rtol=1e-5)
    assert lengths[0].tolist() == [path.index(END) + 1 if END in path else 3 for path in paths]


def test_finished_sequences_can_keep_their_states():
    class Counting(nn.decode.Decoder):
        def initialize(self, inits):
            return None, inits, inits >= 3

        def step(self, time, inputs, states):
            return states, states + 1, None, states + 1 >= 3

    found = nn.dynamic_decode(Counting(), paddle.to_tensor([0, 2]), impute_finished=True, return_length=True)
    assert [item.tolist() for item in found] == [[[0, 1, 2], [2, 3, 3]], [3, 3], [3, 1]]


def test_viterbi_paths_end_with_the_longest_sequence():
    decoder = paddle.text.ViterbiDecoder(paddle.zeros([2, 2]), include_bos_eos_tag=False)
    scores, paths = decoder(paddle.to_tensor([[[0.0, 1], [2, 0], [0, 4]]]), paddle.to_tensor([2]))
    assert (scores.tolist(), paths.tolist()) == ([3], [[1, 0]])


@pytest.mark.parametrize("how", ["program", "to_static", "saved"])
def test_beam_search_compiles_for_any_batch(how, tmp_path):
    paddle.seed(3)
    embedding, cell, head = nn.Embedding(5, 4), nn.LSTMCell(4, 6), nn.Linear(6, 5)
    head.weight.set_value(head.weight * 8)

    def search(x):
        decoder = nn.BeamSearchDecoder(cell, 0, 1, 3, embedding, head)
        tokens, state, lengths = nn.dynamic_decode(decoder, (x, -x), max_step_num=4, return_length=True)
        return tokens, state.log_probs, lengths

    spec = paddle.static.InputSpec([None, 6])
    compiled = paddle.jit.to_static(search, [spec], full_graph=True)
    if how == "saved":
        paddle.jit.save(compiled, str(tmp_path / "search"))
        compiled = paddle.jit.load(str(tmp_path / "search"))
    elif how == "program":
        with paddle.pir_utils.OldIrGuard(), paddle.static.program_guard(program := paddle.static.Program()):
            fetches = search(paddle.static.data("x", [None, 6]))

        def compiled(x):
            return paddle.static.Executor().run(program, {"x": x.numpy()}, fetches)

    for x in (paddle.randn([2, 6]), paddle.randn([5, 6])):
        for found, expected in zip(compiled(x), search(x), strict=True):
            assert_allclose(np.array(found), expected.numpy(), rtol=1e-4)


def test_nucleus_sampling_follows_the_truncated_distribution():
    paddle.seed(0)
    x, ps = paddle.to_tensor([[0.1, 0.5, 0.15, 0.25]]).tile([4000, 1]), paddle.full([4000], 0.7)
    scores, ids, _, likeliest = x.top_p_sampling(ps, k=2, return_top=True)
    assert_allclose(np.bincount(ids.numpy().ravel()) / 4000, [0, 2 / 3, 0, 1 / 3], atol=0.03)
    assert scores.equal_all(x[0][ids]) and likeliest[0].tolist() == [1, 3]
    seeded = paddle.tensor.top_p_sampling(x, ps, topp_seed=paddle.arange(4000) % 2000)[1]
    assert seeded[:2000].equal_all(seeded[2000:]) and 1200 < (seeded == 3).sum() < 1460
