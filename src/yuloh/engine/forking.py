"""Staying usable after `fork`, on the systems that have it."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

register_at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)

if TYPE_CHECKING:
    lazy_property = functools.cached_property
else:

    class lazy_property(functools.cached_property):
        """Takes no lock. Before Python 3.12 all instances share one, which a child may inherit while it is held."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
