"""The optimizers that fleet wraps around others, under Paddle's names."""

from yuloh.distributed.dgc import DGCMomentumOptimizer
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer import DygraphShardingOptimizer, HybridParallelOptimizer
from yuloh.lazy import also_known_as as _also_known_as

_also_known_as(__name__, "dgc_optimizer")
