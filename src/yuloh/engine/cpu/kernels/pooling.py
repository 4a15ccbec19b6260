"""Pooling and its gradients, as stencils."""

from __future__ import annotations

from yuloh.engine.cpu.kernels.stencil import visit_windows
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.graph import Shape
from yuloh.engine.layout import View, channels_last
from yuloh.engine.primitives.pooling import MAX_POOL, MAX_UNPOOL, SUM_POOL, SUM_UNPOOL, Windows


@rule(SUM_POOL)
@rule(SUM_UNPOOL)
def _sum_pool(builder: Builder, x: View, windows: Windows, extents: Shape | None = None) -> View:
    order = channels_last(len(x.shape))
    x, y = builder.dense(x, order), builder.result(order, exactly=True)
    builder.emit(visit_windows("sum", windows, x, y, transposed=extents is not None))
    return y


@rule(MAX_POOL)
def _max_pool(builder: Builder, x: View, windows: Windows) -> list[View]:
    order = channels_last(len(x.shape))
    x, y, winners = builder.dense(x, order), builder.result(order, 0, True), builder.result(order, 1, True)
    builder.emit(visit_windows("maximum", windows, x, y, winners=winners))
    return [y, winners]


@rule(MAX_UNPOOL)
def _max_unpool(builder: Builder, g: View, winners: View, windows: Windows, extents: Shape) -> View:
    order = channels_last(len(g.shape))
    g, winners, y = builder.dense(g, order), builder.dense(winners, order), builder.result(order, exactly=True)
    builder.emit(visit_windows("routed", windows, g, y, transposed=True, winners=winners))
    return y
