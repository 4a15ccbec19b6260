"""Numbering the nodes of a sampled subgraph from 0."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.tensor import Tensor
from yuloh.ops.array import concat, numel
from yuloh.ops.sparse.positions import group_columns


def renumbered(*lists: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The distinct nodes in order of appearance, and each list as positions among those."""
    nodes = concat([part.flatten() for part in lists])
    firsts, numbers = group_columns(nodes.unsqueeze(0), False)
    return nodes.gather(firsts), numbers.astype(nodes.dtype).split([numel(part) for part in lists])


def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`reindex_graph` for several graphs on the same nodes. Their edges are joined."""
    nodes, (centers, sources) = renumbered(x, concat(list(neighbors)))
    targets = [
        centers.repeat_interleave(counts.flatten(), output_size=None if -1 in ends._spec.shape else ends.size)
        for ends, counts in zip(neighbors, count, strict=True)
    ]
    return sources, concat(targets), nodes


def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The edges' sources and destinations in new numbers, and the old number of each node, starting with `x`.

    `count[i]` of the neighbours belong to `x[i]`. The buffers are working space for a GPU, and are not needed.
    """
    return reindex_heter_graph(x, [neighbors], [count])
