"""Image classifiers, with the state-dict keys and shapes of Paddle's, so that its weight files load."""

from yuloh.vision.models.alexnet import *
from yuloh.vision.models.densenet import *
from yuloh.vision.models.googlenet import *
from yuloh.vision.models.inceptionv3 import *
from yuloh.vision.models.lenet import *
from yuloh.vision.models.mobilenetv1 import *
from yuloh.vision.models.mobilenetv2 import *
from yuloh.vision.models.mobilenetv3 import *
from yuloh.vision.models.resnet import *
from yuloh.vision.models.shufflenetv2 import *
from yuloh.vision.models.squeezenet import *
from yuloh.vision.models.vgg import *
