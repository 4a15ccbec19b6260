"""Running parts of a model again in the backward pass."""

from yuloh.distributed.fleet.recompute.recompute import *
