"""Named streams of random numbers, for what must differ between the ranks that share a layer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh.core.rng import default_generator
from yuloh.distributed.fleet.base.topology import get_hybrid_communicate_group

__all__ = ["RNGStatesTracker", "get_rng_state_tracker", "model_parallel_random_seed"]

MODEL_PARALLEL_RNG = "model_parallel_rng"

State = tuple[int, int]


@contextlib.contextmanager
def drawing_from(state: State) -> Iterator[None]:
    before = default_generator.get_state()
    default_generator.set_state(state)
    try:
        yield
    finally:
        default_generator.set_state(before)


class RNGStatesTracker:
    """Named streams of random numbers, so that ranks can draw alike in some layers and differently in others."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.states_: dict[str, State] = {}

    @property
    def seeds_(self) -> set[int]:
        return {seed for seed, _ in self.states_.values()}

    def add(self, name: str, seed: int) -> None:
        if name in self.states_ or seed in self.seeds_:
            raise ValueError(f"(AlreadyExists) there is already a stream named {name!r} or with the seed {seed}")
        self.states_[name] = seed, 0

    def get_states_tracker(self) -> dict[str, State]:
        return dict(self.states_)

    def set_states_tracker(self, states: dict[str, State]) -> None:
        self.states_ = dict(states)

    @contextlib.contextmanager
    def rng_state(self, name: str = MODEL_PARALLEL_RNG) -> Iterator[None]:
        """A block that draws from this stream, and leaves the usual one where it was."""
        if name not in self.states_:
            raise ValueError(f"(NotFound) there is no stream named {name!r}; there are {list(self.states_)}")
        with drawing_from(self.states_[name]):
            try:
                yield
            finally:
                self.states_[name] = default_generator.get_state()


_tracker = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """The tracker that this process's tensor-parallel layers share."""
    return _tracker


@contextlib.contextmanager
def replaying(state: State, streams: dict[str, State]) -> Iterator[None]:
    """Draw again from where the usual stream and the named ones once were."""
    before = _tracker.get_states_tracker()
    _tracker.set_states_tracker(streams)
    try:
        with drawing_from(state):
            yield
    finally:
        _tracker.set_states_tracker(before)


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seed the usual stream alike on the ranks that share layers, and the model-parallel one differently on each."""
    hcg = get_hybrid_communicate_group()
    if seed is None:
        seed = hcg.get_model_parallel_group().broadcast_object(default_generator.next_seed(), 0)
    _tracker.reset()
    _tracker.add(MODEL_PARALLEL_RNG, seed + 1 + hcg.parts.rank)
    default_generator.manual_seed(seed)
