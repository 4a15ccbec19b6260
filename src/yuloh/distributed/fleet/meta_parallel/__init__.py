"""Layers and wrappers for tensor and pipeline parallelism."""

from yuloh.distributed.fleet.layers.mpu.mp_layers import *
from yuloh.distributed.fleet.layers.mpu.random import *
from yuloh.distributed.fleet.meta_parallel import parallel_layers
from yuloh.distributed.fleet.meta_parallel.parallel_layers.pp_layers import *
from yuloh.distributed.fleet.meta_parallel.pipeline_parallel import *
from yuloh.distributed.fleet.meta_parallel.tensor_parallel import *
