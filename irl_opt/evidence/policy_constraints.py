"""`[[problem.constraints]]` as rows Gx <= c on the occupancy, in either arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irl_opt.core.errors import InputError, unknown
from irl_opt.evidence.constraints import LinearConstraint, two_sided
from irl_opt.instance.instance import Instance
from irl_opt.instance.schema.relevance import with_given_weights
from irl_opt.mdp.model import Model
from irl_opt.numerics.arithmetic import Array
from irl_opt.numerics.sparse import Sparse


@dataclass(frozen=True, eq=False)
class PolicyConstraints:
    rows: Sequence[LinearConstraint]  # -G_i.x >= -c_i, with G_i as a dense row
    costs: Sparse  # G', pairs x rows
    limits: Array  # c
    # The world with G' as further features. For the weights (w, -y) its reward is the Lagrangian's.
    priced: Model

    @classmethod
    def of(cls, instance: Instance, model: Model) -> PolicyConstraints | None:
        rows: list[LinearConstraint] = []
        for number, given in enumerate(instance.problem.constraints, 1):
            if given.ends_in is None:
                amounts = model.features @ instance.vector(given.terms or {}, model.arithmetic)
            else:
                place = f"{instance.source}: problem.constraints[{number}].ends_in"
                amounts = _ending_in(model, given.ends_in, place)
            rows += two_sided(
                given.name or f"policy constraint {number}", amounts, given.min, given.max
            )
        if not rows:
            return None
        costs = Sparse.from_dense(-np.array([row.coefficients for row in rows]).T)
        limits: Array = np.array([-row.bound for row in rows], model.arithmetic.dtype)
        return cls(rows, costs, limits, replace(model, features=model.features.beside(costs)))


def plan_as_maxmin(instance: Instance) -> Instance:
    """With constraints, planning is a game against one reward."""
    return replace(with_given_weights(instance), experts=(), baseline=None)


def _ending_in(model: Model, states: Sequence[str], place: str) -> Array:
    """The row whose product with an occupancy is the probability of ending in these states."""
    mdp = model.mdp
    if mdp.discount != 1 and (mdp.horizon is None or mdp.discount == 0):
        raise InputError(
            f"{place}: a discounted occupancy does not tell the probability of an ending; "
            f"give mdps.{mdp.name} a horizon, or discount 1"
        )
    marked = np.zeros(mdp.state_count, dtype=bool)
    for state in states:
        if state not in mdp.state_index:
            raise InputError(f"{place}: {unknown('state', state, mdp.states)}")
        if not mdp.terminal[mdp.state_index[state]]:
            raise InputError(
                f"{place}: state {state!r} is not terminal; list it under `terminal`, or give it "
                "a feature and limit that with `terms`"
            )
        marked[mdp.state_index[state]] = True
    ends = np.flatnonzero(marked[model.mdp_state])
    row = model.arithmetic.full(model.pair_count, 0)
    row[model.first_pair[ends]] = [1 / model.discount**step for step in model.step[ends].tolist()]
    return row
