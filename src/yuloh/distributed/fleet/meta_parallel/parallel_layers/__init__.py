"""Layers that are split over ranks, by tensor or by stage."""

from yuloh.distributed.fleet.layers.mpu import *
from yuloh.distributed.fleet.meta_parallel.parallel_layers.pp_layers import *
