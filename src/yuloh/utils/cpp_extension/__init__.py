"""The names that libraries import before they know whether they will build C++ operators. Building is refused."""

from yuloh.utils.cpp_extension.cpp_extension import BuildExtension, CppExtension, CUDAExtension, load, setup
from yuloh.utils.cpp_extension.extension_utils import load_op_meta_info_and_register_op
