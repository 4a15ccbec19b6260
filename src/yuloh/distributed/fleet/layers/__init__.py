"""Layers that are split over ranks."""

from yuloh.distributed.fleet.layers import mpu
