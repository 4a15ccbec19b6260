"""Paddle's API for training in several processes, on MPI."""

from yuloh.distributed.collective import *
from yuloh.distributed.environment import *
from yuloh.distributed.group import *
from yuloh.lazy import lazy_attributes as _lazy_attributes

_HOMES = {
    "DataParallel": "yuloh.distributed.parallel",
    "spawn": "yuloh.distributed.spawning",
    "stream": "yuloh.distributed.communication",
    "ParallelMode": "yuloh.distributed.fleet",
    **dict.fromkeys(["save_state_dict", "load_state_dict"], "yuloh.distributed.checkpoint"),
}
_HOMES |= dict.fromkeys(["InMemoryDataset", "QueueDataset"], "yuloh.distributed.slots.datasets")
_HOMES |= dict.fromkeys(["CountFilterEntry", "ProbabilityEntry", "ShowClickEntry"], "yuloh.distributed.ps.entries")

__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
