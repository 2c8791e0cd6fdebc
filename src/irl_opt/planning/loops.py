"""What discount 1 asks of a planner: a first policy that ends, and the loops of one that does not."""

from __future__ import annotations

import numpy as np

from irl_opt.core.numbers import BoolArray, FloatArray, IntArray, as_floats
from irl_opt.core.sparse import Sparse
from irl_opt.mdp import graph
from irl_opt.mdp.model import Model
from irl_opt.planning.linear import Chain


def ending_choice(model: Model) -> IntArray:
    """In each state, the pair likeliest to come nearer to an end. This policy surely ends."""
    moves = model.transitions
    steps = graph.steps_to_end(moves, model.pair_state, np.ones(model.pair_count, dtype=bool))
    pairs = moves.rows
    nearer = steps[moves.columns] < steps[model.pair_state[pairs]]
    progress = as_floats(np.bincount(pairs, as_floats(moves.values) * nearer, model.pair_count))
    progress[np.diff(moves.offsets) == 0] = 1
    return model.best_pairs(progress.round(12) + (progress > 0))


def stuck_states(model: Model, choice: IntArray) -> BoolArray:
    """The states from which the chosen pairs never lead to an end."""
    used = np.zeros(model.pair_count, dtype=bool)
    used[choice] = True
    return model.never_ending(used)


def best_loop(model: Model, choice: IntArray, stuck: BoolArray, rewards: FloatArray) -> FloatArray:
    """The share of time in each state, for the closed loop with the highest reward per step."""
    from scipy.sparse.csgraph import connected_components

    moves = model.transitions.take_rows(choice)
    count, component = connected_components(moves.to_scipy(), connection="strong")
    sources, targets = moves.rows, moves.columns
    leaky = np.zeros(count, dtype=bool)
    leaky[component[sources[component[sources] != component[targets]]]] = True
    looping = stuck & ~leaky[component]

    # Cut each loop open at one state. The visits on a trip from there and back are its shares.
    members = np.flatnonzero(looping)
    roots = np.zeros(model.state_count)
    roots[members[np.unique(component[members], return_index=True)[1]]] = 1
    kept = looping[sources] & (roots[targets] == 0)
    opened = Sparse.from_triplets(sources[kept], targets[kept], moves.values[kept], moves.shape)
    visits = np.maximum(Chain(opened, 1.0).visits(roots), 0) * looping
    lengths = np.bincount(component, visits, count)
    totals = np.bincount(component, visits * rewards[choice], count)
    best = np.argmax(np.divide(totals, lengths, out=np.full(count, -np.inf), where=lengths > 0))
    return visits * (component == best) / lengths[best]
