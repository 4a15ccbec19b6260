"""A convolution's input gradient as one product that gives every window, and sums that lay those over the image.

Gathering for each pixel instead needs no such memory. But where a window is nearly as large as the image, most of that
work is on padding, and where the image has few channels, most lanes are idle.
"""

from __future__ import annotations

import itertools
import math

from yuloh.engine.cpu.kernels.blocking import ceil
from yuloh.engine.cpu.kernels.products import Axis, contract
from yuloh.engine.cpu.rules import Builder
from yuloh.engine.cpu.target import current_target
from yuloh.engine.deferring import in_one_step
from yuloh.engine.graph import Shape
from yuloh.engine.layout import View, channels_last
from yuloh.engine.primitives.convolution import Windows
from yuloh.engine.primitives.elementwise import add
from yuloh.engine.primitives.windows import Sliding
from yuloh.engine.varying import maximum, pinned

_MOST_PIECES = 512
# In multiply-adds of equal time: an element's trip through memory, the start of a run of them, and a launch.
_ELEMENT, _RUN, _LAUNCH = 48, 1024, 1 << 18


def _apart(window: Sliding) -> int:
    """How many neighbouring taps meet no other window's."""
    return min(ceil(window.stride, window.dilation), window.size)


def _pieces(window: Sliding, positions: int) -> list[tuple[int, int, int, int]]:
    """The first position, their number, the first tap and theirs, for parts that cover no pixel twice."""
    each = _apart(window)
    if positions < ceil(window.size, each):
        return [(position, 1, 0, window.size) for position in range(pinned(positions))]
    return [(0, positions, tap, min(each, window.size - tap)) for tap in range(0, window.size, each)]


@in_one_step
def _is_quicker(windows: Windows, groups: int, narrowest: int, g: Shape, x: Shape) -> tuple[int]:
    outputs, inputs, taps = g[1] // groups, x[1] // groups, math.prod(window.size for window in windows)
    pieces = math.prod(min(count, ceil(w.size, _apart(w))) for w, count in zip(windows, g[2:]))
    pairs = math.prod(extent * window.size / window.stride for window, extent in zip(windows, x[2:]))
    gathering = x[0] * groups * pairs * outputs * max(inputs, narrowest)
    run = inputs * (windows[-1].size if g[-1] < windows[-1].size else _apart(windows[-1]))
    elements = g[0] * math.prod(g[2:]) * taps * x[1]
    folding = elements * (outputs + _ELEMENT + _RUN / run) + math.prod(x) * _ELEMENT + pieces * _LAUNCH
    margin = 1.5 if elements <= 4 * (math.prod(g) + math.prod(x)) else 8  # much memory must buy much time
    return (int(pieces <= _MOST_PIECES and margin * folding < gathering),)


def suits(g: View, x: View, windows: Windows, groups: int) -> bool:
    goes_abreast = g.strides[1] == 1 and g.shape[1] // groups % 4 == 0
    # Gathering for fewer channels takes as long as for this many.
    narrowest = current_target().lanes(x.dtype) * (1 if goes_abreast else 3) // 2
    return _is_quicker(windows, groups, narrowest, g.shape, x.shape)[0] == 1


def fold(builder: Builder, g: View, w: View, x: View, windows: Windows, groups: int) -> None:
    """The filter must be channels-last."""
    (images, _, *positions), (outputs, inputs, *taps) = g.shape, (w.shape[0] // groups, *w.shape[1:])
    laid, rank = View.new((images, *positions, groups, *taps, inputs), x.dtype), len(windows)
    rows = [
        Axis(g.shape[axis], a=g.strides[axis], c=stride) for axis, stride in zip((0, *range(2, 2 + rank)), laid.strides)
    ]
    batch = Axis(groups, outputs * g.strides[1], outputs * w.strides[0], laid.strides[1 + rank])
    k, n = Axis(outputs, a=g.strides[1], b=w.strides[0]), Axis(math.prod(taps) * inputs, b=1)
    contract(builder, (g, w, laid, None), [batch], rows, [k], n)

    extents = [
        maximum(window.before + extent, (count - 1) * window.stride + window.reach)
        for window, extent, count in zip(windows, x.shape[2:], positions)
    ]
    builder.clear(frame := View.new((*x.shape[:2], *extents), x.dtype, channels_last(2 + rank)))
    by_position = [stride * window.stride for window, stride in zip(windows, frame.strides[2:])]
    by_tap = [stride * window.dilation for window, stride in zip(windows, frame.strides[2:])]
    covered = frame.restrided(laid.shape, (frame.strides[0], *by_position, inputs, *by_tap, 1))
    for piece in itertools.product(*map(_pieces, windows, positions)):
        target, source = covered, laid
        for axis, (position, count, tap, length) in enumerate(piece, 1):
            target, source = (
                view.narrow(axis, position, count).narrow(axis + 1 + rank, tap, length) for view in (target, source)
            )
        builder.compute(add, [target, source], target)
    for axis, window in enumerate(windows, 2):
        frame = frame.narrow(axis, window.before, x.shape[axis])
    builder.copy(x, frame)
