"""Sound files, spectral features and datasets of sound."""

from yuloh.audio import backends, datasets, features, functional
from yuloh.audio.backends import info, load, save

__all__ = ["functional", "features", "datasets", "backends", "load", "info", "save"]
