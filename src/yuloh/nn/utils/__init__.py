"""Tools that work on a layer's parameters."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.nn.utils.parameters import *
from yuloh.nn.utils.reparameterization import *

_also_known_as(__name__, "spectral_norm_hook", "transform_parameters", "weight_norm_hook")
