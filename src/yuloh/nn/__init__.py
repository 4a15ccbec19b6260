"""Neural-network layers."""

from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.nn import attention, decode, functional, init, initializer, utils
from yuloh.nn.clip import *
from yuloh.nn.decode import *
from yuloh.nn.layer import loss
from yuloh.nn.layer.activation import *
from yuloh.nn.layer.common import *
from yuloh.nn.layer.container import *
from yuloh.nn.layer.conv import *
from yuloh.nn.layer.layers import *
from yuloh.nn.layer.loss import *
from yuloh.nn.layer.many_classes import *
from yuloh.nn.layer.norm import *
from yuloh.nn.layer.pooling import *
from yuloh.nn.layer.rnn import *
from yuloh.nn.layer.transformer import *
from yuloh.nn.layer.vision import *

Module, ModuleList, ModuleDict = Layer, LayerList, LayerDict  # noqa: F405

__getattr__, __dir__ = _lazy_attributes(__name__, {})
