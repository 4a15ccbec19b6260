"""Loss layers."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops import neural as F
from yuloh.ops.neural.classification import KL_REDUCTIONS
from yuloh.ops.neural.formulas import REDUCTIONS, check_reduction

__all__ = [
    "CrossEntropyLoss", "NLLLoss", "BCELoss", "BCEWithLogitsLoss", "MSELoss", "L1Loss", "SmoothL1Loss",
    "PoissonNLLLoss", "GaussianNLLLoss", "CosineEmbeddingLoss", "HingeEmbeddingLoss", "MarginRankingLoss",
    "SoftMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss", "MultiLabelMarginLoss", "TripletMarginLoss",
    "TripletMarginWithDistanceLoss", "HuberLoss", "KLDivLoss", "CTCLoss", "RNNTLoss",
]  # fmt: skip


class _Loss(Stateless):
    _reductions: tuple[str, ...] = REDUCTIONS

    def _check_settings(self) -> None:
        check_reduction(getattr(self, f"{self._prefix}reduction"), self._reductions)

    def extra_repr(self) -> str:
        return ""


class CrossEntropyLoss(_Loss, function=F.cross_entropy): ...


class NLLLoss(_Loss, function=F.nll_loss):
    _prefix = "_"


class RNNTLoss(_Loss, function=F.rnnt_loss): ...


class BCELoss(_Loss, function=F.binary_cross_entropy): ...


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits): ...


class MSELoss(_Loss, function=F.mse_loss, settings=["reduction"]): ...


class L1Loss(_Loss, function=F.l1_loss): ...


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss): ...


class PoissonNLLLoss(_Loss, function=F.poisson_nll_loss):
    _prefix = "_"


class GaussianNLLLoss(_Loss, function=F.gaussian_nll_loss): ...


class CosineEmbeddingLoss(_Loss, function=F.cosine_embedding_loss): ...


class HingeEmbeddingLoss(_Loss, function=F.hinge_embedding_loss): ...


class MarginRankingLoss(_Loss, function=F.margin_ranking_loss): ...


class SoftMarginLoss(_Loss, function=F.soft_margin_loss): ...


class MultiLabelSoftMarginLoss(_Loss, function=F.multi_label_soft_margin_loss): ...


class MultiMarginLoss(_Loss, function=F.multi_margin_loss): ...


class MultiLabelMarginLoss(_Loss, function=F.multi_label_margin_loss): ...


class TripletMarginLoss(_Loss, function=F.triplet_margin_loss): ...


class TripletMarginWithDistanceLoss(_Loss, function=F.triplet_margin_with_distance_loss): ...


HuberLoss = SmoothL1Loss


class KLDivLoss(_Loss, function=F.kl_div, settings=["reduction", "log_target"]):
    _reductions = KL_REDUCTIONS


class CTCLoss(_Loss):
    """The loss of connectionist temporal classification. See `functional.ctc_loss`."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity
        self._check_settings()

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        settings = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return F.ctc_loss(log_probs, labels, input_lengths, label_lengths, *settings)
