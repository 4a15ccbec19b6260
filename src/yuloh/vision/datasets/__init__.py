"""Datasets of images, read from local files."""

from yuloh.vision.datasets.folder import DatasetFolder, ImageFolder
from yuloh.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["DatasetFolder", "ImageFolder", "MNIST", "FashionMNIST"]
