"""Programs, and descriptions of their inputs."""

from yuloh.program.defaults import default_main_program, default_startup_program, program_guard
from yuloh.program.ir import Program
from yuloh.program.scope import Scope, global_scope, scope_guard
from yuloh.program.variable import Variable
from yuloh.static.executor import Executor
from yuloh.static.gradients import append_backward, gradients
from yuloh.static.input import data
from yuloh.static.input_spec import InputSpec
