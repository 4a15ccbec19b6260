"""Running saved models: `paddle.inference`."""

from yuloh.inference.config import Config, PassBuilder, PlaceType, PrecisionType
from yuloh.inference.handles import DataType, Tensor, get_num_bytes_of_data_type
from yuloh.inference.predictor import Predictor, PredictorPool, create_predictor
from yuloh.inference.versions import get_trt_compile_version, get_trt_runtime_version, get_version

__all__ = [
    *("Config", "PlaceType", "PrecisionType", "DataType", "Tensor", "Predictor", "PredictorPool", "create_predictor"),
    *("get_num_bytes_of_data_type", "get_trt_compile_version", "get_trt_runtime_version", "get_version"),
]
