"""Settings of the framework as a whole, and saving and loading."""

from yuloh.framework.dtype import *
from yuloh.framework.execution import *
from yuloh.framework.random import *
