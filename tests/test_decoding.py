"""Beam search, against trying every sequence."""

import itertools

import numpy as np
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
