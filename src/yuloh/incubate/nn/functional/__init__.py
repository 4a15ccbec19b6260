"""Functions that Paddle fuses by hand. Here each is its parts, which run on any device and fuse in a program."""

from yuloh.incubate.nn.functional import fp8
from yuloh.incubate.nn.functional.decoding import *
from yuloh.incubate.nn.functional.dense import *
from yuloh.incubate.nn.functional.experts import *
from yuloh.incubate.nn.functional.fp8 import *
from yuloh.incubate.nn.functional.gradients import *
from yuloh.incubate.nn.functional.norms import *
from yuloh.incubate.nn.functional.rotary import *
from yuloh.incubate.nn.functional.transformer import *
from yuloh.nn.functional import swiglu
from yuloh.ops.experts import int_bincount, moe_combine, moe_gate_dispatch
