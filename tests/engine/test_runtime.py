"""Threads, memory and the kernel cache."""

import os
import subprocess
import sys
import textwrap
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from engine_checks import by_kernels, graph_of
from processes import printed

from yuloh import engine as E
from yuloh.engine.cpu import native, threads
from yuloh.engine.cpu.memory import Allocator
from yuloh.engine.cpu.target import TARGETS, current_target

WORK = """
import hashlib, os, time
import numpy as np
from engine_checks import by_kernels
from yuloh import engine as E

def work():
    x = np.random.default_rng(0).standard_normal((3000, 70)).astype("f")
    results = by_kernels(lambda x: [E.matmul(E.swap_axes(x), x), E.reduce_sum(E.exp(x)), E.mean(x, 0)], x)
    results += by_kernels(lambda x, w: E.moments(E.matmul(x, w), 0), x, x[:70])
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()
"""


def run(script, **variables):
    return printed(WORK + textwrap.dedent(script), **variables)


def test_results_do_not_depend_on_the_number_of_threads():
    script = """
        from yuloh.engine.cpu import threads
        os.sched_getaffinity = lambda pid: range(64)
        print(work(), threads.thread_count())
    """
    runs = [run(script, OMP_NUM_THREADS=count) for count in ("1", "2", "7")]
    assert len({digest for digest, _ in runs}) == 1
    assert runs[0][1] == "1"


def test_workers_wake_from_sleep_and_the_pool_survives_fork():
    digests = run("""
        print(work(), flush=True)
        time.sleep(0.2)
        print(work(), flush=True)
        if not (child := os.fork()):
            print(work(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """)
    assert len(digests) == 3 and len(set(digests)) == 1


def test_a_table_runs_whichever_way_has_lately_been_quicker(monkeypatch):
    clock, pools = [0.0], []

    def run(table, arrays, pool, bookmark):
        clock[0] += costs[pool]
        pools.append(pool)

    monkeypatch.setattr(threads, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    choosing = threads.AloneIfQuicker(run)
    for costs in ([2e-4, 3e-4], [2e-4, 1e-4], [9e-3, 1e-4]):
        for _ in range(2000):
            choosing(None, None, 1, 1)
        assert pools[-1000:].count(np.argmin(costs)) > 950


def test_python_threads_share_one_executable():
    arrays = [np.full((200, 300), number, "f") for number in range(8)]
    compiled = native.compile(graph_of(lambda x: E.matmul(x * 2, E.swap_axes(x)), arrays[:1]), {})

    def corner(x):
        return {float(compiled(x)[0][-1, -1]) for _ in range(50)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(corner, arrays)) == [{600.0 * number**2} for number in range(8)]


@pytest.mark.parametrize("name", ["avx2", "sse2"])
def test_kernels_for_older_instruction_sets(name):
    names = [target.name for target in TARGETS]
    if current_target().name == "neon" or names.index(name) <= names.index(current_target().name):
        pytest.skip("this CPU does not run it, or the other tests already do")
    files = [str(Path(__file__).with_name(f"test_{kind}_kernels.py")) for kind in ("fused", "structured")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *files],
        env=os.environ | {"YULOH_CPU_TARGET": name},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:]


COMPILE_ONLY = """
import sys
import llvmlite.binding as llvm
from yuloh.engine.cpu import target

(chosen,) = (item._replace(cpu=item.baseline) for item in target.TARGETS if item.name == sys.argv[1])
target.current_target = lambda: chosen
llvm.get_process_triple = lambda: f"{chosen.architecture}-unknown-linux-gnu"
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()

import paddle
from yuloh.engine.cpu import jit, schedule, threads

jit.load = lambda function, label: print(label, len(jit.compile_text(function.text("f"), chosen))) or 1
schedule._runner(), schedule._entry(), threads._worker()
schedule._run_table, threads.pool_address = lambda: lambda *arguments: 0, lambda: 0
x = paddle.empty([8, 16, 24, 24]).requires_grad_()
y = paddle.nn.functional.max_pool2d(paddle.nn.functional.conv2d(x, paddle.empty([16, 16, 3, 3])), 2)
paddle.nn.functional.gelu(y.astype("float16")).astype("bfloat16").cumsum(1).log().sum().backward()
"""


@pytest.mark.parametrize("name", ["avx512", "neon"])
def test_kernels_compile_for_instruction_sets_that_this_cpu_lacks(name):
    if name == current_target().name:
        pytest.skip("the other tests run them")
    words = printed(COMPILE_ONLY, name)
    assert len(set(words[::2])) >= 5 and all(int(size) > 500 for size in words[1::2])


def test_a_block_is_reused_only_after_its_last_view_is_gone():
    allocator = Allocator()
    array = allocator.allocate(100_000)
    address, view = array.ctypes.data, array[5:][::2]
    del array
    other = allocator.allocate(100_000)
    assert other.ctypes.data != address and address % 64 == 0
    del view
    assert allocator.allocate(99_000).ctypes.data == address


def test_changing_sizes_do_not_pile_up():
    allocator = Allocator()
    for size in np.random.default_rng(0).integers(20_000, 8_000_000, 2000):
        allocator.allocate(int(size))
    assert allocator.reserved <= 3 * (8 << 20)
    allocator.release()
    assert allocator.reserved == 0


def test_a_loop_over_several_sizes_maps_nothing_after_its_first_turn():
    allocator = Allocator()
    turns = [[allocator.allocate(size).base for size in (4 << 20, 2 << 20, 1 << 20)] for _ in range(3)]
    assert turns[0] == turns[1] == turns[2]


def test_an_impossible_allocation_raises():
    with pytest.raises(MemoryError):
        by_kernels(lambda x: E.copy(E.broadcast_to(x, (1 << 25, 1 << 25))), np.zeros((), "f"))
