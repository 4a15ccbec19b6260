"""Wrappers that make an optimizer work with others: on gradients from many ranks, or on a share of the parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from yuloh.core.mode import CaptureError, recording_tape, using_mode
from yuloh.core.selected_rows import merged_rows
from yuloh.core.tensor import Tensor
from yuloh.distributed.buckets import MEGABYTE, broadcast_buckets, combine_gradients, make_buckets
from yuloh.distributed.group import Group, ReduceOp
from yuloh.distributed.lending import Lender
from yuloh.distributed.operators import exchange
from yuloh.lists import shared_out
from yuloh.nn.clip import ClipGradBase, ClipGradByGlobalNorm, Pairs
from yuloh.ops.array import zeros
from yuloh.ops.scaling import clip_factor, squared_l2_norm
from yuloh.optimizer import LBFGS
from yuloh.optimizer.lr import checks


class Wrapper:
    """Anything that it does not define, such as `set_lr` and `state_dict`, is the inner optimizer's."""

    def __init__(self, optimizer: Any) -> None:
        self._inner_opt = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_inner_opt"), name)

    def minimize(
        self, loss: Tensor, startup_program: Any = None, parameters: Any = None, no_grad_set: Any = None
    ) -> Any:
        """`step`, after `loss.backward()`."""
        if parameters is not None or no_grad_set is not None:
            raise NotImplementedError("(Unimplemented) a distributed optimizer updates all of its parameters")
        self.step()
        return [], self.backward(loss)


class _Clip:
    """Stands in for an optimizer's clip, and shows the same settings."""

    def __init__(self, clip: Any, apply: Callable[[Any, Pairs], Pairs]) -> None:
        self._clip, self._apply = clip, apply

    def __call__(self, pairs: Pairs) -> Pairs:
        return self._apply(self._clip, pairs)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_clip"), name)


def intercept_clipping(optimizer: Any, apply: Callable[[Any, Pairs], Pairs]) -> None:
    """Pass all gradients through `apply(clip, pairs)`, where the clip may be None."""
    while isinstance(optimizer, Wrapper):
        optimizer = optimizer._inner_opt
    if isinstance(optimizer, LBFGS):
        raise NotImplementedError("(Unimplemented) LBFGS needs the whole model and all of its state on one rank")
    optimizer._grad_clip = _Clip(optimizer._grad_clip, apply)
    for group in optimizer._groups():
        if "grad_clip" in group:
            group["grad_clip"] = _Clip(group["grad_clip"], apply)


class _Scaling(ClipGradBase):
    def __init__(self, factor: Tensor) -> None:
        self._factor = factor

    def _clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        return [grad * self._factor.astype(np.promote_types(grad._spec.dtype, np.float32)) for grad in grads]


def clip_together(group: Group, limit: float, pairs: Pairs, counts: Callable[[Tensor], bool] = lambda _: True) -> Pairs:
    """Clip by the joint norm of gradients that are spread over a group. Each must count on only one rank."""
    own = (grad for param, grad in pairs if getattr(param, "need_clip", True) and counts(param))
    squares = (squared_l2_norm(merged_rows(grad)[1] if grad.is_selected_rows() else grad) for grad in own)
    total = sum((square.astype("float64") for square in squares), zeros([], "float64"))
    return _Scaling(clip_factor([exchange(total, group, "sum")], limit))(pairs)


class ShardedOptimizer(Wrapper):
    """Each rank keeps the state of only some parameters, updates those, and sends them to the others."""

    def __init__(self, optimizer: Any, group: Group) -> None:
        super().__init__(optimizer)
        self._sharding_group = group
        ordered = sorted(optimizer._parameters(), key=lambda param: (param.stop_gradient, -param.size))
        self._rank2params = dict(enumerate(shared_out(ordered, group.nranks, lambda param: param.size)))
        self._param2rank = {param.name: rank for rank, params in self._rank2params.items() for param in params}
        self._buckets = functools.lru_cache(group.nranks)(self._buckets_of)
        intercept_clipping(optimizer, self._own_share)

    def _own_share(self, clip: Any, pairs: Pairs) -> Pairs:
        own = set(self._rank2params[self._sharding_group.rank])
        return [pair for pair in (clip(pairs) if clip else pairs) if pair[0] in own]

    def _is_kept_by_all(self, param: Tensor) -> bool:
        return True

    def _buckets_of(self, rank: int, specs: Any) -> Any:
        """The specs are there so that a change of dtype, or of what is frozen, makes new buckets."""
        trained = [param for param in self._rank2params[rank] if not param.stop_gradient]
        return make_buckets(list(filter(self._is_kept_by_all, trained)), self._sharding_group, 64 * MEGABYTE)

    def step(self) -> None:
        average_unwatched(self._parameters(), self._sharding_group)
        self._inner_opt.step()
        for rank, params in self._rank2params.items():
            broadcast_buckets(self._buckets(rank, tuple(param._spec for param in params)), self._sharding_group, rank)


class OwnGradientsOptimizer(ShardedOptimizer):
    """For a model that leaves each gradient only with its owner. `replicas` are the ranks that have the same share."""

    lender: Lender | None = None

    def __init__(self, optimizer: Any, group: Group, replicas: Group | None) -> None:
        if isinstance(optimizer._grad_clip, _Clip):
            raise NotImplementedError("(Unimplemented) to shard gradients, give an optimizer that is not distributed")
        super().__init__(optimizer, group)
        self._replicas = replicas

    def _own_share(self, clip: Any, pairs: Pairs) -> Pairs:
        own = super()._own_share(None, pairs)
        if isinstance(clip, ClipGradByGlobalNorm):
            return clip_together(self._sharding_group, clip.clip_norm, own)
        return clip(own) if clip else own

    def _is_kept_by_all(self, param: Tensor) -> bool:
        return self.lender is None or param not in self.lender.owners

    def step(self) -> None:
        if self.lender:
            self.lender.give_back()
        if self._replicas:
            combine_gradients(self._rank2params[self._sharding_group.rank], self._replicas)
        super().step()


def average_unwatched(params: Iterable[Tensor], group: Group) -> None:
    """Average the gradients that no DataParallel wrapper looks after."""
    unwatched = (param for param in params if param._node and not param._node.on_grad)
    combine_gradients((param for param in unwatched if not getattr(param, "no_sync", False)), group)


class MergingOptimizer(Wrapper):
    """Adds up the gradients of `k_steps` steps, and then applies their mean or, without `avg`, their sum."""

    def __init__(self, optimizer: Any, k_steps: int, avg: bool) -> None:
        super().__init__(optimizer)
        self._period, self._avg, self._count = checks.count("k_steps", k_steps), avg, 0
        self._totals: dict[Tensor, Tensor] = {}

    def step(self) -> None:
        if recording_tape():
            raise CaptureError("gradient merge counts its steps in Python")
        with using_mode(grad=False, casting=None):
            for param in dict.fromkeys(self._parameters()):
                if not param.stop_gradient and (grad := param.grad) is not None:
                    part = grad / (self._period if self._avg else 1)
                    self._totals[param] = self._totals[param] + part if param in self._totals else part
        self._count = (self._count + 1) % self._period
        if self._count == 0:
            while self._totals:
                param, param.grad = self._totals.popitem()
            self._inner_opt.step()


def skip_together(scaler: Any, group: Group) -> Any:
    """Make a loss scaler skip a step on every rank if the gradients overflowed on any."""
    unscale = scaler.unscale_

    def unscale_everywhere(optimizer: Any) -> None:
        unscale(optimizer)
        if scaler.is_enable():
            found = np.array(scaler._overflowed[optimizer])
            scaler._overflowed[optimizer] = bool(group.all_reduce(found, ReduceOp.MAX).result)

    scaler.unscale_ = scaler._unscale = unscale_everywhere
    return scaler
