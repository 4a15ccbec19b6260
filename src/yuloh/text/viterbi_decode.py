"""The likeliest path through a linear-chain model."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.nn.layer.layers import Layer
from yuloh.ops.viterbi import best_paths


def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The best score of each sequence, and its tags, padded with zeros to the greatest of `lengths`.

    `potentials` is [batch, steps, tags], and `transition_params[i, j]` scores tag j after tag i. With
    `include_bos_eos_tag`, its last row also scores the first tag, and the row before that the last tag.
    """
    scores, paths = best_paths(potentials, transition_params, lengths, include_bos_eos_tag)
    return scores, paths[:, : lengths.max()]


class ViterbiDecoder(Layer):
    """`viterbi_decode` with fixed transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
