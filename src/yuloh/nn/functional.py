"""The operators behind the layers."""

from yuloh.ops.attention import *  # noqa: F403
from yuloh.ops.neural import *  # noqa: F403
from yuloh.ops.spatial import *  # noqa: F403
