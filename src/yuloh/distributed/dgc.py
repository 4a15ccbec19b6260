"""Data-parallel momentum that exchanges only the largest entries of the large gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, wrap
from yuloh.distributed.group import get_group
from yuloh.distributed.operators import exchange_together
from yuloh.framework.execution import in_dynamic_mode
from yuloh.nn.clip import ClipGradByNorm
from yuloh.ops import compression, updates
from yuloh.ops.scaling import clip_by_norm
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.optimizer import Optimizer, Pair, Rate
from yuloh.optimizer.sgd import Momentum
from yuloh.optimizer.static import optimizing
from yuloh.program.definitions import Definition
from yuloh.program.execution import Frame
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.variable import Kind
from yuloh.regularizer import L1Decay, L2Decay

__all__ = ["DGCMomentumOptimizer"]

_FEWEST_ELEMENTS = 16384
_DECAYS = {type(None): compression.NO_DECAY, L1Decay: compression.L1_DECAY, L2Decay: compression.L2_DECAY}


class _Exchange(Definition):
    """The means of the small gradients and the sums of the large ones, of which only `K` entries travel, if any."""

    on_host = True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        large, encoded = ([item._data for item in inputs[slot]] for slot in ("Large", "Encoded"))
        if any(counts := [int(k) for k in inputs["K"]]):
            sent = [entries[:, :k] for entries, k in zip(encoded, counts)]
            received = get_group().all_gather(np.concatenate(sent, 1)).result
            sums = [np.zeros(gradient.shape, np.float32) for gradient in large]
            for total, part in zip(sums, np.split(received, np.cumsum(counts)[:-1], 2)):
                for positions, values in part:
                    total.reshape(-1)[positions.view(np.uint32)] += values
            totals = list(map(wrap, sums))
        else:
            sent, totals = large, exchange_together(inputs["Large"], get_group(), "sum")
        for tally, array in zip(inputs["Bytes"], sent):
            store(tally, tally + array.nbytes)
        return {"SmallOut": exchange_together(inputs["Small"], get_group(), "avg"), "LargeOut": totals}


class DGCMomentumOptimizer(Optimizer):
    """Momentum with deep gradient compression, for a static program that every rank runs on its own data.

    From `rampup_begin_step` on, a dense float32 gradient of 16384 elements or more is sent without the share
    `sparsity` of its entries, which goes through that list within `rampup_step` steps. The ranks must start from the
    same parameters.
    """

    _u_velocity_acc_str, _v_velocity_acc_str = "_dgc_u_", "_dgc_v_"

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        rampup_begin_step: int,
        rampup_step: int = 1,
        sparsity: Sequence[float] = (0.999,),
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        num_trainers: int | None = None,
        regularization: Decay = None,
        grad_clip: ClipGradByNorm | None = None,
        name: str | None = None,
    ) -> None:
        if in_dynamic_mode():
            raise RuntimeError("DGCMomentumOptimizer belongs to static mode; call paddle.enable_static() first")
        if not isinstance(grad_clip, ClipGradByNorm | None):
            raise TypeError(f"DGC clips each gradient alone, so grad_clip must be a ClipGradByNorm, got {grad_clip}")
        if rampup_begin_step < 0 or rampup_step < 1 or (num_trainers is not None and num_trainers < 1):
            raise Unmet("rampup_begin_step must not be negative, and rampup_step and num_trainers be positive")
        compression.counts_sent(_FEWEST_ELEMENTS, sparsity)
        super().__init__(learning_rate, parameter_list, regularization, None, name)
        self._momentum, self._use_nesterov, self._clip = momentum, use_nesterov, grad_clip
        self._rampup_begin_step, self._rampup_step, self._sparsity = rampup_begin_step, rampup_step, tuple(sparsity)
        self._num_trainers = num_trainers or get_group().nranks
        self._compressed: set[str] = set()
        self._schedule: list[Tensor] = []  # the current step, the first compressed one, and the number of ranks
        self.bytes_sent: dict[str, Tensor] = {}  # for each compressed parameter, a variable that counts this rank's

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Iterable[Pair]) -> list[Any]:
        """Gives the operators that update the parameters, without those that compress and exchange before them."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None and not param.stop_gradient]
        if pairs:
            with optimizing(pairs[0][1].block.program, startup_program), using_mode(grad=False, casting=None):
                pairs = self._exchanged([(grad.block.program.recorder.variable(param), grad) for param, grad in pairs])
        return super().apply_optimize(loss, startup_program, pairs)

    def _exchanged(self, pairs: list[Pair]) -> list[Pair]:
        first, block = pairs[0][0], pairs[0][1].block
        self._rate_input(first)
        values = {"step": -1, "rampup_begin_step": self._rampup_begin_step, "nranks": get_group().nranks}
        self._schedule = [self._new_state(f"_dgc_{key}_", first, n, (1,), "int64") for key, n in values.items()]
        store(self._schedule[0], self._schedule[0] + 1)
        large = [pair for pair in pairs if _is_compressible(*pair)]
        self._compressed |= {param.name for param, _ in large}
        small = [pair for pair in pairs if pair[0].name not in self._compressed]
        for param, _ in pairs:
            self._add_accumulator(self._u_velocity_acc_str, param)

        parts = [self._encoded(*pair) for pair in large]
        inputs = {slot: [part[index].name for part in parts] for index, slot in enumerate(("Large", "Encoded", "K"))}
        inputs |= {"Small": [grad.name for _, grad in small], "Bytes": [self.bytes_sent[p.name].name for p, _ in large]}
        small, large = ([(param, _dense_twin(grad)) for param, grad in some] for some in (small, large))
        outputs = {"SmallOut": [grad.name for _, grad in small], "LargeOut": [grad.name for _, grad in large]}
        block.insert(block.program.recorder.new_op("dgc_exchange", _Exchange(), inputs, outputs, {}))
        return (small if self._clip is None else self._clip(small)) + large

    def _encoded(self, param: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        regularizer = param.regularizer or self.regularization
        if type(regularizer) not in _DECAYS:
            raise TypeError(f"DGC takes L1Decay and L2Decay, got {type(regularizer).__name__} for {param.name}")
        u = self._get_accumulator(self._u_velocity_acc_str, param)
        v = self._add_accumulator(self._v_velocity_acc_str, param)
        room = max(compression.counts_sent(math.prod(param._spec.shape), self._sparsity))
        k = self._new_state(f"{param.name}_dgc_k_", param, 0, (1,), "int64")
        encoded = self._new_state(f"{param.name}_dgc_encoded_", param, 0, (2, room))
        self.bytes_sent[param.name] = self._new_state(f"{param.name}_dgc_bytes_", param, 0, (1,), "int64")

        share = grad / get_group().nranks  # of the mean over the ranks, which is what clip_norm is meant for
        if self._clip is not None and param.need_clip:
            share = clip_by_norm(share, self._clip.clip_norm / math.sqrt(self._num_trainers))
        ramp = self._momentum, self._use_nesterov, self._sparsity, self._rampup_step
        decay = float(getattr(regularizer, "_coeff", 0)), _DECAYS[type(regularizer)]
        return compression.dgc(u, v, encoded, k, share, param, *self._schedule, *ramp, *decay), encoded, k

    def _regularized(self, pairs: list[Pair], default: Any, fuse: bool) -> Iterator[tuple[Tensor, Tensor, Any]]:
        yield from super()._regularized([pair for pair in pairs if pair[0].name not in self._compressed], default, fuse)
        yield from ((param, grad, None) for param, grad in pairs if param.name in self._compressed)

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        u, nesterov = self._get_accumulator(self._u_velocity_acc_str, param), self._use_nesterov
        if param.name in self._compressed:
            compression.dgc_momentum(param, grad, rate, u, *self._schedule, self._momentum, use_nesterov=nesterov)
        else:
            updates.momentum(param, grad, rate, u, self._momentum, decay, use_nesterov=nesterov)


def compressing(optimizer: Any, rampup_begin_step: int, rampup_step: int, sparsity: Sequence[float]) -> Optimizer:
    """What a Momentum optimizer becomes under a strategy with `dgc`."""
    if isinstance(optimizer, DGCMomentumOptimizer):
        return optimizer
    if type(optimizer) is not Momentum or optimizer._rescale_grad != 1 or optimizer._groups():
        raise ValueError("(InvalidArgument) fleet: dgc needs a Momentum optimizer, without groups or rescale_grad")
    return DGCMomentumOptimizer(
        optimizer._learning_rate,
        float(optimizer._momentum),
        rampup_begin_step,
        rampup_step,
        sparsity or [0.999],
        optimizer._parameters(),
        optimizer._use_nesterov,
        regularization=optimizer.regularization,
        grad_clip=optimizer._grad_clip,  # type: ignore[arg-type]
    )


def _is_compressible(param: Tensor, grad: Tensor) -> bool:
    is_large = math.prod(param._spec.shape) >= _FEWEST_ELEMENTS
    return is_large and param._spec.dtype == E.FLOAT32 and not grad.is_selected_rows()


def _dense_twin(grad: Any) -> Tensor:
    twin = grad.block.declare(grad.twin(grad.block, grad.block.program.unused_name(f"{grad.name}.exchanged")))
    twin.kind = Kind.DENSE_TENSOR
    return twin
