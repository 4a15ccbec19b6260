"""Datasets of images. Those that are published are downloaded once, unless given the paths of their files."""

from yuloh.vision.datasets.cifar import Cifar10, Cifar100
from yuloh.vision.datasets.flowers import Flowers
from yuloh.vision.datasets.folder import DatasetFolder, ImageFolder
from yuloh.vision.datasets.mnist import MNIST, FashionMNIST
from yuloh.vision.datasets.voc2012 import VOC2012

__all__ = ["DatasetFolder", "ImageFolder", "MNIST", "FashionMNIST", "Flowers", "Cifar10", "Cifar100", "VOC2012"]
