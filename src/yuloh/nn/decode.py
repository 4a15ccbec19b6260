"""Generating sequences a step at a time, and beam search."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from yuloh.core.tensor import Tensor
from yuloh.ops import array
from yuloh.ops.array.attributes import shape_at_run_time
from yuloh.ops.neural import gather_tree, log_softmax
from yuloh.utils.structure import flatten, map_structure, pack_sequence_as

__all__ = ["BeamSearchDecoder", "dynamic_decode"]


class Decoder:
    """What `dynamic_decode` drives.

    `initialize(inits)` gives the first inputs, states and finished flags. `step(time, inputs, states)` gives the
    outputs and the next states, inputs and flags.
    """

    initialize: Callable[..., Any]
    step: Callable[..., Any]
    tracks_own_finished = False  # it reorders its sequences, so their flags and lengths cannot be kept outside

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        """The results, given the outputs of all steps stacked along a first axis."""
        return outputs, final_states


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest continuations of each sequence.

    `embedding_fn` turns tokens into the cell's inputs, and `output_fn` its outputs into logits. States have the axes
    [batch, beam, ...], which the cell sees merged into one.
    """

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    tracks_own_finished = True
    kinf = 1e9  # stands for an infinite cost

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row `beam_size` times, for what the cell reads besides its states."""
        return x.repeat_interleave(beam_size, 0)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return x.unflatten(0, [-1, self.beam_size])

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return x.unsqueeze(1).repeat_interleave(self.beam_size, 1)

    def _gather(self, x: Tensor, indices: Tensor, batch_size: int | Tensor) -> Tensor:
        return x[array.arange(batch_size).unsqueeze(1), indices]

    def _embedded(self, tokens: Tensor) -> Any:
        return self.embedding_fn(tokens) if self.embedding_fn else tokens

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        self.batch_size = shape_at_run_time(flatten(initial_cell_states)[0])[0]
        zeros = array.zeros([self.batch_size, self.beam_size], "int64")
        log_probs = (zeros + array.arange(self.beam_size) > 0).astype("float32") * -self.kinf  # only one beam is alive
        states = map_structure(self._expand_to_beam_size, initial_cell_states)
        state = self.StateWrapper(states, log_probs, zeros.astype("bool"), zeros)
        return self._embedded(zeros + self.start_token), state, state.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        self.vocab_size = logits.shape[-1]
        ending = (array.arange(self.vocab_size) != self.end_token).astype(logits.dtype) * -self.kinf
        gains = array.where(beam_state.finished.unsqueeze(2), ending, log_softmax(logits))
        scores, chosen = (gains + beam_state.log_probs.unsqueeze(2)).flatten(1).topk(self.beam_size)
        parents, tokens = chosen // self.vocab_size, chosen % self.vocab_size
        states, finished, lengths = map_structure(
            lambda x: self._gather(x, parents, self.batch_size),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        lengths = lengths + (~finished).astype("int64")
        state = self.StateWrapper(states, scores, finished | (tokens == self.end_token), lengths)
        return self.OutputWrapper(scores, tokens, parents), state

    def step(self, time: Tensor, inputs: Any, states: StateWrapper, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        merged = map_structure(self._merge_batch_beams, (inputs, states.cell_states))
        outputs, cell_states = map_structure(self._split_batch_beams, tuple(self.cell(*merged, **kwargs)))
        logits = self.output_fn(outputs) if self.output_fn else outputs
        output, state = self._beam_search_step(time, logits, cell_states, states)
        return output, state, self._embedded(output.predicted_ids), state.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def _held(finished: Tensor, old: Any, new: Any) -> Any:
    def choose(before: Tensor, after: Tensor) -> Tensor:
        return array.where(finished[(..., *[None] * (after.ndim - finished.ndim))], before, after)

    return map_structure(choose, old, new)


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step until every sequence has finished, or through step `max_step_num`, counted from 0.

    Gives the stacked outputs, the last states and perhaps the lengths. With `impute_finished`, a sequence's states
    stay as they were when it finished. `kwargs` go to each step.
    """
    from yuloh.static.control_flow import while_loop  # these build on `nn`
    from yuloh.tensor.array import create_array

    def step(time: Tensor, inputs: Any, states: Any, finished: Tensor, lengths: Tensor) -> tuple[Any, list[Any]]:
        output, new_states, inputs, ended = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            return output, [time + 1, inputs, new_states, ended, getattr(new_states, "lengths", lengths)]
        states = _held(finished, states, new_states) if impute_finished else new_states
        return output, [time + 1, inputs, states, finished | ended, lengths + (~finished).astype("int64")]

    def goes_on(time: Tensor, inputs: Any, states: Any, finished: Tensor, lengths: Tensor) -> Tensor:
        return ~finished.all() if max_step_num is None else ~finished.all() & (time <= max_step_num)

    def turn(*carried: Any) -> list[Any]:
        output, following = step(*carried)
        for history, part in zip(histories, flatten(output), strict=True):
            history.append(part)
        return following

    # The first step stands before the loop, since it shows what a step puts out.
    inputs, states, finished = decoder.initialize(inits)
    first, carried = step(array.zeros([1], "int64"), inputs, states, finished, array.zeros_like(finished, "int64"))
    histories = [create_array(part.dtype, [part]) for part in flatten(first)]
    *_, states, finished, lengths = while_loop(goes_on, turn, carried)
    stacked, states = decoder.finalize(pack_sequence_as(first, list(map(array.stack, histories))), states, lengths)
    if not output_time_major:
        stacked = map_structure(lambda x: x.transpose(0, 1), stacked)
    return (stacked, states, lengths) if return_length else (stacked, states)
