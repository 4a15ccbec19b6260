"""Datasets of text, and decoding sequences of tags."""

from yuloh.text import datasets
from yuloh.text.datasets import *
from yuloh.text.viterbi_decode import ViterbiDecoder, viterbi_decode

__all__ = [*datasets.__all__, "ViterbiDecoder", "viterbi_decode"]
