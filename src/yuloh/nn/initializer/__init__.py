"""Ways to give parameters their first values."""

from yuloh.nn.initializer.constant import *
from yuloh.nn.initializer.initializer import Initializer, calculate_gain, set_global_initializer
from yuloh.nn.initializer.sampled import *
