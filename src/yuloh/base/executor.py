"""Running programs."""

from yuloh.program.scope import Scope, global_scope, scope_guard
from yuloh.static.executor import Executor

__all__ = ["Scope", "global_scope", "scope_guard", "Executor"]
