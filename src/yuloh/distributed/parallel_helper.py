"""An inner name of Paddle's that libraries ask."""

from yuloh.distributed.group import is_initialized as _is_parallel_ctx_initialized

__all__ = ["_is_parallel_ctx_initialized"]
