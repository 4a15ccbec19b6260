"""Running generated kernels on the host. The threads of a block take turns, and change over at each barrier."""

import contextlib
import ctypes
import functools
import itertools
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from simulated_gpu import runtime
from yuloh.engine.cuda.arithmetic import PRELUDE, THREADS

_SHARED = """
struct Index { unsigned x, y; };
extern "C" { extern Index threadIdx, blockIdx; void __syncthreads(); }
"""

_SCHEDULER = f"""
#include <stdlib.h>
#include <ucontext.h>
{_SHARED}
Index threadIdx, blockIdx;
enum {{ THREADS = {THREADS}, STACK = 1 << 16 }};
static void (*kernel)(const void*);
static const void* words;
static void *home[5], *paused[THREADS][5];
static int barriers[THREADS], finished[THREADS];

__attribute__((noinline)) static void jump(void** place) {{ __builtin_longjmp(place, 1); }}
__attribute__((noinline)) static void change(void** from, void** to) {{ if (!__builtin_setjmp(from)) jump(to); }}
void __syncthreads() {{ barriers[threadIdx.x]++; change(paused[threadIdx.x], home); }}
static void live() {{ for (;;) {{ change(paused[threadIdx.x], home); kernel(words); finished[threadIdx.x] = 1; }} }}

__attribute__((noinline)) static void start() {{
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK), context.uc_stack.ss_size = STACK;
  makecontext(&context, live, 0);
  if (!__builtin_setjmp(home)) setcontext(&context);
}}
__attribute__((constructor)) static void start_all() {{
  for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) start();
}}

// Gives 1 if some threads of a block met a barrier that others did not.
extern "C" int launch(void (*function)(const void*), const void* arguments, int columns, int rows, int waits) {{
  int diverged = 0;
  kernel = function, words = arguments;
  for (blockIdx.y = 0; blockIdx.y < rows; blockIdx.y++)
    for (blockIdx.x = columns; blockIdx.x--;) {{  // backwards, so that nothing can count on the order
      for (int at = 0; at < THREADS; at++) barriers[at] = finished[at] = 0;
      for (int left = THREADS; left;)
        for (threadIdx.x = THREADS; threadIdx.x--;) {{
          if (finished[threadIdx.x]) continue;
          if (waits) change(home, paused[threadIdx.x]); else kernel(words), finished[threadIdx.x] = 1;
          left -= finished[threadIdx.x];
        }}
      for (int at = 0; at < THREADS; at++) diverged |= barriers[at] != barriers[0];
    }}
  return diverged;
}}
"""

_UNARY = "floor ceil trunc rint sqrt exp expm1 log log1p log2 log10 erf fabs sin cos tan asin acos atan"
_UNARY += " sinh cosh tanh asinh acosh atanh"
_BINARY = "pow fmod fmax copysign atan2 hypot nextafter"

# What CUDA gives a kernel. As there, each function takes floats or doubles, and mixing the two does not compile.
_BUILT_IN = f"""
{_SHARED}
#define __device__
#define __global__ static
#define __shared__ static
#define __launch_bounds__(threads)
#define memcpy __builtin_memcpy
#define UNARY(name) static float name(float x) {{ return __builtin_##name##f(x); }} \\
  static double name(double x) {{ return __builtin_##name(x); }}
#define BINARY(name) static float name(float a, float b) {{ return __builtin_##name##f(a, b); }} \\
  static double name(double a, double b) {{ return __builtin_##name(a, b); }}
namespace device {{
{" ".join(f"UNARY({name})" for name in _UNARY.split())}
{" ".join(f"BINARY({name})" for name in _BINARY.split())}
static bool signbit(double x) {{ return __builtin_signbit(x); }}
static double erfinv(double y) {{
  double low = -6, high = 6;
  for (int turn = 0; turn < 200; turn++) (erf((low + high) / 2) < y ? low : high) = (low + high) / 2;
  return !y ? y : fabs(y) < 1 ? low : fabs(y) == 1 ? y / 0.0 : __builtin_nan("");
}}
template <class T> T atomicCAS(T* place, T expected, T x) {{
  return *place == expected ? *place = x, expected : *place;
}}
template <class T> T atomicAdd(T* place, T x) {{ T old = *place; *place += x; return old; }}
"""
_ASSEMBLY = {
    'asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(x));': "stored = bits<uint16>(_Float16(x));",
    'asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(stored));': "x = bits<_Float16>(stored);",
}

texts = {}  # of all kernels that were ever loaded, each with its address once it is built
_numbers = itertools.count()
_is_rehearsal = False


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def _built(source, level, mode=ctypes.DEFAULT_MODE):
    path = f"{_folder().name}/{next(_numbers)}.so"
    flags = "-std=c++17 -shared -fPIC -fwrapv -ffp-contract=off -fno-strict-aliasing -fno-exceptions -pipe -w"
    flags += " -fcf-protection=none -fno-asynchronous-unwind-tables"
    done = subprocess.run(
        ["g++", level, *flags.split(), "-xc++", "-", "-o", path], input=source, text=True, capture_output=True
    )
    assert not done.returncode, done.stderr[:3000]
    return ctypes.PyDLL(path, mode)


@functools.cache
def _scheduler():
    launch = _built(_SCHEDULER, "-O1", ctypes.RTLD_GLOBAL).launch
    launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_int, ctypes.c_int]
    return launch


def _build(batch):
    parts = [_BUILT_IN, functools.reduce(lambda text, pair: text.replace(*pair), _ASSEMBLY.items(), PRELUDE)]
    for number, text in enumerate(batch):
        words = text[text.index("Words<") : text.index(" words)")]
        parts.append(text.replace('extern "C" ', "").replace(" fused(", f" fused{number}("))
        parts.append(f'extern "C" void kernel{number}(const void* words) {{ fused{number}(*(const {words}*)words); }}')
    library = _built("\n".join([*parts, "}"]), "-O0")
    return {text: ctypes.cast(library[f"kernel{n}"], ctypes.c_void_p).value for n, text in enumerate(batch)}


_unbuilt = []


def _build_all():
    if _unbuilt and not _is_rehearsal:
        _scheduler()
        batches = [_unbuilt[::2], _unbuilt[1::2]] if len(_unbuilt) > 40 else [list(_unbuilt)]
        _unbuilt.clear()
        with ThreadPoolExecutor() as threads:
            for addresses in threads.map(_build, batches):
                texts.update(addresses)


runtime.queue.before_running.append(_build_all)


@contextlib.contextmanager
def rehearsal():
    """Kernels are loaded but do nothing, so that many can be built in one go afterwards."""
    global _is_rehearsal
    runtime.queue.run()
    _is_rehearsal = True
    try:
        yield
    finally:
        runtime.queue.run()
        _is_rehearsal = False


class Module:
    def load(self, cubin):
        self.text, self.device = cubin.decode(), runtime.thread.device
        with runtime.queue.lock:
            if self.text not in texts:
                texts[self.text] = None
                _unbuilt.append(self.text)

    def get_function(self, name):
        assert f" {name}(" in self.text
        return Function(self, name)


class Function:
    def __init__(self, module, funcname):
        self.module = module

    def __call__(self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False):
        text, (words,) = self.module.text, args
        assert type(grid) is tuple and 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16 and block == (THREADS,)
        assert type(words) is np.ndarray and words.size == 1 and words.nbytes <= 32764
        assert f"Words<{words.nbytes // 8}> words" in text
        assert self.module.device == runtime.thread.device, "the kernel was loaded on another device"
        runtime.counts["launches"] += 1
        arguments = words.tobytes()

        def run():
            if not _is_rehearsal:
                assert not _scheduler()(texts[text], arguments, *grid, "across(" in text), "threads parted at a barrier"

        (stream or runtime.get_current_stream()).give(run)
