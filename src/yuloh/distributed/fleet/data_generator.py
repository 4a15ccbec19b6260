"""Paddle's path to the generators of MultiSlot text."""

from yuloh.distributed.slots.generators import *  # noqa: F403
