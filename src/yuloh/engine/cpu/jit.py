"""From LLVM IR to code in memory, by way of a cache on disk."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from yuloh.engine.cache import cached_code
from yuloh.engine.cpu.language import Function, Kernel
from yuloh.engine.cpu.target import Target, current_target
from yuloh.engine.deferring import deferred
from yuloh.engine.forking import register_at_fork
from yuloh.engine.varying import example, is_varying, refuse

_lock = threading.RLock()
register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    triple = llvm.Target.from_triple(llvm.get_process_triple())
    return triple.create_target_machine(target.cpu, target.features, opt=2, jit=True)


_shared_machine = functools.cache(_machine)


@functools.cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(current_target()))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # never freed: idle workers run its code until the very end
    return engine


def compile_text(text: str, target: Target) -> bytes:
    machine, module = _shared_machine(target), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False  # kernels do their own
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def load(function: Function, label: str) -> int:
    """The address of a function's machine code."""
    target = current_target()
    identity = (
        f"{llvm.llvm_version_info} {llvm.get_process_triple()} {target.cpu} {target.features} {function.text('f')}"
    )
    name = f"{label.strip('_')}_{hashlib.sha256(identity.encode()).hexdigest()[:40]}"
    with _lock:
        if not (address := _engine().get_function_address(name)):
            code = cached_code(name, lambda: compile_text(function.text(name), target))
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            address = _engine().get_function_address(name)
        return address


class Compiled(NamedTuple):
    """A kernel in memory, and the names of its arguments in the order in which it reads them."""

    name: str
    address: int
    integers: Sequence[Hashable]
    pointers: tuple[Hashable, ...]


def kernel(write: Callable[..., None]) -> Callable[..., Compiled]:
    """Decorates `write(k, *variant)`. Calling the result with a variant gives that kernel, compiled once.

    Numbers in the variant may vary. Then so does the address, among kernels that take the same arguments.
    """

    @functools.cache
    def compiled(*variant: Hashable) -> Compiled:
        write(k := Kernel(), *variant)
        return Compiled(write.__name__.strip("_"), load(k, write.__name__), tuple(k.integers), tuple(k.pointers))

    def chosen(*variant: Hashable) -> Compiled:
        if not is_varying(*variant):
            return compiled(*variant)
        like = compiled(*map(example, variant))

        def address(*variant: Hashable) -> int:
            found = compiled(*variant)
            return found.address if found[2:] == like[2:] else refuse("the kernel takes other arguments")

        return like._replace(address=deferred(address, *variant))

    return chosen


def routine(arity: int) -> Callable[[Callable[..., None]], Callable[..., int]]:
    """Like `kernel`, for a function of `arity` integers that other native code calls. It gives the address."""

    def decorate(write: Callable[..., None]) -> Callable[..., int]:
        @functools.cache
        def compiled(*variant: Hashable) -> int:
            write(f := Function(arity), *variant)
            return load(f, write.__name__)

        return compiled

    return decorate
