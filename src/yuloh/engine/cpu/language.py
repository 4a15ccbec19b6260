"""A small language of loops, vectors, loads and stores, embedded in Python, that writes LLVM IR.

A kernel is Python code that runs once, at generation time. `for i in f.loop(a, b)` runs its body once and emits
a loop; a plain `for` unrolls. Scalars widen to vectors where they meet one.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh.engine.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, HALVES, INT32, INT64, UINT32, DType

Number: TypeAlias = "Expr | int | float"
_BYTE, _SHORT = np.dtype(np.uint8), np.dtype(np.uint16)
_FLOATS = {2: "half", 4: "float", 8: "double"}


def _type(dtype: DType, lanes: int = 1) -> str:
    scalar = "i1" if dtype == BOOL else _FLOATS[dtype.itemsize] if dtype.kind == "f" else f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _mangled(dtype: DType, lanes: int) -> str:
    """A type as the names of intrinsics spell it."""
    return f"v{lanes}" * (lanes > 1) + ("f" if dtype.kind == "f" else "i") + str(8 * dtype.itemsize)


def _binary(floating: str, signed: str, unsigned: str = "", reflected: bool = False) -> Callable[[Expr, Number], Expr]:
    def method(self: Expr, other: Number) -> Expr:
        a, b = self.f.unify(other, self) if reflected else self.f.unify(self, other)
        opcode = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return self.f.emit(f"{opcode} {a}, {b.name}", BOOL if "cmp" in opcode else a.dtype, a.lanes)

    return method


class Expr:
    """A scalar or vector in registers."""

    def __init__(self, f: Function, name: str, dtype: DType, lanes: int = 1) -> None:
        self.f, self.name, self.dtype, self.lanes = f, name, dtype, lanes

    def __str__(self) -> str:
        return f"{_type(self.dtype, self.lanes)} {self.name}"

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", reflected=True)
    __floordiv__, __mod__ = _binary("", "udiv"), _binary("", "urem")  # of non-negative integers
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt", "icmp ult"), _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt"), _binary("fcmp oge", "icmp sge", "icmp uge")
    __eq__ = _binary("fcmp oeq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _binary("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return self.f.emit(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Expr:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is unknown while the kernel is generated; use `when` or `select`")

    def to(self, dtype: DType) -> Expr:
        """The same number in another type."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self != 0
        floats, sizes = (self.dtype.kind == "f", dtype.kind == "f"), (self.dtype.itemsize, dtype.itemsize)
        if floats == (True, False):
            if dtype.kind == "u" and sizes[1] < 8:  # so that a negative number wraps, as in NumPy
                return self.to(INT64).to(dtype)
            if sizes[1] < 4:
                return self.to(INT32).to(dtype)
            # Out of range gives some integer, rather than a licence to miscompile.
            converted = self._converted("fptosi" if dtype.kind == "i" else "fptoui", dtype)
            return self.f.emit(f"freeze {converted}", dtype, self.lanes)
        if floats == (False, True):
            return self._converted("sitofp" if self.dtype.kind == "i" else "uitofp", dtype)
        if floats == (True, True):
            return self._converted("fpext" if sizes[0] < sizes[1] else "fptrunc", dtype)
        if sizes[0] < sizes[1] or self.dtype == BOOL:
            return self._converted("sext" if self.dtype.kind == "i" else "zext", dtype)
        return self._converted("trunc" if sizes[0] > sizes[1] else "bitcast", dtype)

    def view(self, dtype: DType) -> Expr:
        """The same bits in another type."""
        return self._converted("bitcast", dtype)

    def _converted(self, opcode: str, dtype: DType) -> Expr:
        return self.f.emit(f"{opcode} {self} to {_type(dtype, self.lanes)}", dtype, self.lanes)

    def splat(self, lanes: int) -> Expr:
        """Repeated to fill so many lanes."""
        if lanes == self.lanes:
            return self
        if self.lanes > 1:
            return self.shuffle(self, [lane % self.lanes for lane in range(lanes)])
        one = self.f.emit(f"insertelement {_type(self.dtype, lanes)} poison, {self}, i32 0", self.dtype, lanes)
        return one.shuffle(one, [0] * lanes)

    def shuffle(self, other: Expr, picks: Sequence[int]) -> Expr:
        """The given lanes of the two vectors laid end to end."""
        if len(picks) == 1:
            return self.f.emit(f"extractelement {self}, i32 {picks[0]}", self.dtype)
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.f.emit(f"shufflevector {self}, {other}, {mask}", self.dtype, len(picks))

    def reversed(self) -> Expr:
        return self.shuffle(self, range(self.lanes)[::-1])

    def fold(self, combine: Callable[[Expr, Expr], Expr], lanes: int = 1) -> Expr:
        """Combine the lanes into a scalar or a shorter vector, as a tree."""
        if self.lanes == lanes:
            return self
        halves = (self.shuffle(self, range(start, start + self.lanes // 2)) for start in (0, self.lanes // 2))
        return combine(*halves).fold(combine, lanes)

    def intrinsic(self, name: str, *others: Number) -> Expr:
        operands = self.f.unify(self, *others)
        dtype, lanes = operands[0].dtype, operands[0].lanes
        return self.f.intrinsic(f"llvm.{name}.{_mangled(dtype, lanes)}", operands, dtype, lanes)

    def fma(self, factor: Number, term: Number) -> Expr:
        """`self * factor + term`, in one instruction where there is one."""
        return self.intrinsic("fmuladd", factor, term)

    def fma_onto(self, factor: Expr, term: Expr) -> Expr:
        """The same for float32 on x86, in the register of `term`. LLVM would take a factor's, and then move the sum."""
        code = f'asm "vfmadd231ps $2, $1, $0", "=v,v,v,0"({self}, {factor}, {term})'
        return self.f.emit(f"call {_type(self.dtype, self.lanes)} {code}", self.dtype, self.lanes)

    def select(self, then: Number, otherwise: Number) -> Expr:
        a, b = self.f.unify(then, otherwise)
        lanes = max(self.lanes, a.lanes)
        return self.f.emit(f"select {self}, {a.splat(lanes)}, {b.splat(lanes)}", a.dtype, lanes)

    def at_most(self, limit: Number) -> Expr:
        return (self > limit).select(limit, self)

    def at_least(self, limit: Number) -> Expr:
        return (self < limit).select(limit, self)

    def as_pointer(self, dtype: DType) -> Pointer:
        return Pointer(self.f, self.f.emit(f"inttoptr {self} to ptr", INT64).name, dtype)


def _stored_as(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else _SHORT if dtype == BFLOAT16 else dtype


def from_memory(raw: Expr, dtype: DType) -> Expr:
    """Half precision is float32 in registers."""
    if dtype == BFLOAT16:
        return (raw.to(UINT32) << 16).view(FLOAT32)
    return raw.to(FLOAT32 if dtype == FLOAT16 else dtype)


def to_memory(value: Expr, dtype: DType) -> Expr:
    if dtype != BFLOAT16:
        return (value.to(FLOAT32) if dtype == FLOAT16 else value).to(_stored_as(dtype))
    bits = value.to(FLOAT32).view(UINT32)
    return (value != value).select(0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(_SHORT)  # to nearest even


class Pointer:
    """An address of elements. Offsets count elements. Lanes that a mask turns off are not touched, and load as zero."""

    def __init__(self, f: Function, name: str, dtype: DType) -> None:
        self.f, self.name, self.dtype, self._raw = f, name, dtype, _stored_as(dtype)

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Number) -> Pointer:
        moved = self.f.emit(f"getelementptr {_type(self._raw)}, {self}, {self.f.as_expr(offset)}", INT64)
        return Pointer(self.f, moved.name, self.dtype)

    def __sub__(self, other: Pointer) -> Expr:
        return self.f.emit(f"sdiv exact {self.address() - other.address()}, {self._raw.itemsize}", INT64)

    def __getitem__(self, offset: Number) -> Expr:
        return (self + offset).load()

    def __setitem__(self, offset: Number, value: Number) -> None:
        (self + offset).store(value)

    def address(self) -> Expr:
        return self.f.emit(f"ptrtoint {self} to i64", INT64)

    def _access(
        self, verbs: tuple[str, str], lanes: int, mask: Expr | None, stride: Expr | None
    ) -> tuple[str, list[str]]:
        """The name and the common arguments of a masked intrinsic."""
        tail = [f"i32 {self._raw.itemsize}", str(self.f.constant(1, BOOL, lanes) if mask is None else mask)]
        if stride is None:
            return f"llvm.masked.{verbs[0]}.{_mangled(self._raw, lanes)}.p0", [str(self), *tail]
        addresses = f"<{lanes} x ptr> {(self + self.f.iota(lanes) * stride).name}"
        return f"llvm.masked.{verbs[1]}.{_mangled(self._raw, lanes)}.v{lanes}p0", [addresses, *tail]

    def load(self, lanes: int = 1, mask: Expr | None = None, stride: Expr | None = None) -> Expr:
        if mask is None and stride is None:
            raw = self.f.emit(f"load {_type(self._raw, lanes)}, {self}, align {self._raw.itemsize}", self._raw, lanes)
        elif mask is None and stride is not None:  # a gather would spend longer on its vector of addresses
            raw = Expr(self.f, "poison", self._raw, lanes)
            for lane in range(lanes):
                item = self.f.emit(f"load {_type(self._raw)}, {self + stride * lane}, align 1", self._raw)
                raw = self.f.emit(f"insertelement {raw}, {item}, i32 {lane}", self._raw, lanes)
        else:
            name, arguments = self._access(("load", "gather"), lanes, mask, stride)
            raw = self.f.intrinsic(name, [*arguments, self.f.constant(0, self._raw, lanes)], self._raw, lanes)
        return from_memory(raw, self.dtype)

    def store(self, value: Number, mask: Expr | None = None, stride: Expr | None = None) -> None:
        raw = to_memory(self.f.as_expr(value, FLOAT32 if self.dtype in HALVES else self.dtype), self.dtype)
        if mask is None and stride is None:
            self.f.do(f"store {raw}, {self}, align {self._raw.itemsize}")
        else:
            name, arguments = self._access(("store", "scatter"), raw.lanes, mask, stride)
            self.f.intrinsic(name, [raw, *arguments])

    def prefetch(self) -> None:
        """Ask for a cache line. Any address will do."""
        self.f.intrinsic("llvm.prefetch.p0", [self, "i32 0", "i32 3", "i32 1"])

    # Sequentially consistent atomics on 64-bit integers. Those that write give the value that was there.

    def atomic_load(self) -> Expr:
        return self.f.emit(f"load atomic i64, {self} seq_cst, align 8", INT64)

    def atomic(self, operation: str, value: Number) -> Expr:
        return self.f.emit(f"atomicrmw {operation} {self}, {self.f.as_expr(value)} seq_cst", INT64)

    def replace_if(self, expected: int, value: int) -> Expr:
        """Whether it held `expected`, and so now holds `value`."""
        pair = self.f.emit(f"cmpxchg {self}, i64 {expected}, i64 {value} seq_cst seq_cst", INT64)
        return self.f.emit(f"extractvalue {{i64, i1}} {pair.name}, 1", BOOL)


class Variable:
    """A register that changes in a loop or a branch."""

    def __init__(self, initial: Expr) -> None:
        self._like, self._slot = initial, initial.f.allocate(_type(initial.dtype, initial.lanes))
        self.value = initial

    @property
    def value(self) -> Expr:
        like = self._like
        return like.f.emit(f"load {_type(like.dtype, like.lanes)}, ptr {self._slot}", like.dtype, like.lanes)

    @value.setter
    def value(self, value: Number) -> None:
        like = self._like
        like.f.do(f"store {like.f.as_expr(value, like.dtype).splat(like.lanes)}, ptr {self._slot}")


class Function:
    """A function being written. Every argument, and the result, is a 64-bit integer or address."""

    def __init__(self, arity: int) -> None:
        self.arguments = [Expr(self, f"%a{index}", INT64) for index in range(arity)]
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, str] = {}
        self._numbers = itertools.count()

    def text(self, name: str) -> str:
        header = f'define i64 @{name}({", ".join(map(str, self.arguments))}) nounwind "no-builtins" {{'
        return "\n".join([header, *self._entry, *self._lines, "ret i64 0", "}", *self._declarations.values()])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Expr:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return Expr(self, name, dtype, lanes)

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        body, self._lines = self._lines, self._entry
        yield
        self._lines = body

    def allocate(self, type: str) -> str:
        with self.at_entry():
            return self.emit(f"alloca {type}, align 64", INT64).name

    def scratch(self, dtype: DType, count: int) -> Pointer:
        """An array on the thread's stack."""
        return Pointer(self, self.allocate(f"[{count} x {_type(_stored_as(dtype))}]"), dtype)

    def constant(self, value: Any, dtype: DType = INT64, lanes: int = 1) -> Expr:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(value)).hex()
        else:
            text = str(bool(value)).lower() if dtype == BOOL else str(int(value))
        return Expr(self, text if lanes == 1 else f"splat ({_type(dtype)} {text})", dtype, lanes)

    def iota(self, lanes: int, dtype: DType = INT64) -> Expr:
        return Expr(self, f"<{', '.join(str(self.constant(lane, dtype)) for lane in range(lanes))}>", dtype, lanes)

    def as_expr(self, number: Number, dtype: DType = INT64) -> Expr:
        return number if isinstance(number, Expr) else self.constant(number, dtype)

    def unify(self, *numbers: Number) -> list[Expr]:
        given = [number for number in numbers if isinstance(number, Expr)]
        dtype, lanes = given[0].dtype if given else INT64, max((expr.lanes for expr in given), default=1)
        return [n.splat(lanes) if isinstance(n, Expr) else self.constant(n, dtype, lanes) for n in numbers]

    def variable(self, initial: Number) -> Variable:
        return Variable(self.as_expr(initial))

    def intrinsic(self, name: str, arguments: Sequence[Any], dtype: DType | None = None, lanes: int = 1) -> Any:
        texts, result = list(map(str, arguments)), "void" if dtype is None else _type(dtype, lanes)
        types = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in texts]
        self._declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        call = f"call {result} @{name}({', '.join(texts)})"
        return self.do(call) if dtype is None else self.emit(call, dtype, lanes)

    def call(self, address: Expr, *arguments: Number | Pointer) -> Expr:
        words = [item.address() if isinstance(item, Pointer) else self.as_expr(item) for item in arguments]
        return self.emit(f"call i64 {address.as_pointer(INT64).name}({', '.join(map(str, words))})", INT64)

    def leave(self, result: Number = 0) -> None:
        self.do(f"ret {self.as_expr(result)}")
        self.do(f"b{next(self._numbers)}:")

    @contextlib.contextmanager
    def when(self, condition: Expr, again: str = "") -> Iterator[None]:
        inside, after = (f"b{next(self._numbers)}" for _ in range(2))
        self._lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]
        yield
        self._lines += [f"br label %{again or after}", f"{after}:"]

    @contextlib.contextmanager
    def as_long_as(self, condition: Callable[[], Expr]) -> Iterator[None]:
        top = f"b{next(self._numbers)}"
        self._lines += [f"br label %{top}", f"{top}:"]
        with self.when(condition(), again=top):
            yield

    def loop(self, start: Number, stop: Number, step: Number = 1) -> Iterator[Expr]:
        counter = self.variable(start)
        with self.as_long_as(lambda: counter.value < stop):
            index = counter.value
            yield index
            counter.value = self.emit(f"add nsw {index}, {self.as_expr(step).name}", INT64)

    def first(self, count: Expr, lanes: int) -> Expr:
        """A mask of the first `count` lanes: none if it is negative, all if it is large."""
        return self.iota(lanes, INT32) < count.at_most(lanes).at_least(0).to(INT32)

    def true_lanes(self, mask: Expr) -> Iterator[Expr]:
        """A loop over the numbers of the lanes that a mask turns on."""
        bits = self.emit(f"bitcast {mask} to i{mask.lanes}", INT64)
        left = self.variable(self.emit(f"zext i{mask.lanes} {bits.name} to i64", INT64))
        with self.as_long_as(lambda: left.value != 0):
            yield self.intrinsic("llvm.cttz.i64", [left.value, "i1 true"], INT64)
            left.value &= left.value - 1

    def vectors(self, start: Number, stop: Expr, lanes: int) -> Iterator[tuple[Expr, Expr | None]]:
        """Positions a vector apart, each with its mask. The body is emitted twice: whole vectors, then the rest."""
        whole = stop - ((stop - start) & (lanes - 1))
        for index in self.loop(start, whole, lanes):
            yield index, None
        with self.when(whole < stop):
            yield whole, self.first(stop - whole, lanes)


class Kernel(Function):
    """One task of a parallel launch. It asks for its integers and pointers by name, and the launch supplies them."""

    def __init__(self) -> None:
        super().__init__(4)
        self.task = self.arguments[2]
        self.seat = self.arguments[3]  # tasks that run at once have different ones, below the number of tasks
        self.integers: dict[Hashable, Expr] = {}
        self.pointers: dict[Hashable, Expr] = {}

    def _argument(self, table: dict[Hashable, Expr], base: Expr, key: Hashable) -> Expr:
        if key not in table:
            with self.at_entry():
                table[key] = base.as_pointer(INT64)[len(table)]
        return table[key]

    def integer(self, *key: Hashable) -> Expr:
        return self._argument(self.integers, self.arguments[0], key[0] if len(key) == 1 else key)

    def pointer(self, key: Hashable, dtype: DType) -> Pointer:
        return self._argument(self.pointers, self.arguments[1], key).as_pointer(dtype)


def unravel(position: Expr, extents: Sequence[Expr]) -> list[Expr]:
    """The coordinates of a flat position, last axis fastest."""
    coordinates = []
    for extent in extents[:0:-1]:
        coordinates.append(position % extent)
        position = position // extent
    return [position, *reversed(coordinates)]
