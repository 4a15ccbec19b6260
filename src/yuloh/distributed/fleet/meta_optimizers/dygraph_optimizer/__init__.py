"""Those for dynamic mode."""

from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer import *
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer import *
