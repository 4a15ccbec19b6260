"""Choosing a device, and asking which there are. The answers are those of Paddle's CPU build."""

from yuloh.core.place import CPUPlace
from yuloh.device import cuda
from yuloh.device.cuda import device_count, empty_cache
from yuloh.device.selection import *
