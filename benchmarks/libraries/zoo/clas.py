"""PaddleClas: image classifiers."""

from paddleclas.ppcls.arch import backbone
from subjects import MODELS, Feed, Subject, integers, normal

import paddle

# For each, the side of the pictures that it is checked on, and the batch that it is timed on.
NETWORKS = {
    "ResNet18_vd": (64, 8),
    "MobileNetV3_small_x1_0": (64, 16),
    "PPLCNet_x1_0": (64, 8),
    "ViT_small_patch16_224": (224, 2),
    "SwinTransformer_tiny_patch4_window7_224": (224, 2),
    "ConvNeXt_tiny": (64, 2),
    "EfficientNetB0": (224, 4),
    "MobileViT_XXS": (128, 4),
    "ShuffleNetV2_x1_0": (64, 16),
    "DenseNet121": (64, 2),
}


def classifier(name, side, batch):
    def build(large):
        shape = (batch, 3, 224, 224) if large else (1 if side > 128 else 4, 3, side, side)
        images, labels = normal("images", *shape), integers("labels", 0, 10, shape[0])
        layer = getattr(backbone, name)(pretrained=False, class_num=10)
        for part in layer.sublayers():
            if hasattr(part, "drop_connect_rate"):
                part.drop_connect_rate = 0
        loss = lambda net: paddle.nn.functional.cross_entropy(paddle.utils.flatten(net(images))[0], labels)  # noqa: E731
        return Subject(layer, loss, [Feed(images[:2], 0)])

    return build


MODELS.update({name: classifier(name, *sizes) for name, sizes in NETWORKS.items()})
