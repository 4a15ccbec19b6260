"""Decoding sequences of tags."""

from yuloh.text.viterbi import ViterbiDecoder, viterbi_decode

__all__ = ["ViterbiDecoder", "viterbi_decode"]
