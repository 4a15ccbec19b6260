"""Paddle's path to the role makers."""

from yuloh.distributed.ps.cluster import *  # noqa: F403
