"""Paddle 3's operators, as `.json` files spell them, each in terms of the operator that `append_op` knows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from yuloh.program.definitions import definition_of
from yuloh.program.vocabulary.entry import Entry, alike

IGNORED = "_"


class Term(NamedTuple):
    """An operand is named by its slot or its attribute. In `attribute|Slot`, only a constant is the attribute."""

    type: str
    operands: list[str]
    results: list[str]
    attributes: Mapping[str, Any]  # for each that differs: its other name, IGNORED, or the one value it may have
    implied: Mapping[str, Any]  # attributes that the name stands for


TERMS: dict[str, Term] = {}


def term(names: str, slots: str = "", implied: Mapping[str, Any] | None = None, /, **attributes: Any) -> None:
    """Define operators, each as `name` or `name=type`. Either side of "operands -> results" defaults to the type's."""
    for name, _, other in (word.partition("=") for word in names.split()):
        operands, _, results = (side.split() for side in slots.partition("->"))
        if isinstance(definition := definition_of(other or name), Entry):
            operands = operands or [slot.name for slot in definition.inputs]
            results = results or [slot.name for slot in definition.outputs]
        TERMS[name] = Term(other or name, operands, results, attributes, implied or {})


alike(
    "masked_fill swiglu copysign nextafter i0 i1 i0e i1e bitwise_left_shift bitwise_right_shift"
)  # new since Paddle 2

# Making tensors
term("eye", "num_rows num_columns")
term("full=fill_constant full_batch_size_like=fill_constant_batch_size_like")
term("full_with_tensor=fill_constant", "ValueTensor shape")
term("full_like=fill_any_like empty_like=fill_any_like", "X value")
term("assign_value", IGNORED)
term("arange=range", "Start End Step")
term("linspace", "Start Stop num")
term("logspace", "Start Stop num Base")
term("tril_indices triu_indices")
term("empty randint gaussian=gaussian_random", "shape")
term("uniform=uniform_random", "shape min max")
term("multinomial", "X num_samples")
term("randperm bernoulli")

# Arithmetic
term("add=elementwise_add subtract=elementwise_sub multiply=elementwise_mul divide=elementwise_div elementwise_pow")
term("floor_divide=elementwise_floordiv remainder=elementwise_mod maximum=elementwise_max minimum=elementwise_min")
term("fmax=elementwise_fmax fmin=elementwise_fmin heaviside=elementwise_heaviside add_n=sum lerp copysign nextafter")
term("equal not_equal less_than less_equal greater_than greater_equal equal_all isclose allclose")
term("logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not")
term("bitwise_left_shift bitwise_right_shift")
term("exp expm1 log log1p log2 log10 sqrt rsqrt square reciprocal abs sign floor ceil round trunc logit stanh")
term("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfinv lgamma digamma i0 i1 i0e i1e")
term("isnan=isnan_v2 isinf=isinf_v2 isfinite=isfinite_v2 real imag conj angle complex as_real as_complex")
term("scale", "X scale|ScaleTensor")
term("clip", "X min|Min max|Max")
term("pow", y="factor")
term("cast", dtype="out_dtype")
term("increment", value="step")
term("matmul=matmul_v2", transpose_x="trans_x", transpose_y="trans_y")
term("addmm", alpha="Alpha", beta="Beta")
term("baddbmm gammaincc polygamma renorm")
term("bmm mv dot kron trace einsum bilinear=bilinear_tensor_product")
term("cross", axis="dim")

# Matrices and spectra
term("cholesky inverse solve cholesky_solve triangular_solve qr lu_unpack svd svdvals eig eigvals eigh")
term("det=determinant slogdet=slogdeterminant matrix_power multi_dot fft_c2c fft_r2c fft_c2r frame overlap_add stft")
term("eigvalsh", uplo="UPLO")
term("lu", pivot="pivots")
term("lstsq", "X Y rcond")
term("multiplex fill_diagonal_tensor")
term("matrix_rank", "X")
term("matrix_rank_tol=matrix_rank")

# Reductions and sorting
for _name in ("sum", "mean", "prod", "max", "min", "all", "any", "amax", "amin"):
    term(f"{_name}=reduce_{_name}", "X dim", axis="dim", keepdim="keep_dim", dtype="out_dtype")
term("frobenius_norm", "X dim")
term("argmax=arg_max argmin=arg_min cumsum", "X axis")
term("cumprod", exclusive=False, reverse=False)
term("topk=top_k_v2", "X k")
term("logsumexp p_norm norm dist squared_l2_norm mean_all=mean argsort kthvalue searchsorted")
term("mode cummax cummin logcumsumexp median nanmedian reduce_as")
term("bincount", "X Weights minlength")

# Shapes and indexing
term("assign share_data memcpy shape shape64 numel=size is_empty flatten=flatten_contiguous_range stack unbind unstack")
term("assign_out=assign", f"X {IGNORED}")
term("flip meshgrid broadcast_tensors expand_as=expand_as_v2 diagonal diag_embed diag=diag_v2 fill_diagonal")
term("reshape=reshape2 expand=expand_v2", "X shape")
term("squeeze=squeeze2 unsqueeze=unsqueeze2", "X axes")
term("transpose=transpose2", perm="axis")
term("tile", "X repeat_times")
term("roll", "X shifts")
term("crop=crop_tensor", "X shape offsets")
term("concat split_with_num=split", "X axis")
term("split", "X sections axis")
term("tril=tril_triu", "", {"lower": True})
term("triu=tril_triu", "", {"lower": False})
term("slice", "Input starts ends")
term("strided_slice", "Input starts ends strides")
term("set_value", "Input starts ends steps")
term("set_value_with_tensor=set_value", "Input ValueTensor starts ends steps")
term("gather", "X Index axis")
term("gather_nd index_sample index_add index_put scatter scatter_nd_add where nonzero=where_index")
term("masked_select masked_fill unique")
term("index_select", axis="dim")
term("take_along_axis put_along_axis", axis="Axis", reduce="Reduce", include_self="Include_self")
term(
    "repeat_interleave repeat_interleave_with_tensor_index=repeat_interleave",
    repeats="Repeats",
    axis="dim",
    output_size=IGNORED,
)

# Assertions and tensor arrays
term("assert", "Cond Data")
term("create_array", "-> Out", dtype=IGNORED)
term("array_write=write_to_array", "Array X I -> Out")
term("array_read=read_from_array slice_array_dense=read_from_array", "X I -> Out")
term("array_length=lod_array_length assign_array=assign", "X -> Out")
term("array_to_tensor=tensor_array_to_tensor", "X -> Out OutIndex")

# Activations, lookups, recurrence and losses
term("relu relu6 elu celu selu gelu silu swish sigmoid logsigmoid softplus softsign tanh_shrink prelu swiglu")
term("hardshrink=hard_shrink hardsigmoid=hard_sigmoid hardswish=hard_swish hardtanh=brelu thresholded_relu maxout")
term("softmax log_softmax gather_tree label_smooth log_loss bce_loss kldiv_loss nll_loss huber_loss")
term("rrelu gumbel_softmax")
term("softshrink", threshold="lambda")
term("leaky_relu", negative_slope="alpha")
term("mish", **{"lambda": "threshold"})
term("dropout", "X Seed dropout_prob", p="dropout_prob", mode="dropout_implementation")
term("embedding=lookup_table_v2", sparse="is_sparse")
term("one_hot=one_hot_v2", "X depth")
term("sequence_mask", "X maxlen")
term("rnn", f"Input PreState WeightList SequenceLength {IGNORED} -> Out {IGNORED} State {IGNORED}")
term("cross_entropy_with_softmax=softmax_with_cross_entropy", "-> Softmax Loss")
term("sigmoid_cross_entropy_with_logits")

# Graphs
term("segment_pool send_uv=graph_send_uv")
term("send_u_recv=graph_send_recv", "X Src_index Dst_index out_size")
term("send_ue_recv=graph_send_ue_recv", "X Y Src_index Dst_index out_size")

# Detection
term("multiclass_nms3 matrix_nms yolo_box yolo_loss=yolov3_loss prior_box box_coder deformable_conv")
term("roi_align roi_pool psroi_pool")
term("distribute_fpn_proposals", "-> MultiFpnRois MultiLevelRoIsNum RestoreIndex")
term("nms", threshold="iou_threshold")
term("generate_proposals=generate_proposals_v2", pre_nms_top_n="pre_nms_topN", post_nms_top_n="post_nms_topN")

# Images
term("conv2d conv3d depthwise_conv2d", "Input Filter")
term("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", "Input Filter output_size")
term("pool2d pool3d max_pool2d_with_index max_pool3d_with_index", "X ksize", kernel_size="ksize")
term("lp_pool2d", kernel_size="ksize")
term("unpool", "X Indices output_size", padding="paddings")
term("unpool3d fold")
term("batch_norm sync_batch_norm group_norm affine_channel", data_format="data_layout")
term("layer_norm instance_norm lrn grid_sample=grid_sampler unfold temporal_shift")
term("pixel_shuffle pixel_unshuffle channel_shuffle shuffle_channel")
term("pad", "X pad_value")
term("pad3d", "X paddings", pad_value="value")
term("affine_grid", "Theta output_shape")
for _name in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
    term(f"{_name}_interp={_name}_interp_v2", "X size size scale", data_format="data_layout")
