"""A model with some of its pairs excluded, as in a node of a branch-and-bound tree."""

from __future__ import annotations

import numpy as np

from irl_opt.mdp.model import Model, part_of
from irl_opt.mdp.reachability import proper_pairs, reachable
from irl_opt.numerics.arithmetic import BoolArray, IntArray


def branches(model: Model, allowed: BoolArray, pair: int) -> tuple[BoolArray, BoolArray]:
    """The pairs left to a deterministic policy that takes this one, and to one that does not."""
    this = np.arange(model.pair_count) == pair
    return allowed & (this | (model.pair_state != model.pair_state[pair])), allowed & ~this


def submodel(model: Model, allowed: BoolArray) -> tuple[Model, IntArray] | None:
    """What the start can reach by the allowed pairs, of which each state has one, and its pairs'
    positions in the model. None if, with discount 1, they leave no policy that ends."""
    if model.may_loop:
        allowed = proper_pairs(model.transitions, model.pair_state, allowed)
        if np.any((model.start != 0) & ~model.states_with(allowed)):
            return None
    kept = reachable(model.transitions, model.pair_state, allowed, model.start != 0)
    pairs = np.flatnonzero(allowed & kept[model.pair_state])
    return part_of(model, kept, pairs), pairs


def least_occupancy(model: Model) -> float:
    """A deterministic policy uses each pair at least this much, or never. 0 if moves can fail."""
    horizon, discount = model.mdp.horizon, float(model.discount)
    if np.any(model.transitions.values != 1) or (horizon is None and discount < 1):
        return 0.0
    return float(model.start[model.start != 0].min()) * discount ** (horizon or 0)
