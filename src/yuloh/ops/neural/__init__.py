"""Operators of neural networks that have no spatial structure: activations, lookups, dropout and losses."""

from yuloh.ops.neural import (
    nucleus,  # for its method of Tensor
    torch_style,
)
from yuloh.ops.neural.activation import *
from yuloh.ops.neural.affine import *
from yuloh.ops.neural.classification import *
from yuloh.ops.neural.ctc import *
from yuloh.ops.neural.lookup import *
from yuloh.ops.neural.many_classes import *
from yuloh.ops.neural.margins import *
from yuloh.ops.neural.regression import *
from yuloh.ops.neural.stochastic import *
from yuloh.ops.neural.transducer import *
