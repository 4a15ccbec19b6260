"""Functions that Paddle fuses by hand. Here each is its parts, which run on any device and fuse in a program."""

from yuloh.incubate.nn.functional.dense import *
from yuloh.incubate.nn.functional.experts import *
from yuloh.incubate.nn.functional.norms import *
from yuloh.incubate.nn.functional.rotary import *
from yuloh.incubate.nn.functional.transformer import *
from yuloh.nn.functional import swiglu
