"""Which model a predictor runs, and Paddle's switches for how."""

from __future__ import annotations

import copy
import enum
import glob
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from yuloh.core.place import CUDAPlace
from yuloh.formats.reading import Source, model_files

PathLike: TypeAlias = str | os.PathLike[str]


class PrecisionType(enum.IntEnum):
    """The precisions that a `Config` can name."""

    Float32, Int8, Half, Bfloat16 = range(4)


class PlaceType(enum.IntEnum):
    """The kinds of device that Paddle's predictors name."""

    UNK, CPU, GPU, XPU, CUSTOM = -1, 0, 1, 2, 4


class PassBuilder:
    """A list of the names of Paddle's passes. The compiler chooses its own, whatever is in it."""

    def __init__(self) -> None:
        self._passes: list[str] = []

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def set_passes(self, passes: list[str]) -> None:
        self._passes = list(passes)

    def append_pass(self, pass_type: str) -> None:
        self._passes.append(pass_type)

    def insert_pass(self, idx: int, pass_type: str) -> None:
        self._passes.insert(idx, pass_type)

    def delete_pass(self, pass_type: str) -> None:
        self._passes = [name for name in self._passes if name != pass_type]


def _setter(key: str, default: Any = True) -> Callable[..., None]:
    """A method that notes its first argument, or else `default`."""

    def note(self: Config, *args: Any, **kwargs: Any) -> None:
        self._switches[key] = next(iter([*args, *kwargs.values()]), default)

    return note


def _getter(key: str, default: Any = False) -> Callable[..., Any]:
    def get(self: Config) -> Any:
        return self._switches.get(key, default)

    return get


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(self: Config, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"(Unimplemented) {what} is not available: predictors run on the CPU or on CUDA")

    return refuse


def _never(self: Config) -> bool:
    return False


class Config:
    """`Config(program_file, params_file)`, `Config(directory, prefix)`, `Config(directory)`, or a copy of another."""

    Precision = PrecisionType

    def __init__(self, model: Config | PathLike | None = None, params: PathLike | None = None, /) -> None:
        self._directory = ""
        self._program: str | bytes = ""
        self._params: str | bytes = ""
        self._switches: dict[str, Any] = {}
        self._passes = PassBuilder()
        if isinstance(model, Config):
            vars(self).update(copy.deepcopy(vars(model)))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: PathLike, params: PathLike | None = None, /) -> None:
        if params is None:
            self._directory, self._program, self._params = os.fspath(model), "", ""
        elif os.path.isdir(model):
            self._program, self._params = model_files(os.path.join(model, params))
        else:
            self._program, self._params = os.fspath(model), os.fspath(params)

    def set_prog_file(self, path: PathLike, /) -> None:
        self._program = os.fspath(path)

    def set_params_file(self, path: PathLike, /) -> None:
        self._params = os.fspath(path)

    def set_model_buffer(self, program: bytes | str, program_size: int, params: bytes, params_size: int, /) -> None:
        """Take the contents of the two files."""
        buffers = [bytes(item.encode() if isinstance(item, str) else item) for item in (program, params)]
        for buffer, size in zip(buffers, (program_size, params_size)):
            if not 0 <= size <= len(buffer):
                raise ValueError(f"(InvalidArgument) a buffer of {len(buffer)} bytes cannot have the size {size}")
        self._program, self._params = buffers[0][:program_size], buffers[1][:params_size]

    def model_dir(self) -> str:
        return self._directory

    def prog_file(self) -> str:
        return self._program if isinstance(self._program, str) else ""

    def params_file(self) -> str:
        return self._params if isinstance(self._params, str) else ""

    def model_from_memory(self) -> bool:
        return isinstance(self._program, bytes)

    def _sources(self) -> tuple[Source, Source]:
        if self._program or self.model_from_memory():
            return self._program, self._params
        if not self._directory:
            raise ValueError("(InvalidArgument) the Config names no model; call set_model or set_model_buffer")
        if len(found := glob.glob(os.path.join(glob.escape(self._directory), "*.pdiparams"))) != 1:
            raise ValueError(f"(NotFound) {self._directory} must hold one .pdiparams file, but holds {len(found)}")
        return model_files(found[0].removesuffix(".pdiparams"))

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Run on a GPU. Its pool of memory grows as needed, whatever size is given."""
        CUDAPlace(device_id)  # refuses one that is not available
        if precision_mode == PrecisionType.Int8:
            raise NotImplementedError("(Unimplemented) a predictor has no int8 precision")
        self._switches["gpu_precision"] = PrecisionType(precision_mode)
        self._switches |= {"gpu": True, "gpu_device_id": device_id, "memory_pool_mb": memory_pool_init_size_mb}

    disable_gpu, use_gpu = _setter("gpu", False), _getter("gpu")
    _gpu_precision = _getter("gpu_precision", PrecisionType.Float32)
    gpu_device_id, memory_pool_init_size_mb = _getter("gpu_device_id", 0), _getter("memory_pool_mb", 100)

    def pass_builder(self) -> PassBuilder:
        return self._passes

    def delete_pass(self, name: str, /) -> None:
        self._passes.delete_pass(name)

    def summary(self) -> str:
        """The model's files, and the switches that have been set."""
        paths = {"model_dir": self._directory, "model_file": self.prog_file(), "params_file": self.params_file()}
        rows = {key: path for key, path in paths.items() if path} | {"model_from_memory": self.model_from_memory()}
        return "\n".join(f"{key:<28}{value}" for key, value in (rows | self._switches).items())

    # These tune Paddle's own runtime. They are remembered, and change neither results nor speed.
    enable_onednn = enable_mkldnn = _setter("onednn")
    disable_onednn = disable_mkldnn = _setter("onednn", False)
    onednn_enabled = mkldnn_enabled = _getter("onednn", True)
    enable_onednn_bfloat16 = enable_mkldnn_bfloat16 = _setter("onednn_bfloat16")
    enable_onednn_int8 = enable_mkldnn_int8 = _setter("onednn_int8_ops", frozenset())
    onednn_int8_enabled = mkldnn_int8_enabled = _never
    disable_onednn_fc_passes = disable_mkldnn_fc_passes = _setter("onednn_fc_passes", False)
    set_onednn_cache_capacity = set_mkldnn_cache_capacity = _setter("onednn_cache_capacity", 0)
    set_onednn_op = set_mkldnn_op = _setter("onednn_ops")
    set_bfloat16_op = _setter("bfloat16_ops")
    set_cpu_math_library_num_threads = _setter("cpu_math_threads")
    cpu_math_library_num_threads = _getter("cpu_math_threads", 1)
    switch_ir_optim, ir_optim = _setter("ir_optim"), _getter("ir_optim", True)
    switch_ir_debug = _setter("ir_debug")
    enable_new_ir, new_ir_enabled = _setter("new_ir"), _getter("new_ir")
    enable_new_executor = _setter("new_executor")
    enable_cinn = _setter("cinn")
    enable_memory_optim = _setter("memory_optim")
    enable_custom_passes = _setter("custom_passes", ())
    set_optimization_level = _setter("optimization_level", 2)
    set_optim_cache_dir = _setter("optim_cache_dir")
    use_optimized_model = _setter("use_optimized_model")
    enable_save_optim_model = _setter("save_optimized_model", False)
    enable_profile = _setter("profile")
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _setter("feed_fetch_ops"), _getter("feed_fetch_ops")
    switch_specify_input_names, specify_input_name = _setter("input_names"), _getter("input_names")
    disable_glog_info, glog_info_disabled = _setter("glog_disabled"), _getter("glog_disabled")
    exp_disable_mixed_precision_ops = _setter("full_precision_ops")
    exp_enable_mixed_precision_ops = _setter("mixed_precision_ops")
    disable_onnxruntime = _setter("onnxruntime", False)

    exp_enable_use_cutlass = _refusal("CUTLASS")
    enable_xpu = set_xpu_config = set_xpu_device_id = _refusal("an XPU")
    enable_ipu = _refusal("an IPU")
    enable_custom_device = _refusal("a custom device")
    enable_onnxruntime = enable_ort_optimization = _refusal("ONNX Runtime")
    enable_openvino_engine = _refusal("OpenVINO")
    enable_tensorrt_engine = enable_tuned_tensorrt_dynamic_shape = set_trt_dynamic_shape_info = _refusal("TensorRT")
    collect_shape_range_info = exp_disable_tensorrt_ops = enable_tensorrt_memory_optim = _refusal("TensorRT")
    use_xpu = tensorrt_engine_enabled = onnxruntime_enabled = openvino_engine_enabled = _never
