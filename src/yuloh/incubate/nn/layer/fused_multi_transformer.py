"""A whole stack of transformer layers, with the parameters of Paddle's fused one."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor
from yuloh.incubate.nn.functional import fused_multi_transformer
from yuloh.incubate.nn.functional.transformer import refuse_sharding
from yuloh.nn import Layer
from yuloh.nn.initializer import Constant


class FusedMultiTransformer(Layer):
    """`fused_multi_transformer` with learned parameters. Each `attrs` is one for all layers, or a list of them."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dim_feedforward: int,
        dropout_rate: float = 0.0,
        activation: str = "gelu",
        normalize_before: bool = True,
        ln_scale_attrs: Any = None,
        ln_bias_attrs: Any = None,
        qkv_weight_attrs: Any = None,
        qkv_bias_attrs: Any = None,
        linear_weight_attrs: Any = None,
        linear_bias_attrs: Any = None,
        ffn_ln_scale_attrs: Any = None,
        ffn_ln_bias_attrs: Any = None,
        ffn1_weight_attrs: Any = None,
        ffn1_bias_attrs: Any = None,
        ffn2_weight_attrs: Any = None,
        ffn2_bias_attrs: Any = None,
        epsilon: float = 1e-5,
        residual_alpha: float = 1.0,
        num_layers: int = -1,
        nranks: int = 1,
        trans_qkvw: bool = True,
        ring_id: int = -1,
        norm_type: str = "layernorm",
        use_neox_rotary_style: bool = False,
        gqa_group_size: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse_sharding("FusedMultiTransformer", ring_id, nranks)
        num_layers = len(qkv_weight_attrs) if isinstance(qkv_weight_attrs, list | tuple) else num_layers
        if num_layers < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"(InvalidArgument) there cannot be {num_layers=} of {embed_dim=} and {num_heads=}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        heads = [*([3, num_heads] if gqa_group_size <= 0 else [num_heads + 2 * gqa_group_size]), self.head_dim]
        inner = dim_feedforward * (2 if activation.endswith("glu") else 1)
        kinds = {
            "ln_scales": (ln_scale_attrs, [embed_dim]),
            "ln_biases": (ln_bias_attrs, [embed_dim]),
            "qkv_weights": (qkv_weight_attrs, [*heads, embed_dim] if trans_qkvw else [embed_dim, *heads]),
            "qkv_biases": (qkv_bias_attrs, heads),
            "linear_weights": (linear_weight_attrs, [embed_dim, embed_dim]),
            "linear_biases": (linear_bias_attrs, [embed_dim]),
            "ffn_ln_scales": (ffn_ln_scale_attrs, [embed_dim]),
            "ffn_ln_biases": (ffn_ln_bias_attrs, [embed_dim]),
            "ffn1_weights": (ffn1_weight_attrs, [embed_dim, inner]),
            "ffn1_biases": (ffn1_bias_attrs, [inner]),
            "ffn2_weights": (ffn2_weight_attrs, [dim_feedforward, embed_dim]),
            "ffn2_biases": (ffn2_bias_attrs, [embed_dim]),
        }
        self._kinds = list(kinds)
        vars(self).update({kind: [] for kind in kinds})
        for layer in range(num_layers):
            for kind, (attrs, shape) in kinds.items():
                attr, is_bias = attrs[layer] if isinstance(attrs, list | tuple) else attrs, kind.endswith("biases")
                parameter = None
                if attr or not is_bias:  # as in Paddle, a bias exists only if it is described
                    ones = Constant(1.0) if kind.endswith("scales") else None
                    parameter = self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=ones)
                    self._parameters[parameter.name] = parameter
                getattr(self, kind).append(parameter)
        self._settings: dict[str, Any] = {
            **{"pre_layer_norm": normalize_before, "epsilon": epsilon, "residual_alpha": residual_alpha},
            **{"dropout_rate": dropout_rate, "activation": activation, "trans_qkvw": trans_qkvw},
            **{"norm_type": norm_type, "gqa_group_size": gqa_group_size},
        }

    def forward(
        self,
        src: Tensor,
        attn_mask: Tensor | None = None,
        caches: Any = None,
        pre_caches: Any = None,
        rotary_embs: Tensor | None = None,
        rotary_emb_dims: int = 0,
        beam_offset: Tensor | None = None,
        seq_lens: Tensor | None = None,
        time_step: Tensor | None = None,
    ) -> Any:
        given = {"attn_mask": attn_mask, "cache_kvs": caches, "pre_caches": pre_caches, "rotary_embs": rotary_embs}
        given |= {"beam_offset": beam_offset, "seq_lens": seq_lens, "time_step": time_step, "training": self.training}
        return fused_multi_transformer(
            src, **{kind: getattr(self, kind) for kind in self._kinds}, **given, **self._settings
        )
