"""Models, datasets and transforms for images."""

from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.vision import datasets, models, ops, transforms
from yuloh.vision.datasets import *
from yuloh.vision.image import *
from yuloh.vision.models import *
from yuloh.vision.transforms import *

_drop_inner_modules(__name__)
