"""Image classifiers, with the state-dict keys and shapes of Paddle's, so that its weight files load."""

from yuloh.vision.models.lenet import *
from yuloh.vision.models.mobilenetv1 import *
from yuloh.vision.models.mobilenetv2 import *
from yuloh.vision.models.mobilenetv3 import *
from yuloh.vision.models.resnet import *
