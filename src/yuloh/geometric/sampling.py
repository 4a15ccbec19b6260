"""Sampling neighbours without replacement. Those of node i are `row[colptr[i]:colptr[i + 1]]`."""

from __future__ import annotations

from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.ops.sparse.neighbors import sample_edges


def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor | None,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Like `sample_neighbors`, but each draw takes an edge with a chance proportional to its weight."""
    if return_eids and eids is None:
        raise ValueError("(InvalidArgument) sample_neighbors: return_eids needs eids")
    row, weights = row.flatten(), None if edge_weight is None else edge_weight.flatten()
    edges, counts = sample_edges(next_seed(), row, colptr.flatten(), input_nodes.flatten(), weights, sample_size)
    ids = [eids.flatten().gather(edges)] if return_eids and eids is not None else []
    return row.gather(edges), counts, *ids


def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Up to `sample_size` neighbours of each node (-1 for all), how many each has, and on request the edges' ids.

    `perm_buffer` is working space for a GPU, and is not needed.
    """
    return weighted_sample_neighbors(row, colptr, None, input_nodes, sample_size, eids, return_eids)
