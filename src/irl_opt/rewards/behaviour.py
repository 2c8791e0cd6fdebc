"""An expert's feature expectations and policy, in whichever way the instance gives the expert."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.numbers import FLOAT, Arithmetic, Array
from irl_opt.instance.instance import Expert, Instance
from irl_opt.mdp.empirical import observed
from irl_opt.mdp.model import Model, resolve
from irl_opt.planning.linear import occupancy_of
from irl_opt.planning.tabular import TabularPlanner

_TIE = 1e-11  # actions this close, relative to the largest value, are equally good


@dataclass(frozen=True, eq=False)
class Behaviour:
    feature_expectations: Array
    model: Model | None
    policy: Array | None = None  # a probability for each pair of the model, if it is known


def behaviour_of(
    expert: Expert, instance: Instance, arithmetic: Arithmetic = FLOAT, *, compiled: bool = False
) -> Behaviour:
    if expert.trajectories is not None:
        return Behaviour(*observed(expert.trajectories, arithmetic))
    model = resolve(expert.mdp, arithmetic)
    if expert.feature_expectations is not None:
        return Behaviour(instance.vector(expert.feature_expectations, arithmetic), model)
    if expert.policy is not None:
        policy = expert.policy.on_model(model, f"{instance.source}: the policy of {expert.name}")
    else:
        assert expert.optimal_for is not None
        best = best_policy(model, instance.vector(expert.optimal_for, arithmetic), compiled)
        if best is None:
            raise InputError(
                f"{instance.source}: {expert.name}: no policy is best for `optimal_for`, because "
                "with discount 1 a loop gains for ever; lower those weights or the discount"
            )
        policy = best
    return Behaviour(model.features.weigh_rows(occupancy(model, policy)), model, policy)


def occupancy(model: Model, policy: Array) -> Array:
    """A policy's discounted use of each pair, in the model's arithmetic."""
    if not model.arithmetic.exact:
        return occupancy_of(model, policy)
    from irl_opt.planning.exact import exact_occupancy

    return exact_occupancy(model, policy)


def best_policy(model: Model, weights: Array, compiled: bool = False) -> Array | None:
    """The policy that picks evenly among the best actions, so that no order of rows matters.

    None if a loop gains for ever.
    """
    if model.arithmetic.exact:
        from irl_opt.planning.exact import exact_plan

        found = exact_plan(model, weights)
        return found and model.normalise(model.arithmetic.array(found.best.astype(int)))
    plan = TabularPlanner(model, compiled=compiled).plan(weights)
    if plan.values is None:
        return None
    rewards = model.features @ weights
    scores = model.action_values(rewards, plan.values)
    tie = _TIE * max(np.abs(plan.values).max(), np.abs(rewards).max())
    return model.normalise((scores >= scores[plan.policy][model.pair_state] - tie).astype(float))
