"""Programs, and descriptions of their inputs."""

from yuloh.metric import accuracy
from yuloh.nn.param_attr import WeightNormParamAttr, create_parameter
from yuloh.program.defaults import default_main_program, default_startup_program, program_guard
from yuloh.program.ir import OpDesc as Operator
from yuloh.program.ir import Program
from yuloh.program.scope import Scope, global_scope, scope_guard
from yuloh.program.variable import StaticParameter as Parameter
from yuloh.program.variable import Variable
from yuloh.static import amp, nn
from yuloh.static.backward import append_backward, gradients
from yuloh.static.checkpoint import (
    is_persistable,
    load,
    load_program_state,
    load_vars,
    save,
    save_vars,
    set_program_state,
)
from yuloh.static.executor import Executor
from yuloh.static.host_calls import Print, py_func
from yuloh.static.input import data
from yuloh.static.input_spec import InputSpec
from yuloh.static.io import *
from yuloh.static.metrics import *
from yuloh.static.settings import *
from yuloh.static.variables import ExponentialMovingAverage, create_global_var, setitem
