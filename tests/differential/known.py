"""The differences that are deliberate. docs/differences.md describes them for users."""

import re

import numpy as np

from differential.comparison import between_outcomes
from differential.referee import only_ours_is_right

INTEGERS = r"\[(int\d+|uint8|bool)\] values: "
EMPTY = r"\[empty \w+ axis\] values: "
VARIED = r"\[(0-D|\w+=\S+)\] values: refused"
OUTSIDE = r".*(is outside|out of bounds)"

ERRATIC = "Paddle's answer changes from run to run"

# For each reason, pairs of the names of functions and a regular expression for a part of the printed difference.
# A name stands for its form in place as well. A full run fails if one explains nothing, unless it is erratic.
TABLE = {
    "Paddle truncates or wraps a result of integers": [
        (
            "alpha_dropout deg2rad divide dropout dropout2d dropout3d feature_alpha_dropout histogramdd "
            "householder_product mean mse_loss nanmedian ormqr pow rad2deg reduce_as sum true_divide var",
            INTEGERS + r"dtype: (float32|int64) \| Paddle: (u?int\d+|bool)",
        ),
        ("std interpolate upsample", INTEGERS + "elements"),
    ],
    "Paddle ignores an argument": [
        ("transpose", r"0, -1\) \[NumPy integers\] values: shape"),
        ("zeros", r"^zeros\(2, 3\) \[NumPy integers\] values: shape"),
        ("round", r", -1\) " + INTEGERS + "elements"),
        ("instance_norm", "(NHWC|use_input_stats=(False|0)).* values: "),
        ("interpolate", "area.*NHWC.* values: shape"),
        ("max_pool1d max_pool3d", "SAME.* values: shape"),
        ("fftfreq rfftfreq", "dtype=int32"),
        ("renorm", r"\[p=inf\] values: elements"),
        ("cross_entropy", "ignore_index.*label_smoothing.* values: elements"),
        ("scaled_dot_product_attention", r"(\], \w+\[[\d, ]*){3}\], .*is_causal=(True|1).* values: elements"),
    ],
    "Paddle miscounts": [
        ("avg_pool1d avg_pool2d", "(divisor_override|SAME.*exclusive=False).* values: elements"),
        ("put_along_axis", r"am(ax|in), False\) \[ties\] gradient"),
    ],
    ERRATIC: [
        ("norm vector_norm", r"True.*\[0-D\] values: elements.*Paddle: \[(0.0|-?inf)\]"),
        ("matmul", r"^matmul\(int\d+\[2, 1, 4, 3\], int\d+\[3, 4, 2\].* values: shape"),  # or else it crashes
    ],
    "Paddle gives a large number for infinity": [
        ("cross_entropy lp_pool1d max_pool2d", r"elements: \[-?inf.*e\+(20|38)")
    ],
    "Paddle fails to broadcast or to cast": [
        ("gammainc gammaincc", r"\[3\], \w+\[2, 3\]\).* values: elements"),
        ("box_coder", r"\(float64\[4, 4\], .0.1, .*decode.* values: elements"),  # float32 agrees
        ("diagonal_scatter fill_diagonal_tensor", r"\[mixed dtypes\] values: elements"),
    ],
    "Paddle treats complex numbers as real ones": [
        ("pinv cholesky_inverse ormqr lu_solve svd_lowrank", r"\[complex64\] values: elements"),
        ("ldexp var std cond matrix_norm", r"\[complex64\] values: dtype"),
    ],
    "Paddle has other rules for the result when a tensor is empty": [
        ("matmul unique send_u_recv solve lstsq generate_proposals", EMPTY + "shape"),
        ("prior_box", r"\[empty first axis\] values: elements"),
        ("split", EMPTY + r"count: 1 \| Paddle: 0"),
        ("flash_attention", r"\[empty last axis\] values: elements"),
        ("sum bincount histogram", r"\[(\d, )*0[],].* values: dtype"),
        ("cond vector_norm avg_pool3d cross_entropy", EMPTY + "elements.*(inf|nan)"),
    ],
    "Paddle skips its checks when a tensor is empty": [
        (
            "__setitem__ cross_entropy embedding gather gather_nd graph_send_recv index_add index_fill index_put "
            "scatter scatter_nd_add select_scatter send_u_recv send_ue_recv send_uv softmax_with_cross_entropy "
            "take_along_axis",
            EMPTY + "refused" + OUTSIDE,
        ),
        (
            "amax amin argmax argmin max median min mode nanmedian nanquantile quantile",
            r"values: refused.*hold no elements to choose from",
        ),
        (
            "__setitem__ allclose expand_as generate_proposals index_add inverse matrix_rank roi_align roi_pool "
            "scatter_nd slice_scatter split",
            EMPTY + "refused.*(do not add up|must have shape|cannot be broadcast|square matrices|anchors and var)",
        ),
        (
            "adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d "
            "avg_pool1d avg_pool2d conv1d_transpose crop fft fft2 fftn fractional_max_pool2d "
            "fractional_max_pool3d hfftn ifft ifft2 ifftn ihfft ihfft2 ihfftn irfftn lp_pool1d max_pool1d "
            "max_pool2d max_unpool1d max_unpool3d pad rfft rfft2 rfftn",
            EMPTY + "refused.*(axis of (size )?0|positive length|is too short|size .0.|at least 1, got.*0)",
        ),
        (
            "grid_sample increment interpolate overlap_add psroi_pool roi_align roi_pool svd_lowrank topk",
            EMPTY + "refused.*(with pixels|empty image|cannot sample|some frames|k is|q must|one element)",
        ),
    ],
    "Paddle accepts arguments that make no sense": [
        (
            "__getitem__ adaptive_avg_pool2d affine_grid as_strided avg_pool2d conv2d cumulative_trapezoid einsum "
            "embedding fractional_max_pool2d hardtanh hsigmoid_loss masked_scatter matrix_norm pad renorm "
            "repeat_interleave roi_align scaled_dot_product_attention searchsorted sequence_mask slice "
            "smooth_l1_loss trapezoid",
            r"\[bad\] values: refused",
        ),
        (
            "as_strided bernoulli diff gather hsigmoid_loss index_fill max max_unpool1d normalize unique",
            VARIED + OUTSIDE,
        ),
        ("adaptive_log_softmax_with_loss histogram_bin_edges", r"\[whole floats\] values: refused"),
        ("transpose", r"\[0-D tensors\] values: refused.*not iterable"),
        ("bernoulli pdist renorm", VARIED + ".*(p must|probability|<U3|of 'str')"),
        (
            "as_strided box_coder conv3d cumulative_trapezoid fill_diagonal max_pool3d max_unpool3d trapezoid",
            VARIED + ".*(kernel that spans|output_size must|do not match samples|describe no|axis 0 or 1|no offset)",
        ),
        (
            "hsigmoid_loss label_smooth nanmedian topk unique",
            VARIED + ".*(axis twice|k is|axis of classes|row for each|label per row|counts must be integers)",
        ),
    ],
    "an operator in place keeps its tensor's shape and dtype": [
        (
            "addmm cumprod cumsum divide expm1 gammainc gammaincc ldexp log log10 log1p log2 masked_fill pow where",
            r"^[\w.]+_\(.*values: refused.*cannot be written into",
        ),
        ("cumsum cumprod", r"_\(.*\[dtype=\w+\] values: dtype"),
    ],
    "Paddle's operator leaves its tensor as it was": [
        ("softmax", r"_\(.*\[dtype=\w+\] values: elements"),
        ("transpose", r"_\(.*\], 0, -1\).* values: shape"),
    ],
    "the function is not defined for the dtype": [
        ("__mod__ __rmod__ rand_like remainder", r"\[complex64\] values: refused.*(ufunc|must be floating)"),
        ("hypot median multi_label_soft_margin_loss", r"\[complex64\] values"),
        ("pow __pow__ __rpow__", INTEGERS + "refused.*negative integer powers"),
        ("neg __neg__", r"\[bool\] values: refused"),
        ("copysign roi_align roi_pool", INTEGERS + "refused"),
        ("gcd lcm", "refused.*needs integers"),
    ],
    "a tie, a kink, a pole or a point outside the domain has no one answer": [
        ("topk kthvalue median nanmedian", r"values: elements.*\(result 1\)"),
        ("send_ue_recv", r"div, max\).* gradient: elements"),  # two quotients tie, unless rounded as Paddle does
        ("i0e renorm", r"\[ties\] gradient: elements"),  # we take the slope of |x| at 0 to be 0
        ("matrix_nms generate_proposals", r"\[ties\] values"),  # the order of equal scores
        ("pca_lowrank svd_lowrank", r"\[ties\] values: elements"),  # the vectors of a singular value of 0
        ("yolo_loss", r"\[ties\] values: elements"),  # a centre at 1 lies outside the grid
        (
            "acos atan2 cdist hypot logit lp_pool2d pinv prod put_along_axis rsqrt scatter_reduce slogdet std "
            "vector_norm",
            r"\[ties\].*ent: .*(nan|inf)",
        ),
        ("erfinv", INTEGERS + r"elements: \[nan"),
        ("affine_grid roi_align", r"values: elements.*Paddle: \[nan"),
    ],
    "Paddle has no gradient where a program would want one": [
        ("diag_embed box_coder eigvals lstsq", "gradient: surplus"),
        ("clip", r"max=.* gradient: surplus: [^(]*$"),
        ("diagonal_scatter scale label_smooth", r"gradient: surplus.*\(result 1\)"),
        ("lerp gaussian_nll_loss", r"gradient: surplus.*\(result 2\)"),
    ],
    "half precision stays half precision": [("where ldexp median", r"dtype: b?float16 \| Paddle: float32")],
    "0-D operands give a 0-D result": [
        (
            "__floordiv__ __rfloordiv__ argmax argmin hinge_embedding_loss margin_ranking_loss normalize "
            "pairwise_distance",
            r"shape: \[\] \| Paddle: \[1\]",
        )
    ],
    "sizes come back in the type that they were given in": [("broadcast_shape", r"dtype: int64 \| Paddle: int$")],
    "a sparse gradient reads as the dense one": [("embedding", r"\[sparse=True\] gradient")],
    "a Python bool cannot come from a program": [("equal", r"^compat.* static: refused")],
    "Paddle fails in passing, or over another argument": [
        (
            "scale generate_proposals flashmask_attention",
            r"exception: .*Paddle: Failure\(kinds=\('(Assertion|Attribute)",
        ),
        (
            "diff segment_max segment_mean segment_min segment_sum send_u_recv",
            r"exception: .*Paddle: Failure\(kinds=\('Index",
        ),
    ],
    "a wrong dtype is a TypeError, a wrong size a ValueError, and what is absent a NotImplementedError": [
        (
            "as_real bitwise_and bitwise_or bitwise_xor dot fp8_fp8_half_gemm_fused moe_permute moe_unpermute "
            "searchsorted",
            r"exception: .*Paddle: Failure\(kinds=\('Runtime",
        ),
        ("gather embedding eye box_coder margin_cross_entropy", "exception: "),
    ],
}
UNUSED = {
    (name, pattern) for why in TABLE.keys() - {ERRATIC} for names, pattern in TABLE[why] for name in names.split()
}


def paddle_contradicts_itself(difference):
    case = difference.case
    ours, theirs = (between_outcomes(case, "static", seen["static"], seen["values"]) for seen in difference.observed)
    return theirs and not ours


def reason_for(difference):
    if difference.kind == "crash":
        return None
    name, text = re.sub(r"(?<!_)_$", "", difference.case.name.rpartition(".")[2]), str(difference)
    for reason, rows in TABLE.items():
        for names, pattern in rows:
            if name in names.split() and re.search(pattern, text):
                UNUSED.discard((name, pattern))
                return reason
    with np.errstate(all="ignore"):
        if difference.aspect == "static" and paddle_contradicts_itself(difference):
            return "Paddle's static mode disagrees with its eager mode"
        return "finite differences confirm our gradient, and not Paddle's" if only_ours_is_right(difference) else None
