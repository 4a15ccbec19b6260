"""Paddle's inner module names for the collectives."""

from yuloh.distributed.communication import group, reduce, stream
