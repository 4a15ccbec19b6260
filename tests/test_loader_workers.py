"""A DataLoader's worker processes."""

import contextlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import paddle
from paddle import io


class Computed(io.Dataset):
    def __init__(self, sample, length=6):
        self.sample, self.length = sample, length

    def __getitem__(self, index):
        return self.sample(index)

    def __len__(self):
        return self.length


class Shards(io.IterableDataset):
    def __iter__(self):
        return iter([[0, 1, 2, 3, 4], [], [10]][io.get_worker_info().id])


class RowError(Exception):
    def __init__(self, row, reason):
        super().__init__(f"row {row} is {reason}")
        self.row = row


def failing(error):
    def sample(index):
        if index == 3:
            raise error
        return index

    return Computed(sample)


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    assert not multiprocessing.active_children()


def test_batches_keep_their_order_when_a_worker_is_slow():
    dataset = Computed(lambda index: time.sleep(0.1 * (index == 0)) or index, length=9)
    batches = io.DataLoader(dataset, batch_size=2, num_workers=3)
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3], [4, 5], [6, 7], [8]]


@pytest.mark.parametrize("shared", [True, False])
def test_large_batches_and_requests_arrive_whole_and_writable(shared):
    count = 200_000
    loader = io.DataLoader(
        range(3 * count),
        batch_size=count,
        collate_fn=lambda samples: [np.array(samples), np.array(samples[:3]), -np.array(samples, "float32")],
        num_workers=1,
        use_shared_memory=shared,
    )
    large, small, negated = (paddle.concat([part.add_(part) for part in parts]) for parts in zip(*loader))
    np.testing.assert_array_equal(large, 2 * np.arange(3 * count))
    np.testing.assert_array_equal(negated, -2 * np.arange(3 * count))
    assert small.tolist()[:4] == [0, 2, 4, 2 * count]


@pytest.mark.parametrize("persistent", [True, False])
def test_workers_take_turns_on_a_stream(persistent):
    loader = io.DataLoader(Shards(), batch_size=2, num_workers=3, persistent_workers=persistent)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0, 1], [10], [2, 3], [4]]


def test_each_worker_has_its_own_repeatable_random_numbers():
    dataset = Computed(lambda index: np.array([np.random.rand(), random.random(), paddle.rand([]).item()]), length=4)

    def two_epochs():
        np.random.seed(0)
        paddle.seed(0)
        return np.array([batch.numpy() for _ in range(2) for batch in io.DataLoader(dataset, num_workers=2)])

    draws = two_epochs()
    assert len(np.unique(draws)) == draws.size
    np.testing.assert_array_equal(two_epochs(), draws)


def test_persistent_workers_start_once_and_survive_an_abandoned_pass():
    started = []
    dataset = Computed(lambda index: (index, os.getpid(), list(started)))
    options = {"batch_size": None, "num_workers": 2, "worker_init_fn": started.append}
    loader = io.DataLoader(dataset, persistent_workers=True, **options)
    first = list(loader)
    assert [ids for _, _, ids in first] == [[0], [1]] * 3
    next(iter(loader))
    assert list(loader) == first
    assert [(a[0], b[0]) for a, b in zip(loader, loader)] == [(index, index) for index in range(6)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("error", [KeyError("id"), FileNotFoundError(2, "gone", "a.png"), RowError(3, "torn")])
def test_a_datasets_exception_reaches_the_loop_in_its_turn(error, workers):
    seen = []
    with pytest.raises(type(error)) as caught:
        for batch in io.DataLoader(failing(error), num_workers=workers):
            seen.append(batch.item())
    assert (seen, str(caught.value)) == ([0, 1, 2], str(error))
    assert not workers or "in sample" in caught.value.__notes__[0]


def test_an_exception_that_cannot_be_pickled_arrives_as_its_base():
    class Local(ValueError):
        pass

    with pytest.raises(ValueError, match=r"^torn"):
        list(io.DataLoader(failing(Local("torn")), num_workers=1))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stray_stop_iteration_does_not_end_the_epoch_quietly(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(io.DataLoader(failing(StopIteration()), num_workers=workers))


@pytest.mark.parametrize(
    ("sample", "options", "error", "message"),
    [
        (lambda index: os._exit(3), {}, RuntimeError, "worker 0 .* exited with code 3"),
        (lambda index: os.kill(os.getpid(), signal.SIGKILL), {}, RuntimeError, "killed by signal 9"),
        (lambda index: time.sleep(600), {"timeout": 0.1}, RuntimeError, "timed out"),
        (int, {"worker_init_fn": lambda id: 1 / id}, ZeroDivisionError, "worker 0"),
        (int, {"collate_fn": lambda samples: (sample for sample in samples)}, TypeError, "cannot pickle"),
    ],
)
def test_a_broken_worker_raises(sample, options, error, message):
    with pytest.raises(error, match=message):
        list(io.DataLoader(Computed(sample), num_workers=2, **options))


def test_break_stops_busy_workers():
    for _ in io.DataLoader(Computed(lambda index: time.sleep(600 * index) or index), num_workers=2):
        assert len(multiprocessing.active_children()) == 2
        break
    assert not multiprocessing.active_children()


SCRIPT = """
import multiprocessing, signal, sys, time
import numpy as np
import paddle

class Rows(paddle.io.Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        time.sleep(600 * (index == 2))
        return np.full(100_000, index + paddle.io.get_worker_info().num_workers)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    multiprocessing.set_start_method(sys.argv[1])
    for batch in paddle.io.DataLoader(Rows(), num_workers=2):
        print(batch.numpy().sum(), flush=True)
"""


@pytest.mark.parametrize(("start_method", "ending"), [("fork", "ctrl-c"), ("fork", "kill"), ("spawn", "ctrl-c")])
def test_workers_end_with_their_program(tmp_path, start_method, ending):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script, start_method], start_new_session=True, **pipes) as program:
        try:
            assert [program.stdout.readline() for _ in range(2)] == ["200000\n", "300000\n"]
            os.killpg(program.pid, signal.SIGINT) if ending == "ctrl-c" else program.kill()
            _, errors = program.communicate(timeout=60)  # the pipes stay open for as long as any worker lives
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)
    assert errors.count("Traceback") == (ending == "ctrl-c")
