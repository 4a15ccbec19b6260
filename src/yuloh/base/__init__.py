"""The older paths to programs and their parts, which programs written for Paddle 2 import."""

from yuloh.base.data_feeder import DataFeeder
from yuloh.base.dygraph import disable_dygraph, enable_dygraph
from yuloh.base.executor import *
from yuloh.base.framework import *
from yuloh.base.lod_tensor import *
from yuloh.base.param_attr import *
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.place import CPUPlace
from yuloh.device import CUDAPinnedPlace, CUDAPlace, CustomPlace, XPUPlace
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.nn.initializer import set_global_initializer
from yuloh.static import BuildStrategy, CompiledProgram, ExecutionStrategy, append_backward, gradients

LoDTensor = Tensor = DenseTensor
LoDTensorArray = DenseTensorArray = list[DenseTensor]

__getattr__, __dir__ = _lazy_attributes(__name__, {"DatasetFactory": "yuloh.base.dataset"})
