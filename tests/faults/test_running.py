"""Training that is resumed, forked, shared between threads, interrupted, kept up for long, or short of memory."""

import contextlib
import gc
import itertools
import random
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from processes import forked, printed, process_bytes
from training import Run

import paddle
from paddle import nn
from yuloh.core.operator import forget_plans
from yuloh.engine.cpu.memory import Allocator
from yuloh.engine.forking import lazy_property

both_modes = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "to_static"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads the size of the process from /proc")


def seeded(seed, *settings):
    paddle.seed(seed)
    return Run(*settings)


@both_modes
def test_other_processes_repeat_a_run_and_resume_it_bit_for_bit(compiled, tmp_path):
    (run := seeded(1, compiled).train(2)).save(tmp_path / "state")
    script = f"""
        import sys, paddle
        from training import Run
        print(Run({compiled}).load(sys.argv[1]).train(4).digest())
        paddle.seed(1)
        print(Run({compiled}).train(6).digest())
    """
    assert printed(script, tmp_path / "state", OMP_NUM_THREADS=1, PYTHONHASHSEED=5) == [run.train(4).digest()] * 2
    assert seeded(2, compiled).train(6).digest() != run.digest()


@both_modes
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_train_at_once_and_a_fork_among_them_trains_too(compiled):
    batch = paddle.randn([32, 3, 10, 10]), paddle.randint(0, 4, [32])
    alone, together = ([seeded(seed, compiled, 0) for seed in range(4)] for _ in range(2))
    expected = [run.train(20, batch).digest() for run in alone]

    def in_child():
        assert together[3].train(20, batch).digest() == expected[3]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    forget_plans()  # so that the threads also plan at once
    try:
        with ThreadPoolExecutor(3) as pool:
            digests = pool.map(lambda run: run.train(20, batch).digest(), together[:3])
            assert [forked(in_child) for _ in range(3)] == [0] * 3
            assert list(digests) == expected[:3]
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_inherits_no_lock_from_a_thread_inside_a_lazy_property():
    inside, may_leave = threading.Event(), threading.Event()

    class Planner:
        @lazy_property
        def plan(self):
            if self is slow:
                inside.set()
                may_leave.wait(20)

    with ThreadPoolExecutor(1) as pool:
        slow = Planner()
        pool.submit(lambda: slow.plan)
        inside.wait(20)
        status = forked(lambda: Planner().plan, 10)
        may_leave.set()
    assert status == 0


@pytest.fixture
def ctrl_c():
    """Sets a timer that does what Ctrl-C does."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)[0]
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@both_modes
def test_ctrl_c_at_any_moment_stops_training_and_leaves_it_usable(compiled, ctrl_c, tmp_path):
    (run := seeded(0, compiled).train(2)).save(tmp_path / "state")
    expected, moments = run.train(2).digest(), random.Random(0)
    gc.collect()
    gc.disable()  # the finalizers of other tests' garbage could swallow it
    try:
        for _ in range(500):
            with pytest.raises(KeyboardInterrupt):
                ctrl_c(moments.uniform(1e-4, 3e-3))
                run.train(1000)
            run.optimizer.clear_grad()  # adding to leftovers would compile, and llvmlite's finalizers can swallow it
    finally:
        gc.enable()
    assert run.load(tmp_path / "state").train(2).digest() == expected


@both_modes
def test_ctrl_c_after_any_call_in_a_step_leaves_no_setting_changed(compiled):
    layer, x = nn.Linear(2, 2), paddle.ones([1, 2])
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())
    forward = paddle.jit.to_static(layer) if compiled else layer

    def step(moment):
        events = itertools.count()

        def strike(frame, event, _):
            if event == "c_return" and next(events) == moment:
                raise KeyboardInterrupt

        sys.setprofile(strike)
        try:
            forward(x).backward()
            optimizer.step()
        finally:
            sys.setprofile(None)
        return next(events)

    for moment in range(min(step(None) for _ in range(3)) - 1):
        before = copy_context()
        with contextlib.suppress(KeyboardInterrupt):  # a finalizer may swallow it
            step(moment)
        assert [each.name for each, value in copy_context().items() if value != before.run(each.get)] == []
        square = (hidden := layer(x)) * hidden
        hidden.zero_()
        with pytest.raises(RuntimeError, match="modified in place"):
            square.backward()


def test_a_long_run_of_kernels_keeps_coming_up_for_signals_and_goes_on_where_it_was():
    script = """
        import paddle
        from yuloh.engine.cpu import schedule

        schedule._UNBROKEN = -1
        statuses, run = [], schedule._run_table()
        schedule._run_table = lambda: lambda *arguments: statuses.append(run(*arguments)) or statuses[-1]
        paddle.seed(0)
        result = paddle.nn.GRU(8, 64, 2)(paddle.randn([16, 400, 8]))[0]
        print(sum(status < 0 for status in statuses), result.sum().item())
    """
    pauses, total = printed(script)
    paddle.seed(0)
    assert int(pauses) > 20 and float(total) == nn.GRU(8, 64, 2)(paddle.randn([16, 400, 8]))[0].sum().item()


STEPS = """
    import sys
    import numpy as np
    import paddle
    from paddle import nn, static
    from processes import process_bytes

    if (mode := sys.argv[1]) == "executor":
        paddle.enable_static()
    network = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Dropout(), nn.Linear(256, 1))
    rate = paddle.optimizer.lr.ExponentialDecay(0.01, 0.9999)
    optimizer = paddle.optimizer.Adam(rate, parameters=network.parameters())
    if mode == "executor":
        optimizer.minimize(loss := network(static.data("x", [None, 16])).square().mean())
        (executor := static.Executor()).run(static.default_startup_program())
    elif mode == "to_static":
        network = paddle.jit.to_static(network)
    for step in range(10_000):
        x = np.ones((32 + step % 7, 16), "float32")
        if mode == "executor":
            executor.run(feed={"x": x}, fetch_list=[loss])
        else:
            (network(paddle.to_tensor(x)).square().mean() * (1 + step / 1e4)).backward()
            optimizer.step()
            optimizer.clear_grad()
        rate.step()
        if step in (1_999, 9_999):
            print(process_bytes(1), sys.getallocatedblocks())
"""


@on_linux
@pytest.mark.parametrize("mode", ["eager", "to_static", "executor"])
def test_ten_thousand_steps_leave_memory_flat(mode):
    early_bytes, early_objects, late_bytes, late_objects = map(int, printed(STEPS, mode))
    assert late_bytes - early_bytes < 4 << 20 and late_objects - early_objects < 2000  # of 8,000 steps


IMPOSSIBLE = {
    "zeros": lambda: paddle.zeros([1 << 45]),
    "empty": lambda: paddle.empty([1 << 45]),
    "randn": lambda: paddle.randn([1 << 23, 1 << 23]),
    "arange": lambda: paddle.arange(1 << 45),
    "broadcast": lambda: paddle.ones([1 << 22, 1]) + paddle.ones([1 << 22]),
    "matmul": lambda: paddle.ones([1 << 22, 1]) @ paddle.ones([1, 1 << 22]),
    "tile": lambda: paddle.ones([8]).tile([1 << 42]),
    "convolution": lambda: nn.functional.conv2d(paddle.ones([1, 1, 4, 4]), paddle.ones([1, 1, 3, 3]), padding=1 << 22),
    "layer": lambda: nn.Linear(1 << 23, 1 << 23),
}


@on_linux
@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_allocation_raises_memory_error(name):
    def attempt():
        resource.setrlimit(resource.RLIMIT_AS, (process_bytes(0) + (2 << 30),) * 2)  # the system may promise anything
        with pytest.raises(MemoryError):
            IMPOSSIBLE[name]()
        assert paddle.ones([100_000]).sum() == 100_000

    assert forked(attempt) == 0


@on_linux
def test_idle_blocks_make_room_when_memory_runs_out():
    def allocate():
        (allocator := Allocator()).allocate(64 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (process_bytes(0) + (48 << 20),) * 2)
        assert len(allocator.allocate(80 << 20)) == 80 << 20

    assert forked(allocate) == 0
