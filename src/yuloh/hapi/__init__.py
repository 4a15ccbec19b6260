"""The high-level API: ready-made training loops, and reports on a network's size."""

from yuloh.hapi.dynamic_flops import flops
from yuloh.hapi.model import Model
from yuloh.hapi.model_summary import summary
