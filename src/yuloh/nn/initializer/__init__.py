"""Ways to give parameters their first values."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.nn.initializer.constant import *
from yuloh.nn.initializer.initializer import Initializer, calculate_gain, set_global_initializer
from yuloh.nn.initializer.sampled import *

_also_known_as(__name__, "assign", "dirac", "kaiming", "normal", "orthogonal", "uniform", "xavier")
