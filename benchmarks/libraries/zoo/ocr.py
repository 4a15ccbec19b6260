"""PaddleX, the engine of PaddleOCR 3: finding and reading text, tables and layouts."""
# ruff: noqa: E402

import sys
from unittest.mock import MagicMock

from subjects import Feed, Subject, integers, model, normal

import paddle
import paddle.nn.functional as F

# Clients for downloads, which are imported and never called. PaddleNLP needs an older aistudio_sdk than PaddleX does.
for name in ("modelscope", "modelscope.hub", "modelscope.hub.errors"):
    sys.modules[name] = MagicMock()
for name in ("aistudio_sdk", "aistudio_sdk.errors", "aistudio_sdk.snapshot_download"):
    sys.modules[name] = MagicMock()

from paddlex.inference.models.object_detection.modeling import RTDETR
from paddlex.inference.models.table_structure_recognition.modeling import SLANet
from paddlex.inference.models.text_detection.modeling import PPOCRV5MobileDet
from paddlex.inference.models.text_recognition.modeling import PPOCRV5MobileRec


def halves(net):
    """The networks' own `forward` gives NumPy arrays."""
    return paddle.nn.Sequential(*net.children())


@model
def text_detection(large):
    side = 480 if large else 160
    page, mask = normal("page", 2, 3, side, side), (normal("mask", 2, 1, side, side) > 0.5).astype("float32")
    layer = halves(PPOCRV5MobileDet(PPOCRV5MobileDet.config_class()))
    return Subject(layer, lambda net: F.binary_cross_entropy(net(page), mask), [Feed(page, 0, 2, 3)], is_touchy=True)


@model
def text_recognition(large):
    batch, width, letters = (8, 320, 6625) if large else (2, 96, 40)
    lines, text = normal("lines", batch, 3, 48, width), integers("text", 1, letters, batch, 5).astype("int32")
    config = PPOCRV5MobileRec.config_class(head_out_channels=letters)
    for stage, stride in zip(config.backbone_config.block_configs[1:], ([2, 1], [1, 2], [2, 1], [2, 1])):
        stage[0][3] = stride

    def loss(net):
        steps = net(lines).log().transpose([1, 0, 2])
        return F.ctc_loss(steps, text, paddle.full([batch], steps.shape[0], "int64"), integers("sizes", 2, 6, batch))

    return Subject(halves(PPOCRV5MobileRec(config)), loss, [Feed(lines, 0, 3)])


@model
def table_structure(large):
    side = 488 if large else 64
    table = normal("table", 2, 3, side, side)
    layer = halves(SLANet(SLANet.config_class(max_text_length=100 if large else 6)))
    return Subject(layer, lambda net: -net(table)[..., 3].log().mean(), [Feed(table, 0)])


@model
def rt_detr(large):
    side, sizes = (320, {}) if large else (96, {"num_queries": 10, "decoder_layers": 2})
    page = normal("page", 1, 3, side, side)

    def loss(net):
        found = net(page)
        return found["intermediate_logits"].sigmoid().mean() + found["intermediate_reference_points"].square().mean()

    class Boxes(paddle.nn.Layer):
        def __init__(self, net):
            super().__init__()
            self.net = net

        def forward(self, page):
            return self.net(page)["intermediate_reference_points"]

    return Subject(RTDETR(RTDETR.config_class(**sizes)).model, loss, [Feed(page, 0)], deployed=Boxes)
