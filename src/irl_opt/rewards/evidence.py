"""From what an instance says to the set of consistent weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from irl_opt.core.numbers import FLOAT, Arithmetic, Array
from irl_opt.instance.instance import Expert, Instance
from irl_opt.mdp.model import Model
from irl_opt.planning.linear import COMPILED_ENTRIES, feature_expectations_of
from irl_opt.planning.tabular import TabularPlanner
from irl_opt.rewards.behaviour import Behaviour, behaviour_of
from irl_opt.rewards.reward_set import Condition, RewardSet, Stated


@dataclass(frozen=True, eq=False)
class Evidence:
    rewards: RewardSet
    behaviours: Sequence[Behaviour]  # one for each expert
    notes: Sequence[str] = ()


def read_evidence(instance: Instance, arithmetic: Arithmetic = FLOAT) -> Evidence:
    lower, upper = instance.box(arithmetic)
    # Once one MDP needs numba, the small ones may as well use it.
    compiled = any(len(mdp.next_state) > COMPILED_ENTRIES for mdp in instance.mdps.values())
    stated = stated_constraints(instance, arithmetic)
    behaviours, conditions = [], []
    for index, expert in enumerate(instance.experts):
        behaviour = behaviour_of(expert, instance, arithmetic, compiled=compiled)
        behaviours.append(behaviour)
        limits = expert.min_return, expert.max_return
        rows = two_sided(f"the return of {expert.name}", behaviour.feature_expectations, *limits)
        stated += [replace(row, expert=index) for row in rows]
        conditions.append(_condition(expert, index, behaviour, (lower, upper), compiled))
    largest = np.max([mdp_largest_features(instance, name) for name in instance.mdps], axis=0)
    rewards = RewardSet(instance.features, lower, upper, largest, stated, conditions)
    return Evidence(rewards, behaviours)


def mdp_largest_features(instance: Instance, name: str) -> Array:
    """The largest amount of each feature that one of the instance's MDPs writes down."""
    mdp = instance.mdps[name]
    largest = np.zeros(len(mdp.features))
    for table in mdp.state_features, mdp.pair_features, mdp.transition_features:
        np.maximum.at(largest, table.features, np.abs(table.amounts.floats))
    return largest


def stated_constraints(instance: Instance, arithmetic: Arithmetic = FLOAT) -> list[Stated]:
    """The rows under `[weights]`."""
    return [
        row
        for given in instance.weights.constraints
        for row in two_sided(
            given.name, instance.vector(given.terms, arithmetic), given.minimum, given.maximum
        )
    ]


def two_sided(
    name: str, coefficients: Array, minimum: Fraction | None, maximum: Fraction | None
) -> list[Stated]:
    number = Arithmetic(exact=coefficients.dtype == object).scalar
    return [
        Stated(name, coefficients * sign, number(bound * sign), equation=minimum == maximum)
        for sign, bound in ((1, minimum), (-1, maximum))
        if bound is not None
    ]


def reward_range(model: Model, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The least and the most that each pair can pay, for weights within the bounds."""
    sizes = replace(model.features, values=np.abs(model.features.values))
    middle, spread = model.features @ (upper + lower), sizes @ (upper - lower)
    return (middle - spread) / 2, (middle + spread) / 2


def optimality_factor(expert: Expert, model: Model, box: tuple[Array, Array]) -> Fraction:
    """What the best return is multiplied by: 1 - eps for gains, 1 + eps for costs."""
    if not expert.relative_epsilon:
        return Fraction(1)
    least, most = reward_range(model, *box)
    rounding = 0 if model.arithmetic.exact else 1e-15 * np.abs(least)
    only_costs = bool(np.all(most <= rounding))
    return 1 + expert.relative_epsilon if only_costs else 1 - expert.relative_epsilon


def _condition(
    expert: Expert, index: int, behaviour: Behaviour, box: tuple[Array, Array], compiled: bool
) -> Condition:
    model, policy = behaviour.model, behaviour.policy
    assert model is not None
    arithmetic, factor = model.arithmetic, optimality_factor(expert, model, box)

    def condition(model: Model, earned: Array) -> Condition:
        planner = None if arithmetic.exact else TabularPlanner(model, compiled=compiled)
        slack = arithmetic.scalar(expert.epsilon), arithmetic.scalar(factor)
        return Condition(expert.name, index, earned, *slack, planner, model)

    plain = condition(model, behaviour.feature_expectations)
    if policy is None or expert.epsilon or factor != 1 or arithmetic.exact:
        return plain
    # With no regret, the expert is optimal from every state that it reaches, however rarely.
    # Starting in all of them alike says the same, and no longer hides in the rounding error.
    reached = model.reached_by(policy)
    spread = replace(model, start=reached / reached.sum())
    return replace(condition(spread, feature_expectations_of(spread, policy)), original=plain)
