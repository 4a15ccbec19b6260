"""The older spellings that `paddle.incubate` keeps, and sampling over several hops."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.tensor import Tensor
from yuloh.geometric.reindex import reindex_graph, renumbered
from yuloh.geometric.sampling import sample_neighbors
from yuloh.ops.array import concat
from yuloh.ops.sparse.segments import send_u_recv


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`geometric.send_u_recv`."""
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


def graph_reindex(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    flag_buffer_hashtable: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`geometric.reindex_graph`. `count` may hold the counts of several graphs, one after another."""
    graphs = len(count) // max(len(x), 1)
    return reindex_graph(x.tile([graphs]) if graphs > 1 else x, neighbors, count)


def graph_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    eids: Tensor | None = None,
    perm_buffer: Tensor | None = None,
    sample_size: int = -1,
    return_eids: bool = False,
    flag_perm_buffer: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`geometric.sample_neighbors`."""
    return sample_neighbors(row, colptr, input_nodes, sample_size, eids, return_eids)


def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Sample neighbours, then theirs, with one size for each hop.

    Gives the edges' sources and destinations as columns of new numbers, the old number of each node, the new numbers
    of `input_nodes`, and on request the edges' ids.
    """
    hops, reached = [], input_nodes
    for size in sample_sizes:
        frontier = reached.unique()
        reached, counts, *ids = sample_neighbors(row, colptr, frontier, size, sorted_eids, return_eids)
        hops.append([reached, frontier.repeat_interleave(counts), *ids])
    sources, targets, *ids = (concat(list(parts)) for parts in zip(*hops))
    nodes, (centers, sources, targets) = renumbered(input_nodes, sources, targets)
    return sources.unsqueeze(1), targets.unsqueeze(1), nodes, centers, *ids
