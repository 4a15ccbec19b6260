"""Datasets, and the loader that turns them into batches of tensors."""

from yuloh.io.dataloader import *
from yuloh.io.reader import DataLoader
from yuloh.lazy import drop_inner_modules as _drop_inner_modules

_drop_inner_modules(__name__)
