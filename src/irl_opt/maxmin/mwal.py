"""`mwal`: Syed and Schapire's multiplicative weights, for games on the simplex of weights.

Each round plans for w = W / sum(W), then multiplies W_i by beta^G_i, where G_i in [0, 1] says how
far the plan beat the baseline on feature i. The answer is the uniform mixture of the plans.

The paper scales G by the widest gap that features in [-1, 1] could open. Here the widest gap seen
so far takes its place, which suits features in any units and discount 1.
"""

from __future__ import annotations

import math

import numpy as np

from irl_opt.core.numbers import FloatArray
from irl_opt.core.result import Status
from irl_opt.maxmin.game import Candidate, Game
from irl_opt.planning.planner import Plan

ROUNDS = 1000


class Mwal:
    def __init__(self, game: Game) -> None:
        self._game = game

    def solve(self, tilt: FloatArray | None = None) -> Candidate | None:
        game, size = self._game, len(self._game.baseline)
        rounds = game.settings.rounds or ROUNDS
        log_beta = -math.log1p(math.sqrt(2 * math.log(size) / rounds))
        weights = lowest = np.full(size, 1 / size)
        summed_weights, gains, pushes = np.zeros((3, size))
        plans: dict[bytes, Plan] = {}
        uses: dict[bytes, int] = {}
        widest, upper, played = 0.0, math.inf, 0
        for _ in game.run.rounds(rounds):
            plan = game.planner.plan(weights)
            if plan.ray:  # a loop beats the baseline by any amount, so it counts as the most
                if plan.feature_expectations.min() > 0:
                    return None
                pushes += plan.feature_expectations / np.abs(plan.feature_expectations).max()
            else:
                gain, key = plan.feature_expectations - game.baseline, _key(plan)
                plans.setdefault(key, game.slimmed(plan))
                uses[key], played = uses.get(key, 0) + 1, played + 1
                gains, widest = gains + gain, max(widest, float(np.abs(gain).max()))
                summed_weights += weights
                if (bound := self._ceiling(plan, weights)) < upper:
                    upper, lowest = bound, weights
            lower = float(gains.min()) / played if played else -math.inf
            game.run.record(lower, upper)
            if upper - lower <= game.target_gap(lower) < math.inf:
                break
            exponents = log_beta * (gains / (widest or 1) + pushes) / 2
            weights = np.exp(exponents - exponents.max())
            weights /= weights.sum()

        if not played:
            return Candidate.mixing(np.ones(1), [game.planner.plan(0 * weights)], weights)
        mean = summed_weights / played  # it is these weights that the paper's bound is about
        if self._ceiling(game.planner.plan(mean), mean) < upper:
            lowest = mean
        shares = np.array(list(uses.values())) / played
        return Candidate.mixing(shares, list(plans.values()), lowest, status=Status.APPROXIMATE)

    def _ceiling(self, plan: Plan, weights: FloatArray) -> float:
        bound = plan.upper_bound
        return math.inf if bound is None else bound - float(weights @ self._game.baseline)


def _key(plan: Plan) -> bytes:
    """Plans with the same feature expectations are as good as each other in a mixture."""
    return plan.feature_expectations.tobytes()
