"""Paddle's high-level API for distributed training."""

from yuloh.distributed.fleet import utils
from yuloh.distributed.fleet.job import *
from yuloh.distributed.fleet.utils import recompute
