"""Building C++ operators, which is refused."""

from yuloh.utils.cpp_extension.extension_utils import refuse

CUDA_HOME = None
CppExtension = CUDAExtension = load = setup = refuse


class BuildExtension:
    """A class, since libraries derive from it."""

    __init__ = with_options = refuse
