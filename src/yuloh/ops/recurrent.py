"""Recurrent cells: one step of each, and a whole sequence of steps as one operator."""

from __future__ import annotations

from typing import NamedTuple

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value

Values = list[Value]


# A step takes the states, the projected input and the recurrent weights. It gives the next states, of which the first
# is also the output, and what the derivative should read instead of multiplying again.


def _tanh_step(states: Values, x: Value, weights: Values) -> tuple[Values, Values]:
    return [E.tanh(E.matmul(states[0], E.swap_axes(weights[0])) + x)], []


def _relu_step(states: Values, x: Value, weights: Values) -> tuple[Values, Values]:
    total = E.matmul(states[0], E.swap_axes(weights[0])) + x
    return [E.where(total <= 0, 0, total)], [total]


def _lstm_step(states: Values, x: Value, weights: Values) -> tuple[Values, Values]:
    (h, c), (weight_hh, *projection) = states, weights
    gates = E.matmul(h, E.swap_axes(weight_hh)) + x
    admit, keep, candidate, emit = E.split(gates, [c.shape[1]] * 4, 1)
    c = E.sigmoid(keep) * c + E.sigmoid(admit) * E.tanh(candidate)
    h = E.sigmoid(emit) * E.tanh(c)
    return [E.matmul(h, *projection) if projection else h, c], [gates]


def _gru_step(states: Values, x: Value, weights: Values) -> tuple[Values, Values]:
    (h,), (weight_hh, *bias) = states, weights
    gates = E.matmul(h, E.swap_axes(weight_hh), *bias)
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = (E.split(part, [h.shape[1]] * 3, 1) for part in (x, gates))
    candidate = E.tanh(x_new + E.sigmoid(x_reset + h_reset) * h_new)
    return [candidate + E.sigmoid(x_keep + h_keep) * (h - candidate)], [gates]


_STEPS = {"RNN_TANH": _tanh_step, "RNN_RELU": _relu_step, "LSTM": _lstm_step, "GRU": _gru_step}
GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}


class _Prepared(NamedTuple):
    states: Values
    projected: Value
    weights: Values


def _prepare(
    mode: str,
    x: Value,
    states: list[Value | None],
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None,
    bias_hh: Value | None,
    weight_ho: Value | None,
) -> _Prepared:
    """A step's arguments, for `x` of shape [..., batch, features]. States that are not given are zero."""
    if mode not in _STEPS:
        raise ValueError(f"mode must be one of {', '.join(_STEPS)}, got {mode!r}")
    if x.shape[-1] != weight_ih.shape[1]:
        raise ValueError(f"the input has {x.shape[-1]} features, but the cell takes {weight_ih.shape[1]}")
    # The GRU's reset gate scales its recurrent bias. In the other cells, the two biases are simply added.
    inner, outer = (bias_hh, [bias_ih]) if mode == "GRU" else (weight_ho, [bias_ih, bias_hh])
    biases = [bias for bias in outer if bias is not None]
    projected = E.matmul(x, E.swap_axes(weight_ih), sum(biases[1:], biases[0]) if biases else None)

    dtype, initial = projected.dtype, []
    sizes = [weight_hh.shape[1], weight_hh.shape[0] // GATE_COUNTS[mode]][: 2 if mode == "LSTM" else 1]
    for state, size in zip(states, sizes):
        shape = (x.shape[-2], size)
        if state is not None and state.shape not in (shape, (1, size), (size,)):
            raise ValueError(f"expected a state of shape {list(shape)}, got {list(state.shape)}")
        initial.append(E.full(shape, 0 if state is None else state, dtype))
    return _Prepared(initial, projected, [E.cast(item, dtype) for item in (weight_hh, inner) if item is not None])


@operator("rnn_cell", outputs=["State"])
def rnn_cell(
    x: Value,
    h: Value | None,
    c: Value | None,
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None,
    bias_hh: Value | None,
    weight_ho: Value | None,
    mode: str,
) -> Values:
    """The states after one step. Only an LSTM has `c`, and `weight_ho` to project `h` with."""
    if x.ndim != 2:
        raise ValueError(f"expected an input of shape [batch, features], got {list(x.shape)}")
    prepared = _prepare(mode, x, [h, c], weight_ih, weight_hh, bias_ih, bias_hh, weight_ho)
    return _STEPS[mode](*prepared)[0]


@operator("rnn", names={"x": "Input"}, outputs=["Out", "State"])
def rnn(
    x: Value,
    h: Value | None,
    c: Value | None,
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None,
    bias_hh: Value | None,
    weight_ho: Value | None,
    mode: str,
    sequence_length: Value | None = None,
    is_reverse: bool = False,
    time_major: bool = False,
    zero_padding: bool = True,
) -> Values:
    """A cell run along a batch of sequences: the output of every step, followed by the last states.

    Past a sequence's length its states are held, and its output is zero or else whatever the cell gave.
    """
    if x.ndim != 3:
        raise ValueError(f"expected an input with axes for batch, time and features, got shape {list(x.shape)}")
    x = x if time_major else E.swap_axes(x, 0, 1)
    initial, projected, weights = _prepare(mode, x, [h, c], weight_ih, weight_hh, bias_ih, bias_hh, weight_ho)
    masks = [] if sequence_length is None else [_within(sequence_length, *x.shape[:2])]

    def step(states: Values, items: Values, constants: Values) -> tuple[Values, Values]:
        following, records = _STEPS[mode](states, items[0], constants)
        if not masks:
            return following, records
        return [E.where(items[1], new, old) for new, old in zip(following, states)], [following[0], *records]

    histories, records = E.scan(step, initial, [projected, *masks], weights, is_reverse)
    outputs = records[0] if masks else E.states_after(histories[0], is_reverse)
    if masks and zero_padding:
        outputs = E.where(masks[0], outputs, 0)
    last = [E.final_state(history, is_reverse) for history in histories]
    return [outputs if time_major else E.swap_axes(outputs, 0, 1), *last]


def _within(lengths: Value, steps: int, batch: int) -> Value:
    """Whether each step of each sequence comes before its end, in shape [steps, batch, 1]."""
    if lengths.shape != (batch,):
        raise ValueError(f"sequence_length must have shape [{batch}], got {list(lengths.shape)}")
    return E.iota((steps, batch, 1)) < E.expand_dims(lengths, 1)
