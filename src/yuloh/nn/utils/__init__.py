"""Tools that work on a layer's parameters."""

from yuloh.nn.utils.parameters import *
from yuloh.nn.utils.reparameterization import *
