"""The older path to the loaders of static mode."""

from yuloh.base.reader import *  # noqa: F403
