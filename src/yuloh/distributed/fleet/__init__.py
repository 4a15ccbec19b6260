"""Paddle's high-level API for distributed training."""

from yuloh.distributed.fleet import base, layers, meta_optimizers, meta_parallel, metrics, recompute, utils
from yuloh.distributed.fleet.base.topology import *
from yuloh.distributed.fleet.job import *
from yuloh.distributed.fleet.strategy import *
from yuloh.distributed.fleet.utils.log_util import *
from yuloh.distributed.ps.cluster import PaddleCloudRoleMaker, Role, UserDefinedRoleMaker
from yuloh.distributed.ps.roles import *
from yuloh.distributed.ps.util import *
from yuloh.distributed.slots.datasets import *
from yuloh.distributed.slots.generators import *
