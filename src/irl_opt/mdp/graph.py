"""Questions about an MDP that depend only on which moves are possible."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from irl_opt.core.numbers import BoolArray, FloatArray, IntArray
from irl_opt.core.sparse import Sparse


def move_graph(transitions: Sparse, pair_state: IntArray, usable: BoolArray) -> sp.csr_array:
    """The states-by-states pattern of the moves that the usable pairs can make."""
    counts = np.diff(transitions.offsets)
    targets = transitions.columns[np.repeat(usable, counts)]
    size = transitions.width
    offsets = np.zeros(size + 1, np.int32)
    np.cumsum(np.bincount(pair_state, counts * usable, size).astype(np.int32), out=offsets[1:])
    return sp.csr_array((np.ones(len(targets)), targets, offsets), shape=(size, size))


def steps_from(graph: sp.sparray, sources: BoolArray) -> FloatArray:
    """The fewest moves from any source to each state; infinite where there is no way."""
    from scipy.sparse.csgraph import dijkstra

    if not sources.any():
        return np.full(len(sources), np.inf)
    return dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def reachable(
    transitions: Sparse, pair_state: IntArray, usable: BoolArray, sources: BoolArray
) -> BoolArray:
    """The states that the usable pairs can lead to from the sources, themselves included."""
    return np.isfinite(steps_from(move_graph(transitions, pair_state, usable), sources))


def steps_to_end(transitions: Sparse, pair_state: IntArray, usable: BoolArray) -> FloatArray:
    """The fewest moves, by usable pairs, from each state to one that can end the episode."""
    ends = np.zeros(transitions.width, dtype=bool)
    ends[pair_state[usable & (np.diff(transitions.offsets) == 0)]] = True
    return steps_from(move_graph(transitions, pair_state, usable).T, ends)


def pairs_that_end(transitions: Sparse, pair_state: IntArray) -> BoolArray:
    """The pairs that some policy can use and still end with probability 1."""
    usable = np.ones(len(pair_state), dtype=bool)
    entry_pair = transitions.rows
    while True:
        trapped = np.isinf(steps_to_end(transitions, pair_state, usable))
        risky = trapped[pair_state]
        risky[entry_pair[trapped[transitions.columns]]] = True
        if not np.any(risky & usable):
            return usable
        usable &= ~risky
