"""Models, datasets and transforms for images."""

from yuloh.vision import models, ops
from yuloh.vision.models import *
