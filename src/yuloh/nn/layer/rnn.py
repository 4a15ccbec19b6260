"""Layers that run recurrent cells along sequences."""

from __future__ import annotations

from typing import Any

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor
from yuloh.nn import functional as F
from yuloh.nn.layer.cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell, StandardCell, elman_mode
from yuloh.nn.layer.container import LayerList
from yuloh.nn.layer.layers import Layer
from yuloh.ops import array
from yuloh.ops.recurrent import GATE_COUNTS, rnn
from yuloh.utils import flatten, map_structure

__all__ = ["RNNCellBase", "SimpleRNNCell", "LSTMCell", "GRUCell", "RNN", "BiRNN", "SimpleRNN", "LSTM", "GRU"]


def _is_standard(cell: Layer) -> bool:
    """Whether calling the cell would do nothing but the step that the operator knows."""
    is_hooked = cell._forward_pre_hooks or cell._forward_post_hooks
    return getattr(cell.forward, "__func__", None) is StandardCell.forward and not is_hooked


def _run(
    cell: Layer,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    is_reverse: bool,
    time_major: bool,
    zero_padding: bool,
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    """Every step's output, and the last states."""
    if _is_standard(cell) and not kwargs:
        outputs, *last = rnn(inputs, *cell._operands(states), lengths, is_reverse, time_major, zero_padding)
        return outputs, cell._packed(last)

    axis, outputs = (0 if time_major else 1), []
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - axis)
    if (steps := flatten(inputs)[0].shape[axis]) < 0:
        raise ValueError(f"(InvalidArgument) a program needs a fixed number of steps for a {type(cell).__name__}")
    for step in reversed(range(steps)) if is_reverse else range(steps):
        key = (slice(None),) * axis + (step,)
        output, following = cell(map_structure(lambda x, key=key: x[key], inputs), states, **kwargs)
        if lengths is not None:
            is_within = as_tensor(lengths) > step
            following = _select(is_within, following, states)
            output = _select(is_within, output, array.zeros_like(output)) if zero_padding else output
        outputs.append(output)
        states = following
    outputs = outputs[::-1] if is_reverse else outputs
    return map_structure(lambda *parts: array.stack(parts, axis), *outputs), states


def _select(samples: Tensor, chosen: Any, others: Any) -> Any:
    """Of two nests of batches, the first for the samples that are true and the second for the rest."""
    rest = iter(flatten(others))  # a cell may give a tuple where it was given a list
    return map_structure(lambda x: array.where(samples.reshape([-1, *[1] * (x.ndim - 1)]), x, next(rest)), chosen)


class RNN(Layer):
    """A cell applied at each step of a batch of sequences. It gives all the outputs, and the last states.

    Past `sequence_length`, a sample's states are held.
    """

    _zero_padding = False  # whether the outputs past a sample's length are zero, or what the cell gave

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        settings = self.is_reverse, self.time_major, self._zero_padding, kwargs
        return _run(self.cell, inputs, initial_states, sequence_length, *settings)


class BiRNN(Layer):
    """A cell for each direction, with their outputs joined along the last axis. States come in pairs."""

    _zero_padding = False

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        sizes = [getattr(cell, "input_size", None) for cell in (cell_fw, cell_bw)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the two cells must have the same input size, got {sizes[0]} and {sizes[1]}")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        states_fw, states_bw = (None, None) if initial_states is None else initial_states
        settings = self.time_major, self._zero_padding, kwargs
        outputs_fw, states_fw = _run(self.cell_fw, inputs, states_fw, sequence_length, False, *settings)
        outputs_bw, states_bw = _run(self.cell_bw, inputs, states_bw, sequence_length, True, *settings)
        return map_structure(lambda *pair: array.concat(pair, -1), outputs_fw, outputs_bw), (states_fw, states_bw)


class RNNBase(LayerList):
    """Recurrent layers one above another, with dropout between them.

    Each state has shape [layers * directions, batch, size]. Outputs past `sequence_length` are zero.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"direction must be 'forward', 'bidirect' or 'bidirectional', got {direction!r}")
        if mode not in GATE_COUNTS or (proj_size and mode != "LSTM"):
            raise ValueError(f"there is no recurrent layer with mode={mode!r} and proj_size={proj_size}")
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, got {num_layers}")
        self.mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        self.num_layers, self.time_major, self.dropout = num_layers, time_major, dropout
        self.num_directions = 1 if direction == "forward" else 2
        self.state_components = 2 if mode == "LSTM" else 1

        attrs = {"weight_ih": weight_ih_attr, "weight_hh": weight_hh_attr}
        attrs |= {"bias_ih": bias_ih_attr, "bias_hh": bias_hh_attr}
        for index in range(num_layers):
            size = self.num_directions * (proj_size or hidden_size) if index else input_size
            cells = [
                self._cell(size, {f"{name}_attr": attr for name, attr in attrs.items()})
                for _ in range(self.num_directions)
            ]
            layer = RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major)
            layer._zero_padding = True
            self.append(layer)
            # Paddle's checkpoints hold each parameter under this name too.
            for cell, suffix in zip(cells, ("", "_reverse")):
                for name in (name for name, attr in attrs.items() if attr is not False):
                    self.add_parameter(f"{name}_l{index}{suffix}", getattr(cell, name))

    def _cell(self, input_size: int, attrs: dict[str, Any]) -> StandardCell:
        if self.mode == "LSTM":
            return LSTMCell(input_size, self.hidden_size, proj_size=self.proj_size, **attrs)
        if self.mode == "GRU":
            return GRUCell(input_size, self.hidden_size, **attrs)
        return SimpleRNNCell(input_size, self.hidden_size, self.mode.removeprefix("RNN_").lower(), **attrs)

    def flatten_parameters(self) -> None:
        """cuDNN wants all the weights in one block. These layers use them where they are."""

    def _split(self, states: Any) -> list[Any]:
        """The initial states for each layer."""
        if states is None:
            return [None] * self.num_layers
        parts = [states] if isinstance(states, Tensor) else list(states)
        count = self.num_layers * self.num_directions
        if len(parts) != self.state_components or any(part.ndim != 3 or part.shape[0] != count for part in parts):
            raise ValueError(
                f"(InvalidArgument) {type(self).__name__} takes {self.state_components} initial state(s) of shape "
                f"[{count}, batch, size], got {[list(part.shape) for part in parts]}"
            )
        by_cell = [group if len(parts) == 2 else group[0] for group in zip(*map(array.unstack, parts))]
        return by_cell if self.num_directions == 1 else list(zip(by_cell[::2], by_cell[1::2]))

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        last: list[Any] = []
        for layer, states in zip(self, self._split(initial_states)):
            if last and self.dropout:
                inputs = F.dropout(inputs, self.dropout, training=self.training)
            inputs, states = layer(inputs, states, sequence_length)
            last += states if self.num_directions == 2 else [states]
        return inputs, tuple(map(array.stack, zip(*last))) if self.state_components == 2 else array.stack(last)

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f"{name}={getattr(self, name)}" for name, usual in defaults.items() if getattr(self, name) != usual]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        mode, attrs = elman_mode(activation), (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(mode, input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
        self.activation = activation


class LSTM(RNNBase):
    """Layers of `LSTMCell`. The states are a pair (h, c)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs, proj_size)


class GRU(RNNBase):
    """Layers of `GRUCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
