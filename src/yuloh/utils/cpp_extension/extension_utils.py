"""Loading libraries of C++ operators, which are linked against Paddle's own and so cannot run here."""

from typing import Any, NoReturn


def refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        "(Unimplemented) operators in C++ need Paddle's native library; write them in Python with yuloh.extension"
    )


load_op_meta_info_and_register_op = _import_module_from_library = _jit_compile = refuse
