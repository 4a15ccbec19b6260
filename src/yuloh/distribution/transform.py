"""Functions of random variables, with their inverses and the logarithms of their Jacobians' determinants."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distribution import constraint, variable
from yuloh.distribution.distribution import Distribution, Shape, sizes, sum_rightmost
from yuloh.engine import broadcast_shapes
from yuloh.ops import array as A
from yuloh.ops import neural as F
from yuloh.ops.densities import weighted_log

__all__ = [
    "Transform", "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform",
]  # fmt: skip


class Type(enum.Enum):
    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        return _type in (cls.BIJECTION, cls.INJECTION)


def _expect(item: Any, kind: Any, what: str) -> Any:
    if not isinstance(item, kind):
        raise TypeError(f"(InvalidType) {what} must be a {kind.__name__}, got {type(item).__name__}")
    return item


def _events(x: Tensor, domain: variable.Variable) -> Tensor:
    if _expect(x, Tensor, "the argument of a transform").ndim < domain.event_rank:
        raise ValueError(f"(InvalidArgument) the transform needs {domain.event_rank} axes, got shape {list(x.shape)}")
    return x


def _listed(transforms: Sequence[Transform]) -> list[Transform]:
    return [_expect(item, Transform, "each transform") for item in _expect(transforms, Sequence, "transforms")]


class Transform:
    """A subclass defines `_forward`, `_inverse`, and either `_forward_log_det_jacobian` or its inverse's."""

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def __call__(self, input: Tensor | Distribution | Transform) -> Any:
        """Transform a tensor or a distribution, or chain another transform to this one."""
        from yuloh.distribution.transformed_distribution import TransformedDistribution  # it builds on this module

        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        return self._forward(_events(x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        return self._inverse(_events(y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """One for each event, or fewer that broadcast to those."""
        x, own = _events(x, self._domain), getattr(self, "_forward_log_det_jacobian", None)
        if not (self._is_injective() and (own or hasattr(self, "_inverse_log_det_jacobian"))):
            raise NotImplementedError(f"{type(self).__name__} is not injective, or defines no determinant")
        return own(x) if own else -self.inverse_log_det_jacobian(self.forward(x))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        y, own = _events(y, self._codomain), getattr(self, "_inverse_log_det_jacobian", None)
        return own(y) if own else -self.forward_log_det_jacobian(self.inverse(y))

    def _log_det_of_events(self, x: Tensor, rank: int) -> Tensor:
        """`forward_log_det_jacobian` for events of `rank` axes, which may be more than the domain's."""
        each, own = self.forward_log_det_jacobian(x), self._domain.event_rank
        if rank == own:
            return each
        return sum_rightmost(each + A.zeros(sizes(x)[: x.ndim - own], each.dtype), rank - own)

    def forward_shape(self, shape: Shape) -> tuple[int, ...]:
        """The shape of `forward` for an argument of this shape."""
        return tuple(self._forward_shape(tuple(_expect(shape, Sequence, "the shape"))))

    def inverse_shape(self, shape: Shape) -> tuple[int, ...]:
        """The shape of `inverse` for an argument of this shape."""
        return tuple(self._inverse_shape(tuple(_expect(shape, Sequence, "the shape"))))

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _forward")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def _forward_shape(self, shape: Shape) -> Shape:
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return shape


class AbsTransform(Transform):
    """`abs(x)`. The inverse is a pair, negative and positive, and so is its determinant."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return A.zeros([], y.dtype), A.zeros([], y.dtype)


def _broadcast(*shapes: Shape) -> Shape:
    """A size that a program does not know yet gives way to any other but 1."""
    known = broadcast_shapes(*(tuple(abs(size) for size in shape) for shape in shapes))
    unknown = {axis - len(shape) for shape in shapes for axis, size in enumerate(shape) if size == -1}
    return [-1 if size == 1 and axis - len(known) in unknown else size for axis, size in enumerate(known)]


class AffineTransform(Transform):
    """`loc + scale * x`."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = _expect(loc, Tensor, "loc"), _expect(scale, Tensor, "scale")

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return _broadcast(shape, self.loc.shape, self.scale.shape)

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """`exp(x)`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """`x ** power`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        self.power = _expect(power, Tensor, "power")

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.power.abs().log() + weighted_log(self.power - 1, x.abs())

    def _forward_shape(self, shape: Shape) -> Shape:
        return _broadcast(shape, self.power.shape)

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """`sigmoid(x)`."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.logit()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x) + F.log_sigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return math.log(4) + F.log_sigmoid(2 * x) + F.log_sigmoid(-2 * x)  # 1 - tanh(x) ** 2 would round to 0


class SoftmaxTransform(Transform):
    """Softmax over the last axis. `inverse` gives one of the many vectors that lead to a result."""

    _type = Type.OTHER
    _domain, _codomain = variable.Independent(variable.real, 1), variable.Variable(False, 1, constraint.simplex)

    def _forward(self, x: Tensor) -> Tensor:
        return F.softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return _resized(shape, 0)

    _inverse_shape = _forward_shape


def _resized(shape: Shape, change: int) -> Shape:
    if not shape:
        raise ValueError("(InvalidArgument) the transform needs an axis, but the shape is empty")
    return (*shape[:-1], shape[-1] + change)


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 shares of 1. Each breaks a piece off what is left; zeros give equal pieces."""

    _type, _domain, _codomain = Type.BIJECTION, SoftmaxTransform._domain, SoftmaxTransform._codomain

    @staticmethod
    def _evenness(x: Tensor) -> Tensor:
        """The logarithm of how many pieces come after each."""
        return A.arange(x.shape[-1], 0, -1, x.dtype).log()

    def _logarithms(self, x: Tensor) -> Tensor:
        odds, zero = x - self._evenness(x), A.zeros_like(x[..., :1])
        return A.concat([F.log_sigmoid(odds), zero], -1) + A.concat([zero, F.log_sigmoid(-odds).cumsum(-1)], -1)

    def _forward(self, x: Tensor) -> Tensor:
        return self._logarithms(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        pieces, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return (pieces / left).log() + self._evenness(pieces)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._logarithms(x).sum(-1)

    def _forward_shape(self, shape: Shape) -> Shape:
        return _resized(shape, 1)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return _resized(shape, -1)


def _with_event(shape: Sequence[Any], old: Shape, new: Shape) -> Shape:
    if (split := len(shape) - len(old)) < 0 or tuple(shape[split:]) != old:
        raise ValueError(f"(InvalidArgument) ReshapeTransform: shape {list(shape)} does not end in {list(old)}")
    return (*shape[:split], *new)


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Shape, out_event_shape: Shape) -> None:
        shapes = [tuple(_expect(shape, Sequence, "an event shape")) for shape in (in_event_shape, out_event_shape)]
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            raise ValueError(f"(InvalidArgument) ReshapeTransform: {shapes[0]} and {shapes[1]} differ in size")
        self.in_event_shape, self.out_event_shape = shapes
        self._domain, self._codomain = (variable.Independent(variable.real, len(shape)) for shape in shapes)

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._forward_shape(sizes(x)))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self._inverse_shape(sizes(y)))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return A.zeros(_with_event(sizes(x), self.in_event_shape, ()), x.dtype)

    def _forward_shape(self, shape: Shape) -> Shape:
        return _with_event(shape, self.in_event_shape, self.out_event_shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return _with_event(shape, self.out_event_shape, self.in_event_shape)


class ChainTransform(Transform):
    """The transforms one after another."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = _listed(transforms)
        needed = gained = 0  # the axes that an event must start with, and those that it has gained so far
        for step in self.transforms:
            needed = max(needed, step._domain.event_rank - gained)
            gained += step._codomain.event_rank - step._domain.event_rank
        if self.transforms:
            first, last = self.transforms[0]._domain, self.transforms[-1]._codomain
            self._domain = variable.Independent(first, needed - first.event_rank)
            self._codomain = variable.Independent(last, needed + gained - last.event_rank)

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return reduce(lambda x, step: step.forward(x), self.transforms, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return reduce(lambda y, step: step.inverse(y), reversed(self.transforms), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = A.zeros([], x.dtype), self._domain.event_rank
        for step in self.transforms:
            total, x = total + step._log_det_of_events(x, rank), step.forward(x)
            rank += step._codomain.event_rank - step._domain.event_rank
        return total

    def _forward_shape(self, shape: Shape) -> Shape:
        return reduce(lambda shape, step: step.forward_shape(shape), self.transforms, shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return reduce(lambda shape, step: step.inverse_shape(shape), reversed(self.transforms), shape)


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes in each event, over which the determinant is taken."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        if reinterpreted_batch_rank < 1:
            raise ValueError(f"(InvalidArgument) the rank must be positive, got {reinterpreted_batch_rank}")
        self._domain = variable.Independent(base._domain, reinterpreted_batch_rank)
        self._codomain = variable.Independent(base._codomain, reinterpreted_batch_rank)


class StackTransform(Transform):
    """One transform for each position along an axis."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        self.transforms, self.axis = _listed(transforms), _expect(axis, int, "axis")
        if not self.transforms:
            raise TypeError("(InvalidType) StackTransform needs at least one transform")
        self._domain = variable.Stack([step._domain for step in self.transforms], axis)
        self._codomain = variable.Stack([step._codomain for step in self.transforms], axis)

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _each(self, function: Callable[[Transform, Tensor], Tensor], x: Tensor) -> Tensor:
        if len(parts := x.unbind(self.axis)) != len(self.transforms):
            raise ValueError(
                f"(InvalidArgument) axis {self.axis} of shape {list(x.shape)} does not suit "
                f"{len(self.transforms)} transforms"
            )
        return A.stack(list(map(function, self.transforms, parts)), self.axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each(lambda step, part: step.forward(part), x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each(lambda step, part: step.inverse(part), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        def whole(step: Transform, part: Tensor) -> Tensor:
            batch = sizes(part)[: part.ndim - step._domain.event_rank]
            return step.forward_log_det_jacobian(part) + A.zeros(batch, part.dtype)

        return self._each(whole, x)
