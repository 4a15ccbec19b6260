"""The optimizers that fleet wraps around others, under Paddle's names."""

from yuloh.distributed.dgc import DGCMomentumOptimizer
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer import DygraphShardingOptimizer, HybridParallelOptimizer
