"""Hooks around `fork`, on the systems that have it."""

import os
from collections.abc import Callable

register_at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)
