"""Operators that create, rearrange and index tensors."""

from yuloh.core.dlpack import from_dlpack as from_dlpack
from yuloh.core.dlpack import to_dlpack as to_dlpack
from yuloh.core.printing import set_printoptions as set_printoptions
from yuloh.ops.array.attributes import *
from yuloh.ops.array.combinatorics import *
from yuloh.ops.array.creation import *
from yuloh.ops.array.indexing import *
from yuloh.ops.array.joining import *
from yuloh.ops.array.matrices import *
from yuloh.ops.array.methods import *
from yuloh.ops.array.random import *
from yuloh.ops.array.selection import *
from yuloh.ops.array.shaping import *
from yuloh.ops.array.slicing import *
from yuloh.ops.array.storage import *
from yuloh.ops.array.subscripts import *
