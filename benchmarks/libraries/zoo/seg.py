"""PaddleSeg: semantic segmentation, with several of the library's losses."""
# ruff: noqa: E402

import functools
import sys
from unittest.mock import MagicMock

from subjects import MODELS, Feed, Subject, integers, let_concat_take_scalars, normal, program, settled

import paddle

sys.modules["visualdl"] = MagicMock()  # its dashboard

from paddleseg import core
from paddleseg import models as M
from paddleseg.models import backbones as B
from paddleseg.models import losses as L

let_concat_take_scalars()

CLASSES = 5
# It multiplies floats by integers, which only Paddle 2 allows.
cross_entropy = functools.partial(L.CrossEntropyLoss, weight=[1.0, 2.0, 0.5, 1.0, 1.0])
NETWORKS = {
    "deeplabv3p": (lambda: M.DeepLabV3P(CLASSES, B.ResNet18_vd(output_stride=8), (0, 3)), cross_entropy),
    "pp_liteseg": (lambda: M.PPLiteSeg(CLASSES, B.STDC1()), cross_entropy),
    "unet": (lambda: M.UNet(CLASSES, use_deconv=True), L.DiceLoss),
    "segformer": (lambda: M.SegFormer(CLASSES, B.MixVisionTransformer_B0(), 256), L.LovaszSoftmaxLoss),
    "ocrnet": (lambda: M.OCRNet(CLASSES, B.HRNet_W18_Small_V1(), [0], 128, 64), cross_entropy),
    "bisenetv2": (lambda: M.BiSeNetV2(CLASSES), lambda: L.OhemCrossEntropyLoss(min_kept=1000)),
    "fast_scnn": (lambda: M.FastSCNN(CLASSES), lambda: L.BootstrappedCrossEntropyLoss(500, 0.3)),
    "sfnet": (lambda: M.SFNet(CLASSES, B.ResNet18_vd(output_stride=8), (0, 1, 2, 3)), cross_entropy),
    "enet": (lambda: M.ENet(CLASSES), cross_entropy),
}


def segmenter(network, criterion):
    def build(large):
        side = 192 if large else 64
        images, labels = normal("images", 3, 3, side, side), integers("labels", 0, CLASSES, 3, side, side)
        labels[:, :4] = 255  # ignored
        loss = lambda net: sum(criterion()(logits, labels).sum() for logits in net(images))  # noqa: E731
        return Subject(network(), loss, [Feed(images[:1], 0, 2, 3)])

    return build


MODELS.update({name: segmenter(*row) for name, row in NETWORKS.items()})


class Scenes(paddle.io.Dataset):
    num_classes, ignore_index = CLASSES, 255

    def __len__(self):
        return 4

    def __getitem__(self, index):
        image, labels = normal(f"scene {index}", 3, 64, 64).numpy(), integers(f"{index}", 0, CLASSES, 64, 64).numpy()
        return {"img": image, "label": labels, "trans_info": []}


@program
def trainer():
    """With an average of the weights, and evaluation at two scales, mirrored, and in sliding windows."""
    layer = settled(M.FastSCNN(CLASSES))
    optimizer = paddle.optimizer.Momentum(paddle.optimizer.lr.PolynomialDecay(1e-4, 3), parameters=layer.parameters())
    losses = {"types": [L.MixedLoss([cross_entropy(), L.LovaszSoftmaxLoss()], [0.8, 0.2])] * 2, "coef": [1, 0.4]}
    core.train(layer, Scenes(), Scenes(), optimizer, iters=3, batch_size=4, losses=losses, use_ema=True)
    windows = {"is_slide": True, "stride": (16, 16), "crop_size": (48, 48)}
    scores = core.evaluate(layer, Scenes(), True, [1.0, 1.5], flip_horizontal=True, **windows)
    return scores[1], layer(normal("scene", 1, 3, 64, 64))
