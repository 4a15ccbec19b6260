"""Operators that compute: arithmetic, functions, comparisons, reductions, products and sorting."""

from yuloh.ops.math.arithmetic import *
from yuloh.ops.math.comparison import *
from yuloh.ops.math.complex_numbers import *
from yuloh.ops.math.contraction import *
from yuloh.ops.math.cumulative import *
from yuloh.ops.math.elementary import *
from yuloh.ops.math.histograms import *
from yuloh.ops.math.linear_algebra import *
from yuloh.ops.math.norms import *
from yuloh.ops.math.reduction import *
from yuloh.ops.math.sorting import *
from yuloh.ops.math.special import *
from yuloh.ops.math.statistics import *
