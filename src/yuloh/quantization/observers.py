"""Finding scales from the tensors of some calibration batches."""

from __future__ import annotations

from yuloh import Tensor
from yuloh.lazy import also_known_as as _also_known_as
from yuloh.nn import Layer
from yuloh.quantization.factory import BaseObserver, ObserverFactory

__all__ = ["AbsmaxObserver", "GroupWiseWeightObserver"]


class AbsmaxObserverLayer(BaseObserver):
    def __init__(self, layer: Layer, quant_bits: int = 8) -> None:
        super().__init__()
        self._quant_bits = quant_bits
        self._max: Tensor | None = None

    def _largest(self, magnitudes: Tensor) -> Tensor:
        return magnitudes.max()

    def forward(self, input: Tensor) -> Tensor:
        largest = self._largest(input.detach().abs()).astype("float32")
        self._max = largest if self._max is None else self._max.maximum(largest)
        return input

    def cal_thresholds(self) -> None:
        if self._max is None:
            raise RuntimeError("(PreconditionNotMet) an observer has seen nothing; run the model on some data first")

    def scales(self) -> Tensor | None:
        self.cal_thresholds()
        return self._max

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


class GroupWiseWeightObserverLayer(AbsmaxObserverLayer):
    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(layer, quant_bits)
        self.group_size = group_size

    def _largest(self, magnitudes: Tensor) -> Tensor:
        if magnitudes.ndim != 2 or len(magnitudes) % self.group_size:
            shape = list(magnitudes.shape)
            raise ValueError(f"(InvalidArgument) expected a matrix with groups of {self.group_size} rows, got {shape}")
        return magnitudes.reshape([-1, self.group_size, magnitudes.shape[1]]).max(1)


class AbsmaxObserver(ObserverFactory):
    """The scale is the largest magnitude seen."""

    def __init__(self, quant_bits: int = 8) -> None:
        super().__init__(quant_bits=quant_bits)

    def _get_class(self) -> type[BaseObserver]:
        return AbsmaxObserverLayer


class GroupWiseWeightObserver(ObserverFactory):
    """Each column of a matrix has a scale for every `group_size` rows."""

    def __init__(self, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(quant_bits=quant_bits, group_size=group_size)

    def _get_class(self) -> type[BaseObserver]:
        return GroupWiseWeightObserverLayer


_also_known_as(__name__, "abs_max", "groupwise")
