"""Recurrent cells: layers that take one step."""

from __future__ import annotations

import math
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Constant, Uniform
from yuloh.nn.layer.layers import Layer
from yuloh.ops import array
from yuloh.ops.array.attributes import shape_at_run_time
from yuloh.ops.recurrent import GATE_COUNTS, rnn_cell

__all__ = ["RNNCellBase", "SimpleRNNCell", "LSTMCell", "GRUCell"]


class RNNCellBase(Layer):
    """A layer whose `forward(inputs, states)` gives an output and new states. States may be nested."""

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape")

    @property
    def state_dtype(self) -> Any:
        """The dtype of each state, or one for all. None means the default."""
        return None

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DTypeLike = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States filled with `init_value`, for as many samples as `batch_ref` has along `batch_dim_idx`."""
        while not isinstance(batch_ref, Tensor):
            batch_ref = next(iter(batch_ref.values() if isinstance(batch_ref, dict) else batch_ref))

        def filled(shape: Any, dtype: Any) -> Any:
            if isinstance(shape, dict):
                return {key: filled(shape[key], dtype[key] if isinstance(dtype, dict) else dtype) for key in shape}
            if any(isinstance(item, list | tuple | dict) for item in shape):
                dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shape)
                return getattr(shape, "_make", type(shape))(map(filled, shape, dtypes))
            sizes = shape[1:] if shape and shape[0] == -1 else shape
            return array.full([shape_at_run_time(batch_ref)[batch_dim_idx], *sizes], init_value, dtype)

        return filled(self.state_shape if shape is None else shape, self.state_dtype if dtype is None else dtype)


class StandardCell(RNNCellBase):
    """A cell that the recurrent operators know, so that a whole sequence of its steps can be one of them."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, attrs: list[Any], proj_size: int = 0) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size of {type(self).__name__} must be positive, got {hidden_size}")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size must lie in [0, {hidden_size}), got {proj_size}")
        self._mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        rows = GATE_COUNTS[mode] * hidden_size
        self.weight_ih = self._create([rows, input_size], attrs[0])
        self.weight_hh = self._create([rows, proj_size or hidden_size], attrs[1])
        self.bias_ih = self._create([rows], attrs[2])
        self.bias_hh = self._create([rows], attrs[3])
        if proj_size:
            self.weight_ho = self._create([hidden_size, proj_size], attrs[1])

    def _create(self, shape: list[int], attr: Any) -> Tensor:
        is_bias, limit = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is not False:
            return self.create_parameter(shape, attr, None, is_bias, Uniform(-limit, limit))
        # Paddle's checkpoints hold a frozen parameter where none was wanted.
        parameter = self.create_parameter(shape, None, None, is_bias)
        Constant(0.0 if is_bias else 1.0)(parameter)
        parameter.trainable = False
        return parameter

    def _operands(self, states: Any) -> tuple[Any, ...]:
        """What the recurrent operators take after their input."""
        h, c = states if self._mode == "LSTM" and states is not None else (states, None)
        projection = self.weight_ho if self.proj_size else None
        return h, c, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, projection, self._mode

    def _packed(self, states: list[Tensor]) -> Any:
        return tuple(states) if self._mode == "LSTM" else states[0]

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        states = rnn_cell(inputs, *self._operands(states))
        return states[0], self._packed(states)

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(StandardCell):
    """Elman's cell: an activation, "tanh" or "relu", of a linear function of the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr]
        super().__init__(elman_mode(activation), input_size, hidden_size, attrs)
        self.activation = activation

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.activation == "tanh" else f", activation={self.activation}")


def elman_mode(activation: str) -> str:
    if activation not in ("tanh", "relu"):
        raise ValueError(f"activation must be 'tanh' or 'relu', got {activation!r}")
    return f"RNN_{activation.upper()}"


class LSTMCell(StandardCell):
    """Long short-term memory, with states (h, c). The weights' rows are the input, forget, cell and output gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr]
        super().__init__("LSTM", input_size, hidden_size, attrs, proj_size or 0)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(StandardCell):
    """A gated recurrent unit. The weights' rows are the reset gate, the update gate and the candidate."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__("GRU", input_size, hidden_size, [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr])
