"""Layers and control flow for programs, as functions."""

from yuloh.static.nn.common import *
from yuloh.static.nn.control_flow import case, cond, py_func, static_pylayer, switch_case, while_loop
from yuloh.static.nn.convolution import *
from yuloh.static.nn.normalization import *
from yuloh.static.nn.recommendation import *
from yuloh.static.nn.sequence_lod import *
