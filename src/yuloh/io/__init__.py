"""Datasets, and the loader that turns them into batches of tensors."""

from yuloh.io.dataloader import *
from yuloh.io.reader import DataLoader
