"""Operators of object detectors. A box is (left, top, right, bottom) unless its operator says otherwise."""

from yuloh.ops.detection.boxes import *
from yuloh.ops.detection.deformable import *
from yuloh.ops.detection.proposals import *
from yuloh.ops.detection.regions import *
from yuloh.ops.detection.suppression import *
from yuloh.ops.detection.yolo import *
