"""Operators over images: convolution, pooling, normalisation, padding and resampling."""

from yuloh.ops.spatial.adaptive_pooling import *
from yuloh.ops.spatial.convolution import *
from yuloh.ops.spatial.fractional_pooling import *
from yuloh.ops.spatial.normalization import *
from yuloh.ops.spatial.padding import *
from yuloh.ops.spatial.pooling import *
from yuloh.ops.spatial.rearranging import *
from yuloh.ops.spatial.resizing import *
from yuloh.ops.spatial.sampling import *
