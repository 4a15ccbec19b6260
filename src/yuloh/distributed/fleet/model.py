"""The wrappers that `fleet.distributed_model` chooses among."""

from yuloh.distributed.fleet.meta_parallel import PipelineParallel, TensorParallel

__all__ = ["PipelineParallel", "TensorParallel"]
