"""How CUDA spells types and elementwise primitives. Where C leaves a result open, these give NumPy's."""

from __future__ import annotations

import numpy as np

from yuloh.engine.dtypes import BOOL, COMPLEX64, FLOAT32, HALVES, DType, is_complex, is_floating, is_integer
from yuloh.engine.graph import Node
from yuloh.engine.primitives.elementwise import Elementwise
from yuloh.engine.primitives.reduction import Reduction

THREADS = 256  # in a block

PRELUDE = r"""
typedef signed char int8;        typedef unsigned char uint8;
typedef short int16;             typedef unsigned short uint16;
typedef int int32;               typedef unsigned int uint32;
typedef long long int64;         typedef unsigned long long uint64;
typedef float float32;           typedef double float64;
typedef uint8 float8_e4m3fn;     typedef uint8 float8_e5m2;  // which kernels only move
#define HELPER __device__ inline
#define GENERIC template <class T> HELPER

template <int N> struct Words { int64 at[N]; };
template <class To, class From> HELPER To bits(From from) {
  To to = To();
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

struct float16 {
  uint16 stored;
  HELPER float16(float x = 0) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(x)); }
  HELPER operator float() const { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(stored)); return x; }
};
struct bfloat16 {
  uint16 stored;
  HELPER bfloat16(float x = 0) {
    uint32 word = bits<uint32>(x);
    stored = x != x ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  HELPER operator float() const { return bits<float>(uint32(stored) << 16); }
};

template <class T> struct Complex {
  T re, im;
  Complex() = default;
  HELPER Complex(T re, T im = 0) : re(re), im(im) {}
  template <class U> HELPER Complex(Complex<U> z) : re(z.re), im(z.im) {}
  HELPER Complex operator-() const { return {-re, -im}; }
  HELPER Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  HELPER Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  HELPER Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  HELPER Complex operator/(Complex z) const {
    T scale = fmax(fabs(z.re), fabs(z.im));  // which keeps the squares from overflowing
    if (scale == 0) return {re / scale, im / scale};
    T a = z.re / scale, b = z.im / scale, norm = a * a + b * b;
    return {(re * a + im * b) / norm / scale, (im * a - re * b) / norm / scale};
  }
  HELPER bool operator==(Complex z) const { return re == z.re && im == z.im; }
  HELPER bool operator!=(Complex z) const { return !(*this == z); }
};
typedef Complex<float> complex64;
typedef Complex<double> complex128;

GENERIC T integer_remainder(T a, T b) {
  T rest = b < 0 && b == T(-1) ? 0 : a % b;
  return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}
GENERIC T integer_quotient(T a, T b) {
  return b < 0 && b == T(-1) ? T(0 - uint64(a)) : T(a / b - (a % b && (a < 0) != (b < 0)));
}
GENERIC T integer_power(T base, T exponent) {
  uint64 result = 1;
  for (uint64 square = base; exponent > 0; exponent >>= 1, square *= square) if (exponent & 1) result *= square;
  return result;
}
GENERIC T floored_remainder(T a, T b) {
  T rest = fmod(a, b);
  return rest == 0 ? copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
GENERIC T floored_quotient(T a, T b) {
  T rest = fmod(a, b), whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
  return b == 0 ? a / b : whole == 0 ? copysign(T(0), a / b) : whole;
}
GENERIC T shifted_left(T x, T count) { return uint64(count) < 8 * sizeof(T) ? T(uint64(x) << count) : T(0); }
GENERIC T shifted_right(T x, T count) { return uint64(count) < 8 * sizeof(T) ? T(x >> count) : T(x < 0 ? -1 : 0); }

// The first check that fails in a run leaves its number and the offending value. It goes on with a harmless one.
GENERIC T checked(T x, bool bad, T harmless, int64 fault, int64 number) {
  if (bad && atomicCAS((uint64*)fault, 0ull, uint64(number)) == 0) ((uint64*)fault)[1] = bits<uint64>(x);
  return bad ? harmless : x;
}

// Whether a check with a lower number has failed. A kernel's own checks do not count, so all its threads agree.
HELPER bool has_failed(int64 fault, int64 number) { return fault && *(int64*)fault && *(int64*)fault < number; }

template <class Word, class T, class Combine> HELPER void atomically(T* place, T x, Combine combine) {
  Word seen = *(Word*)place, expected;
  do seen = atomicCAS((Word*)place, expected = seen, bits<Word>(T(combine(bits<T>(seen), x))));
  while (seen != expected);
}
GENERIC void accumulate(T* place, T x) { atomicAdd(place, x); }
HELPER void accumulate(int64* place, int64 x) { atomicAdd((uint64*)place, uint64(x)); }
GENERIC void accumulate(Complex<T>* place, Complex<T> z) { atomicAdd(&place->re, z.re), atomicAdd(&place->im, z.im); }

HELPER void* shared_room() { __shared__ complex128 room[THREADS]; return room; }

// Combines what the lanes of a row hold, which are `apart` threads apart, and gives the result to each of them.
template <class T, class Combine> HELPER T across(T x, int lane, int lanes, int apart, Combine combine) {
  T* held = (T*)shared_room();
  if (lanes == 1) return x;
  __syncthreads();
  held[threadIdx.x] = x;
  for (int half = lanes / 2; half; half /= 2) {
    __syncthreads();
    if (lane < half) held[threadIdx.x] = combine(held[threadIdx.x], held[threadIdx.x + half * apart]);
  }
  __syncthreads();
  return held[threadIdx.x - lane * apart];
}
""".replace("THREADS", str(THREADS))

_ANY = {
    "copy": "{0}",
    "where": "{0} ? {1} : {2}",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
}
_ORDERED = _ANY | {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",  # NaN spreads
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}",
}
_WHOLE = _ORDERED | {
    **dict.fromkeys(["floor", "ceil", "trunc"], "{0}"),
    "absolute": "{0} < 0 ? -{0} : {0}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
}
_UNARY = """floor ceil trunc rint sqrt exp expm1 log log1p log2 log10 erf erfinv signbit
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"""
_BY_KIND = {
    "b": _WHOLE | {"invert": "!{0}"},
    "i": _WHOLE
    | {
        "invert": "~{0}",
        "left_shift": "shifted_left({0}, {1})",
        "right_shift": "shifted_right({0}, {1})",
        "floor_divide": "integer_quotient({0}, {1})",
        "remainder": "integer_remainder({0}, {1})",
        "power": "integer_power({0}, {1})",
    },
    "f": _ORDERED
    | {
        **{name: name + "({0})" for name in _UNARY.split()},
        **{name: name + "({0}, {1})" for name in ("atan2", "hypot", "nextafter")},
        "absolute": "fabs({0})",
        "divide": "{0} / {1}",
        "floor_divide": "floored_quotient({0}, {1})",
        "remainder": "floored_remainder({0}, {1})",
        "power": "pow({0}, {1})",
        "complex": "{{{0}, {1}}}",
    },
    "c": _ANY
    | {
        "divide": "{0} / {1}",
        "absolute": "hypot({0}.re, {0}.im)",
        "real": "{0}.re",
        "imag": "{0}.im",
        "conjugate": "{{{0}.re, -{0}.im}}",
    },
}
_SPECIAL = {"cast", "checked", "lookup"}  # for any type; the kernel writes them out itself


def in_register(dtype: DType) -> str:
    return (FLOAT32 if dtype in HALVES else dtype).name


def spellings(dtype: DType) -> dict[str, str]:
    """An expression for each primitive, given the type of its last operand."""
    return _BY_KIND["b" if dtype == BOOL else "c" if is_complex(dtype) else "f" if is_floating(dtype) else "i"]


def cast(operand: str, source: DType, target: DType) -> str:
    if is_floating(source) and is_integer(target) and target != np.uint64:
        operand = f"int64({operand})"  # a narrower conversion would saturate, where NumPy's wraps
    return f"{target.name}({operand})"


def literal(number: float, dtype: DType) -> str:
    if is_complex(dtype):
        return f"{dtype.name}({literal(number, FLOAT32 if dtype == COMPLEX64 else np.dtype(float))})"
    return f"bits<{in_register(dtype)}>({word_of(np.array(number, in_register(dtype))) % 2**64:#x}ull)"


def word_of(element: np.ndarray) -> int:
    """The bytes of one element, as a kernel's argument."""
    return int.from_bytes(element.tobytes().ljust(8, b"\0"), "little", signed=True)


def is_fusible(node: Node) -> bool:
    primitive = node.primitive.combine if isinstance(node.primitive, Reduction) else node.primitive
    if any(value.dtype.name.startswith("float8") for value in (*node.inputs, *node.outputs)):
        return primitive.name in ("copy", "where", "lookup")
    return isinstance(primitive, Elementwise) and (
        primitive.name in _SPECIAL or primitive.name in spellings(node.inputs[-1].dtype)
    )
