"""PaddleDetection: boxes, masks and keypoints, with the library's own targets, assigners and losses."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from ppdet.core.workspace import create, global_config, merge_config
from ppdet.data import transform
from ppdet.engine import Trainer
from ppdet.optimizer.optimizer import CosineDecay, LinearWarmup
from subjects import Feed, Subject, generator, let_concat_take_scalars, model, normal, program, settled

import paddle

let_concat_take_scalars()

CLASSES = 4
BOXES = np.array([[[10, 13, 71, 86], [57, 41, 122, 111]], [[21, 30, 104, 97], [3, 66, 50, 125]]], "float32") / 128
LABELS = np.array([[[0], [2]], [[3], [1]]], "int64")  # with int32, Paddle 3.3.1 refuses the assigners' int64 + int32
RESNET = "ResNet: {depth: 18, norm_type: bn, freeze_at: 0, return_idx: %s, num_stages: 4}"
NMS = "{name: MultiClassNMS, keep_top_k: 5, nms_top_k: 100, score_threshold: 0.01, nms_threshold: 0.5}"


def side_of(large):
    return 320 if large else 128


def centred(boxes):
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)


def samples(side, boxes=None):
    boxes = BOXES * side if boxes is None else boxes
    common = {"image": np.zeros((3, side, side), "float32"), "im_shape": np.float32([side, side])}
    common |= {"scale_factor": np.ones(2, "float32"), "is_crowd": np.zeros((2, 1), "int32")}
    return [
        common | {"gt_bbox": b.copy(), "gt_class": c.copy(), "gt_score": np.ones(2, "float32")}
        for b, c in zip(boxes, LABELS)
    ]


def stacked(items):
    keys = [key for key, value in items[0].items() if isinstance(value, np.ndarray)]
    return {key: paddle.to_tensor(np.stack([item[key] for item in items])) for key in keys}


def listed(boxes):
    return {"gt_bbox": [*map(paddle.to_tensor, boxes)], "gt_class": [*map(paddle.to_tensor, LABELS.astype("int32"))]}


def padded(side):
    return stacked(samples(side)) | {"pad_gt_mask": paddle.ones([2, 2, 1]), "im_id": paddle.to_tensor([[0], [1]])}


def for_deployment(layer):
    for part in layer.sublayers():
        if hasattr(part, "convert_to_deploy"):
            part.convert_to_deploy()
    return layer


def detector(config, side, targets, unknown=(0, 2, 3), unused=()):
    config = yaml.safe_load(config)
    merge_config(config | {"num_classes": CLASSES})
    image = normal("image", 2, 3, side, side)
    sizes = {"im_shape": paddle.full([2, 2], side, "float32"), "scale_factor": paddle.ones([2, 2])}
    batch = targets | sizes | {"image": image, "epoch_id": 0}
    feeds = {"image": Feed(image[:1], *unknown)} | {key: Feed(x[:1], *{0} & {*unknown}) for key, x in sizes.items()}
    feeds = {key: feed for key, feed in feeds.items() if key not in unused}
    layer = create(config["architecture"])
    return Subject(layer, lambda net: net(dict(batch))["loss"], [feeds], deployed=for_deployment)


@model
def yolov3(large):
    anchors = [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
    masks, side = [[6, 7, 8], [3, 4, 5], [0, 1, 2]], side_of(large)
    items = [item | {"gt_class": item["gt_class"][:, 0]} for item in samples(side, centred(BOXES))]
    config = f"""
architecture: YOLOv3
YOLOv3: {{backbone: MobileNet, neck: YOLOv3FPN, yolo_head: YOLOv3Head, post_process: BBoxPostProcess}}
MobileNet: {{scale: {1 if large else 0.25}, feature_maps: [4, 6, 13]}}
YOLOv3Head: {{anchors: {anchors}, anchor_masks: {masks}, loss: YOLOv3Loss}}
YOLOv3Loss: {{ignore_thresh: 0.7, downsample: [32, 16, 8], label_smooth: false}}
BBoxPostProcess: {{decode: {{name: YOLOBox, conf_thresh: 0.005, downsample_ratio: 32}}, nms: {NMS}}}
"""
    targets = stacked(transform.Gt2YoloTarget(anchors, masks, [32, 16, 8], CLASSES)(items))
    return dataclasses.replace(detector(config, side, targets), is_touchy=True)


@model
def ppyoloe(large):
    config = f"""
architecture: PPYOLOE
depth_mult: 0.33
width_mult: 0.5
PPYOLOE: {{backbone: CSPResNet, neck: CustomCSPPAN, yolo_head: PPYOLOEHead, post_process: null, ssod_loss: null}}
CSPResNet: {{layers: [3, 6, 6, 3], channels: [64, 128, 256, 512, 1024], return_idx: [1, 2, 3], use_large_stem: true}}
CustomCSPPAN: {{out_channels: [768, 384, 192], stage_num: 1, block_num: 3, act: swish, spp: true}}
PPYOLOEHead:
  fpn_strides: [32, 16, 8]
  static_assigner_epoch: -1
  static_assigner: {{name: ATSSAssigner, topk: 9}}
  assigner: {{name: TaskAlignedAssigner, topk: 13, alpha: 1.0, beta: 6.0}}
  nms: {NMS}
"""
    return detector(config, side_of(large), padded(side_of(large)), unused=["im_shape"])


@model
def picodet(large):
    config = f"""
architecture: PicoDet
PicoDet: {{backbone: LCNet, neck: LCPAN, head: PicoHeadV2}}
LCNet: {{scale: 0.75, feature_maps: [3, 4, 5]}}
LCPAN: {{out_channels: 96, use_depthwise: true, num_features: 3}}
PicoHeadV2:
  conv_feat: {{name: PicoFeat, feat_in: 96, feat_out: 96, num_convs: 2, num_fpn_stride: 3,
   share_cls_reg: true, use_se: true}}
  fpn_stride: [8, 16, 32]
  feat_in_chan: 96
  reg_max: 7
  cell_offset: 0.5
  static_assigner: {{name: ATSSAssigner, topk: 9}}
  assigner: {{name: TaskAlignedAssigner}}
  loss_class: {{name: VarifocalLoss, use_sigmoid: false, iou_weighted: true}}
  loss_dfl: {{name: DistributionFocalLoss, loss_weight: 0.5}}
  loss_bbox: {{name: GIoULoss, loss_weight: 2.5}}
  nms: {NMS}
"""
    return detector(config, side_of(large), padded(side_of(large)), unknown=(0,), unused=["im_shape"])


def transformer_detector(large, config):
    side = side_of(large)
    return detector(config, side, listed(centred(BOXES)) | {"pad_mask": paddle.ones([2, side, side])}, unknown=(0,))


@model
def detr(large):
    width, queries, layers = (256, 100, 6) if large else (64, 10, 2)
    return transformer_detector(
        large,
        f"""
architecture: DETR
hidden_dim: {width}
DETR: {{backbone: ResNet, transformer: DETRTransformer, detr_head: DETRHead}}
{RESNET % [3]}
DETRTransformer:
  {{num_queries: {queries}, num_encoder_layers: {layers}, num_decoder_layers: {layers}, dim_feedforward: {8 * width}}}
DETRBBoxPostProcess: {{num_top_queries: 5}}
""",
    )


@model
def deformable_detr(large):
    width, queries, layers = (256, 300, 3) if large else (64, 10, 2)
    return transformer_detector(
        large,
        f"""
architecture: DETR
hidden_dim: {width}
use_focal_loss: true
DETR: {{backbone: ResNet, transformer: DeformableTransformer, detr_head: DeformableDETRHead}}
{RESNET % [1, 2, 3]}
DeformableTransformer:
  {{num_queries: {queries}, num_encoder_layers: {layers}, num_decoder_layers: {layers}, dim_feedforward: {4 * width}}}
DETRBBoxPostProcess: {{num_top_queries: 5}}
""",
    )


def two_stage(large, head, rest):
    proposals = 1000 if large else 30
    choice = f"{{min_size: 0.0, nms_thresh: 0.7, pre_nms_top_n: {proposals}, post_nms_top_n: {proposals}}}"
    config = f"""
{RESNET % [0, 1, 2, 3]}
FPN: {{out_channel: {128 if large else 32}}}
RPNHead:
  anchor_generator: {{aspect_ratios: [0.5, 1.0, 2.0], anchor_sizes: [[32], [64], [128], [256], [512]],
   strides: [4, 8, 16, 32, 64]}}
  rpn_target_assign: {{batch_size_per_im: 256, use_random: false}}
  train_proposal: {choice}
  test_proposal: {choice}
{head}:
  head: {"TwoFCHead" if head == "BBoxHead" else "CascadeTwoFCHead"}
  roi_extractor: {{resolution: 7, sampling_ratio: 0, aligned: true}}
  bbox_assigner: BBoxAssigner
BBoxAssigner: {{batch_size_per_im: {256 if large else 16}, use_random: false}}
TwoFCHead: {{out_channel: {1024 if large else 64}}}
CascadeTwoFCHead: {{out_channel: {1024 if large else 64}}}
BBoxPostProcess: {{decode: RCNNBox, nms: {NMS}}}
{rest}
"""
    side = side_of(large)
    outlines = [[[[x0, y0, x1, y0, (x0 + x1) / 2, y1]] for x0, y0, x1, y1 in boxes.tolist()] for boxes in BOXES * side]
    return detector(config, side, listed(BOXES * side) | {"gt_poly": outlines})


@model
def mask_rcnn(large):
    return two_stage(
        large,
        "BBoxHead",
        f"""
architecture: MaskRCNN
MaskRCNN:
  {{backbone: ResNet, neck: FPN, rpn_head: RPNHead, bbox_head: BBoxHead, mask_head: MaskHead,
   bbox_post_process: BBoxPostProcess, mask_post_process: MaskPostProcess}}
MaskHead: {{head: MaskFeat, roi_extractor: {{resolution: 14, sampling_ratio: 0, aligned: true}},
 mask_assigner: MaskAssigner}}
MaskFeat: {{num_convs: 4, out_channel: {128 if large else 16}}}
MaskAssigner: {{mask_resolution: 28}}
""",
    )


@model
def cascade_rcnn(large):
    return two_stage(
        large,
        "CascadeHead",
        """
architecture: CascadeRCNN
CascadeRCNN: {backbone: ResNet, neck: FPN, rpn_head: RPNHead, bbox_head: CascadeHead,
 bbox_post_process: BBoxPostProcess}
""",
    )


def pyramid(large):
    width = 128 if large else 32
    return (
        width,
        f"""
{RESNET % [1, 2, 3]}
FPN: {{out_channel: {width}, spatial_scales: [0.125, 0.0625, 0.03125], extra_stage: 2,
 has_extra_convs: true, use_c5: false}}
""",
    )


@model
def deformable_retinanet(large):
    width, config = pyramid(large)
    config = (
        config.replace("num_stages", "dcn_v2_stages: [2, 3], num_stages")
        + f"""
architecture: RetinaNet
RetinaNet: {{backbone: ResNet, neck: FPN, head: RetinaHead}}
RetinaHead:
  conv_feat: {{name: RetinaFeat, feat_in: {width}, feat_out: {width}, num_convs: 2, norm_type: null}}
  bbox_assigner: {{name: MaxIoUAssigner, positive_overlap: 0.5, negative_overlap: 0.4}}
  nms: {NMS}
"""
    )
    return detector(config, side_of(large), listed(BOXES * side_of(large)))


@model
def solov2(large):
    width, side, grids = 128 if large else 32, side_of(large), [40, 36, 24, 16, 12] if large else [10, 8, 6, 4, 3]
    config = f"""
architecture: SOLOv2
SOLOv2: {{backbone: ResNet, neck: FPN, solov2_head: SOLOv2Head, mask_head: SOLOv2MaskHead}}
{RESNET % [0, 1, 2, 3]}
FPN: {{out_channel: {width}}}
SOLOv2Head:
  {{in_channels: {width}, seg_feat_channels: {width}, stacked_convs: 2, num_grids: {grids},
   kernel_out_channels: {width}, solov2_loss: SOLOv2Loss, mask_nms: MaskMatrixNMS}}
SOLOv2MaskHead: {{in_channels: {width}, mid_channels: {width}, out_channels: {width}}}
MaskMatrixNMS: {{pre_nms_top_n: 20, post_nms_top_n: 5}}
"""
    items = samples(side)
    for item in items:
        item.update(gt_poly=None, gt_segm=np.zeros((2, side, side), "uint8"))
        for mask, (x0, y0, x1, y1) in zip(item["gt_segm"], item["gt_bbox"].astype(int)):
            mask[y0:y1, x0:x1] = 1
    items = [item | {"fg_num": np.array(item["fg_num"])} for item in transform.Gt2Solov2Target(grids)(items)]
    return detector(config, side, stacked(items), unknown=(2, 3))


@model
def yolox(large):
    side = side_of(large)
    config = f"""
architecture: YOLOX
depth_mult: 0.33
width_mult: {0.5 if large else 0.125}
YOLOX: {{input_size: [{side}, {side}], size_range: [{side // 32}, {side // 32}]}}
YOLOXHead: {{l1_epoch: 0, assigner: {{name: SimOTAAssigner, candidate_topk: 10, use_vfl: false}}, nms: {NMS}}}
"""
    return detector(config, side, listed(BOXES * side), unknown=(0,))


@model
def ssd(_):
    config = f"""
architecture: SSD
SSD: {{backbone: MobileNet, ssd_head: SSDHead, post_process: BBoxPostProcess}}
MobileNet: {{with_extra_blocks: true, feature_maps: [11, 13, 14, 15, 16, 17]}}
SSDHead:
  kernel_size: 1
  padding: 0
  anchor_generator:
    {{steps: [0, 0, 0, 0, 0, 0], aspect_ratios: [[2.], [2., 3.], [2., 3.], [2., 3.], [2., 3.], [2., 3.]], flip: true,
     min_sizes: [60.0, 105.0, 150.0, 195.0, 240.0, 285.0], max_sizes: [[], 150.0, 195.0, 240.0, 285.0, 300.0]}}
BBoxPostProcess: {{decode: {{name: SSDBox}}, nms: {NMS}}}
"""
    targets = {"gt_bbox": paddle.to_tensor(BOXES), "gt_class": paddle.to_tensor(LABELS[..., 0])}
    return detector(config, 300, targets, unknown=(0,))


@model
def centernet(large):
    side = side_of(large)
    config = """
architecture: CenterNet
CenterNet: {backbone: DLA, neck: CenterNetDLAFPN, head: CenterNetHead, post_process: CenterNetPostProcess}
DLA: {depth: 34}
CenterNetDLAFPN: {down_ratio: 4, dcn_v2: false}
CenterNetHead: {head_planes: 64, regress_ltrb: false}
CenterNetPostProcess: {max_per_img: 5, regress_ltrb: false}
"""
    view = {"image": np.zeros((3, side, side)), "center": np.float32([side / 2] * 2), "scale": side}
    items = [item | view | {"gt_class": item["gt_class"][:, 0]} for item in samples(side)]
    targets = stacked([transform.Gt2CenterNetTarget(CLASSES, 4, 8)(item) for item in items])
    return detector(config, side, targets, unknown=())


@model
def pose_lite_hrnet(large):
    side = 256 if large else 64
    config = """
architecture: TopDownHRNet
TopDownHRNet: {backbone: LiteHRNet, width: 40, num_joints: 5, flip: false, use_dark: false, flip_perm: []}
LiteHRNet: {network_type: lite_18, freeze_at: -1, freeze_norm: false, return_idx: [0]}
"""
    heat = paddle.to_tensor(generator("heat").rand(2, 5, side // 4, side // 4).astype("float32"))
    targets = {"target": heat, "target_weight": paddle.ones([2, 5, 1])}
    subject = detector(config, side, targets, unknown=(0,), unused=["im_shape", "scale_factor"])
    subject.layer.deploy = True
    return subject


@program
def trainer():
    """From pictures in COCO's layout, through worker processes, to checkpoints and an evaluation."""
    images, notes = [], []
    for index in range(2):
        Image.fromarray(generator(f"{index}").randint(0, 255, (128, 128, 3), "uint8")).save(f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": 128, "height": 128})
        for (x0, y0, x1, y1), (label,) in zip((BOXES[index] * 128).tolist(), LABELS[index].tolist()):
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
            notes.append(box | {"id": len(notes) + 1, "image_id": index, "category_id": label})
    kinds = [{"id": label, "name": f"{label}"} for label in range(CLASSES)]
    Path("coco.json").write_text(json.dumps({"info": {}, "images": images, "annotations": notes, "categories": kinds}))
    layer = settled(yolox(False).layer)
    steps = "[Decode: {}, Resize: {target_size: [128, 128], keep_ratio: false}, Permute: {}]"
    fields = "[image, gt_bbox, gt_class]"
    source = f"{{name: COCODataSet, dataset_dir: ., image_dir: ., anno_path: coco.json, data_fields: {fields}}}"
    config = f"""
{{epoch: 2, snapshot_epoch: 1, log_iter: 1, worker_num: 1, use_gpu: false, use_ema: true, metric: COCO, save_dir: out,
 filename: yolox, TrainDataset: {source}, EvalDataset: {source},
 TrainReader: {{sample_transforms: {steps}, batch_size: 2, collate_batch: false, use_shared_memory: true}},
 EvalReader: {{sample_transforms: {steps}, batch_size: 2}}, TestReader: {{sample_transforms: {steps}}},
 LearningRate: {{base_lr: 0.000001}},
 OptimizerBuilder: {{clip_grad_by_norm: 35., optimizer: {{type: Momentum}},
  regularizer: {{type: L2, factor: 0.0005}}}}}}
"""
    merge_config(yaml.safe_load(config))
    global_config["LearningRate"]["schedulers"] = [CosineDecay(2), LinearWarmup(1)]
    global_config["model"] = layer
    (run := Trainer(global_config)).train(validate=True)
    return run.status["training_staus"].meters["loss"].global_avg, paddle.load("out/yolox/model_final.pdparams")[
        "head.conv_reg.0.2.bias"
    ]
