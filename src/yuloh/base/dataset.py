"""The older path to slot datasets."""

from yuloh.distributed.slots.datasets import *  # noqa: F403
