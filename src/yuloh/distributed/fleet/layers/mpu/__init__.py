"""Tensor parallelism: each rank of a group holds a slice of a layer's weights."""

from yuloh.distributed.fleet.layers.mpu import mp_layers, mp_ops, random
from yuloh.distributed.fleet.layers.mpu.mp_layers import *
from yuloh.distributed.fleet.layers.mpu.random import *
