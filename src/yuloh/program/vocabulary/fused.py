"""What fusion passes leave in a program."""

from yuloh.ops import fused
from yuloh.program.vocabulary.entry import entry, only

entry("fc", "Input W Bias? -> Out", fused.fc, in_num_col_dims=1, activation_type="", padding_weights=only(False))
entry("skip_layernorm", "X Y Scale? Bias? -> Out", fused.skip_layernorm, epsilon=1e-5, begin_norm_axis=-1)
entry(
    "fused_bias_dropout_residual_layer_norm",
    "X Residual Bias? LnScale? LnBias? -> Y BiasDropoutResidualOut DropoutMaskOut LnMean LnVariance",
    fused.residual_layer_norm,
    ln_epsilon=1e-5,
    begin_norm_axis=-1,
    dropout_rate=0.5,
    is_test=False,
)
