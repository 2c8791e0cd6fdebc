"""Kind `lpal`: the policy that beats the expert on every feature by the most.

This is maxmin with the expert as its baseline and the simplex as its set of weights.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from irl_opt.core.errors import listing
from irl_opt.core.numbers import FLOAT, Arithmetic
from irl_opt.core.result import Result
from irl_opt.core.run import Run
from irl_opt.instance.instance import Instance
from irl_opt.inverse.targets import describe_experts, expert_expectations, pooled
from irl_opt.maxmin.direct import direct_program
from irl_opt.maxmin.game import Game
from irl_opt.maxmin.outcomes import describe_episodes
from irl_opt.maxmin.solve import play
from irl_opt.mdp.model import resolve
from irl_opt.planning.tabular import TabularPlanner
from irl_opt.programs.program import Program
from irl_opt.rewards.evidence import mdp_largest_features, two_sided
from irl_opt.rewards.reward_set import RewardSet


def solve_lpal(instance: Instance, run: Run) -> Result:
    model, expectations = resolve(instance.world), expert_expectations(instance)
    target, planner = pooled(expectations), TabularPlanner(model, run)
    game = Game(simplex(instance), planner, model, target, run, instance.problem)
    ending = play(game)
    result = ending.result
    if ending.guarantee is not None and (policy := ending.guarantee.policy) is not None:
        result.distance = float(np.linalg.norm(ending.guarantee.feature_expectations - target))
        result.episodes = lambda: describe_episodes(model, policy).to_dict()
        result.notes += _notes(game, result)
    describe_experts(result, instance, expectations)
    if len(expectations) > 1:
        result.notes.append("The baseline is the mean of the experts' feature expectations.")
    return result


def program_of(instance: Instance, arithmetic: Arithmetic = FLOAT) -> Program:
    baseline = pooled(expert_expectations(instance, arithmetic))
    model = resolve(instance.world, arithmetic)
    return direct_program(model, simplex(instance, arithmetic), baseline)


def simplex(instance: Instance, arithmetic: Arithmetic = FLOAT) -> RewardSet:
    zeros, ones = (arithmetic.full(len(instance.features), side) for side in (0, 1))
    largest = np.max([mdp_largest_features(instance, name) for name in instance.mdps], axis=0)
    total = two_sided("the sum of the weights", ones, Fraction(1), Fraction(1))
    return RewardSet(instance.features, zeros, ones, largest, total)


def _notes(game: Game, result: Result) -> Iterator[str]:
    upper = result.upper_bound
    if upper is None or result.weights is None or upper > game.allowed_gap(upper):
        return
    binding = listing(name for name, weight in result.weights.items() if weight > 1e-9)
    verb = "matches" if upper < -game.allowed_gap(upper) else "beats"
    yield (
        f"No policy {verb} the expert on every feature; the limit is set by {binding}. LPAL takes "
        "more of each feature to be better, so write costs as negative amounts."
    )
