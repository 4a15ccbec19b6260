"""Preparing and augmenting images."""

from yuloh.vision.transforms import functional, transforms
from yuloh.vision.transforms.functional import *
from yuloh.vision.transforms.transforms import *

__all__ = [*functional.__all__, *transforms.__all__]
