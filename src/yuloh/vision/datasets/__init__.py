"""Datasets of images, read from local files."""

from yuloh.vision.datasets.cifar import Cifar10, Cifar100
from yuloh.vision.datasets.folder import DatasetFolder, ImageFolder
from yuloh.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["DatasetFolder", "ImageFolder", "MNIST", "FashionMNIST", "Cifar10", "Cifar100"]
