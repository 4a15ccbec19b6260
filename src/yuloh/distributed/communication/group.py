"""Groups, under the module name that Paddle keeps them in."""

from yuloh.distributed.collective import barrier, wait
from yuloh.distributed.group import (
    Group,
    _get_global_group,
    destroy_process_group,
    get_backend,
    get_group,
    is_initialized,
)

__all__ = [
    "Group",
    "_get_global_group",
    "barrier",
    "destroy_process_group",
    "get_backend",
    "get_group",
    "is_initialized",
    "wait",
]
