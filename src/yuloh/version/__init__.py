"""The release of Paddle whose API this is, and the native libraries that are in use."""

from yuloh import __version__ as full_version

major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = istaged = True
commit = "Unknown"  # Paddle's word for a build that no commit of its repository describes
with_mkl = "OFF"
cuda_version = cudnn_version = "False"


def cuda() -> str:
    """The version of CUDA, or the string "False"."""
    from yuloh.engine.cuda import device_count, nvrtc

    return "{}.{}".format(*nvrtc.version()) if device_count() else cuda_version


def cudnn() -> str:
    """The version of cuDNN, or the string "False"."""
    return cudnn_version


def nccl() -> str:
    """The string "0", which is how Paddle says that it was built without NCCL."""
    return "0"


def xpu() -> str:
    """The string "False": there is no XPU runtime."""
    return "False"


xpu_xre = xpu_xccl = xpu_xhpc = xpu


def tensorrt() -> str:
    """The string "None": there is no TensorRT."""
    return "None"


def cuda_archs() -> list[int]:
    """The GPUs that code was compiled for in advance: none."""
    return []


def cinn() -> str:
    """The string "False": CINN is not used."""
    return "False"


def mkl() -> str:
    """The string "OFF": MKL is not used."""
    return with_mkl


def show() -> None:
    """Print the version and its parts."""
    parts = {"full_version": full_version, "major": major, "minor": minor, "patch": patch, "rc": rc}
    for name, part in (parts | {"cuda": cuda(), "cudnn": cudnn(), "nccl": nccl(), "cinn": cinn()}).items():
        print(f"{name}: {part}")
