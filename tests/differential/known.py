"""The differences that are deliberate. docs/differences.md describes them for users."""

import re

import numpy as np

from differential.comparison import between_outcomes
from differential.referee import only_ours_is_right

INTEGERS = r"\[(int\d+|uint8|bool)\] values: "
VARIED = r"\[(0-D|\w+=\S+)\] values: refused"

# For each reason, pairs of regular expressions: a function's whole name, and a part of the printed difference.
TABLE = {
    "Paddle truncates or wraps a result of integers": [
        ("sum|reduce_as|mean|var|nanmedian|pow|mse_loss|(true_)?divide", INTEGERS + "dtype"),
        ("deg2rad|rad2deg|householder_product|ormqr|histogramdd", INTEGERS + "dtype"),
        ("std|interpolate|upsample", INTEGERS + "elements"),
    ],
    "Paddle ignores an argument": [
        ("round", r", -1\) " + INTEGERS + "elements"),
        ("instance_norm", "(NHWC|use_input_stats=False).* values: "),
        ("interpolate", "area.*NHWC.* values: shape"),
        ("max_pool[13]d", "SAME.* values: shape"),
        ("r?fftfreq", "dtype=int32"),
        ("renorm", r"\[p=inf\] values: elements"),
        ("cross_entropy", "ignore_index.*label_smoothing.* values: elements"),
        ("scaled_dot_product_attention", r"(\], \w+\[[\d, ]*){3}\], .*is_causal=True.* values: elements"),
    ],
    "Paddle miscounts": [
        ("avg_pool[12]d", "(divisor_override|SAME.*exclusive=False).* values: elements"),
        ("put_along_axis", r"am(ax|in), False\) \[ties\] gradient"),
        ("(vector_)?norm", r"True.*\[0-D\] values: elements.*Paddle: \[(0.0|-?inf)\]"),
    ],
    "Paddle gives a large number for infinity": [
        ("cross_entropy|max_pool2d|lp_pool1d", r"elements: \[-?inf.*e\+(20|38)"),
    ],
    "Paddle fails to broadcast or to cast": [
        ("gammaincc?", r"\[3\], \w+\[2, 3\]\).* values: elements"),
        ("matmul", INTEGERS + "shape"),
        ("box_coder", r"\(float64\[4, 4\], \[0.1, .*decode.* values: elements"),  # float32 agrees
        ("diagonal_scatter", r"\[mixed dtypes\] values: elements"),
    ],
    "Paddle treats complex numbers as real ones": [
        ("pinv|cholesky_inverse|ormqr|lu_solve", r"\[complex64\] values: elements"),
        ("ldexp|var|std|cond|matrix_norm", r"\[complex64\] values: dtype"),
    ],
    "Paddle has other rules for the result when a tensor is empty": [
        ("matmul|unique|send_u_recv|solve|lstsq|generate_proposals", r"\[empty \w+ axis\] values: shape"),
        ("prior_box", r"\[empty first axis\] values: elements"),
        ("sum|bincount|histogram", r"\[(\d, )*0[],].* values: dtype"),
        ("cond|vector_norm|avg_pool3d|cross_entropy", r"\[empty \w+ axis\] values: elements.*(inf|nan)"),
    ],
    "Paddle skips its checks when a tensor is empty": [
        (".*", r"\[empty \w+ axis\] values: refused.*(is outside|out of bounds|add up|must have shape|square|k is)"),
        (".*fft.?|argm..|(nan)?quantile|mode|overlap_add", r"\[empty \w+ axis\] values: refused"),
        (".*pool.*|roi_align|interpolate|grid_sample|pad|conv1d_transpose", r"\[empty \w+ axis\] values: refused"),
        ("expand_as|slice_scatter|crop|allclose|generate_proposals", r"\[empty \w+ axis\] values: refused"),
        ("median", "refused.*hold no elements"),
    ],
    "Paddle accepts arguments that make no sense": [
        (".*", r"\[bad\] values: refused"),
        (".*", VARIED + r".*(axis -?\d is outside|axis twice)"),
        ("topk|label_smooth|as_strided|(cumulative_)?trapezoid|pdist|renorm|hsigmoid_loss|unique", VARIED),
        ("conv3d|max_pool3d|max_unpool.d|box_coder", VARIED),
    ],
    "the function is not defined for the dtype": [
        ("remainder|hypot|median|multi_label_soft_margin_loss", r"\[complex64\] values"),
        ("pow|neg|copysign|roi_align|roi_pool", INTEGERS + "refused"),
        ("gcd|lcm", "refused.*needs integers"),
    ],
    "a tie, a kink, a pole or a point outside the domain has no one answer": [
        ("topk|kthvalue|median", r"values: elements.*\(result 1\)"),
        ("send_ue_recv", r"div, max\).* gradient: elements"),  # two quotients tie, unless rounded as Paddle does
        ("i0e|matrix_norm|renorm", r"\[ties\] gradient: elements"),  # we take the slope of |x| at 0 to be 0
        ("matrix_nms|generate_proposals", r"\[ties\] values"),  # the order of equal scores
        ("yolo_loss", r"\[ties\] values: elements"),  # a centre at 1 lies outside the grid
        ("rsqrt|acos|logit|atan2|hypot|std|vector_norm|cdist|lp_pool2d|slogdet|pinv", r"\[ties\].*ent: .*(nan|inf)"),
        ("erfinv", INTEGERS + r"elements: \[nan"),
        ("affine_grid|roi_align", r"values: elements.*Paddle: \[nan"),
    ],
    "half precision stays half precision": [("where|ldexp|median", r"dtype: b?float16 \| Paddle: float32")],
    "0-D operands give a 0-D result": [
        ("argm..|normalize|pairwise_distance|(hinge_embedding|margin_ranking)_loss", r"shape: \[\] \| Paddle: \[1\]"),
    ],
    "a sparse gradient reads as the dense one": [("embedding", r"\[sparse=True\] gradient")],
    "Paddle fails in an assertion, or in passing": [
        (".*", r"exception: .*Paddle: Failure\(kinds=\('(Assertion|Attribute|Runtime|Exception)"),
        ("segment_.*|send_u_recv|diff", r"exception: .*Paddle: Failure\(kinds=\('Index"),
    ],
    "a wrong dtype is a TypeError, a wrong size a ValueError, and what is absent a NotImplementedError": [
        ("gather|embedding|eye|box_coder|margin_cross_entropy", "exception: "),
    ],
}


def paddle_contradicts_itself(difference):
    case = difference.case
    ours, theirs = (between_outcomes(case, "static", seen["static"], seen["values"]) for seen in difference.observed)
    return theirs and not ours


def reason_for(difference):
    if difference.kind == "crash":
        return None
    name, text = difference.case.name.rpartition(".")[2], str(difference)
    for reason, rows in TABLE.items():
        if any(re.fullmatch(functions, name) and re.search(pattern, text) for functions, pattern in rows):
            return reason
    with np.errstate(all="ignore"):
        if difference.aspect == "static" and paddle_contradicts_itself(difference):
            return "Paddle's static mode disagrees with its eager mode"
        return "finite differences confirm our gradient, and not Paddle's" if only_ours_is_right(difference) else None
