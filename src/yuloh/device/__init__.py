"""Choosing a device, and asking which there are."""

from yuloh.core.place import CPUPlace
from yuloh.device import cuda
from yuloh.device.cuda import (
    device_count,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    reset_peak_memory_stats,
)
from yuloh.device.random import *
from yuloh.device.selection import *
from yuloh.device.streams import *
from yuloh.lazy import lazy_attributes as _lazy_attributes

_KINDS = "Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool"
__getattr__, __dir__ = _lazy_attributes(__name__, {f"{kind}Tensor": "yuloh.ops.synonyms" for kind in _KINDS})
