"""The compiler: primitives, graphs, derivatives and back ends. It knows nothing of Paddle.

Operators are written against this namespace, imported as `E`.
"""

from yuloh.engine.dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT8_E4M3FN,
    FLOAT8S,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT32,
    INT64,
    DType,
    extremes,
    is_complex,
    is_floating,
    is_inexact,
    is_integer,
    real_dtype,
)
from yuloh.engine.graph import DATA_DEPENDENT, Graph, Operand, Primitive, Shape, Type, Value, trace
from yuloh.engine.primitives.composite import *
from yuloh.engine.primitives.convolution import *
from yuloh.engine.primitives.cumulative import *
from yuloh.engine.primitives.elementwise import *
from yuloh.engine.primitives.indexing import *
from yuloh.engine.primitives.matmul import *
from yuloh.engine.primitives.movement import *
from yuloh.engine.primitives.pooling import *
from yuloh.engine.primitives.random import *
from yuloh.engine.primitives.ranking import *
from yuloh.engine.primitives.reduction import *
from yuloh.engine.primitives.scan import *
from yuloh.engine.primitives.windows import *
from yuloh.engine.sizes import estimate, from_start, larger, smaller
