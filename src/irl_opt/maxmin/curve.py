"""The guarantee as a function of epsilon, when every expert is given the same one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from irl_opt.maxmin.game import Game
from irl_opt.maxmin.solve import Ending, play
from irl_opt.rewards.conflict import all_relative, least_relative_rise, least_rise, rounded_up
from irl_opt.rewards.reward_set import Condition, RewardSet
from irl_opt.rewards.variants import from_true_starts, learn_from, own_epsilon, variant

_STEPS = 6


def guarantee_curve(game: Game, epsilons: Sequence[float] | None = None) -> dict[str, Any] | None:
    """At the given epsilons, or from the smallest consistent one to where experts stop mattering.

    If all the experts have relative epsilons, those vary. If only some do, theirs are left alone.
    """
    if not game.rewards.conditions:
        return None
    family = _Family(game.rewards)
    unaided = play(replace(game, rewards=variant(game.rewards, {})))
    smallest = family.smallest()
    if epsilons is None:
        epsilons = [] if smallest is None else family.spread(smallest, unaided)
    points, worst = [], None
    for epsilon in sorted(set(map(float, epsilons))):
        tried = replace(game, rewards=family.at(epsilon))
        if worst is not None:  # still consistent at a larger epsilon, and a good place to start
            vars(tried)["opening_weights"] = worst
        value = None
        if tried.opening_weights is not None:
            ending = play(tried)
            value = ending.result.value
            if ending.guarantee and not family.relative:
                worst = ending.guarantee.worst.weights
        learn_from(tried.rewards, family.rewards)
        points.append({"epsilon": epsilon, "guarantee": value})
    return {
        "setting": "relative_epsilon" if family.relative else "epsilon",
        "smallest": smallest,
        "current": family.current,
        "without_experts": unaided.result.value,
        "points": points,
    }


class _Family:
    """The same evidence at any epsilon."""

    def __init__(self, rewards: RewardSet) -> None:
        self.rewards, self.relative = from_true_starts(rewards), all_relative(rewards)
        self._varied = [self.relative or c.factor == 1 for c in self.rewards.conditions]
        given = {
            float(f"{abs(c.factor - 1) if self.relative else own_epsilon(c):.10g}")
            for c, varied in zip(self.rewards.conditions, self._varied, strict=True)
            if varied
        }
        self.current = given.pop() if len(given) == 1 else None

    def at(self, epsilon: float) -> RewardSet:
        def changed(c: Condition) -> Condition:
            if self.relative:  # not quite 1 at epsilon 0, to remember on which side it lies
                return replace(c, factor=1 + np.sign(c.factor - 1) * max(epsilon, 1e-15))
            return replace(c, epsilon=c.epsilon - own_epsilon(c) + epsilon)

        pairs = enumerate(zip(self.rewards.conditions, self._varied, strict=True))
        return variant(self.rewards, {i: changed(c) if varied else c for i, (c, varied) in pairs})

    def smallest(self) -> float | None:
        strictest = self.at(0.0)
        if self.relative:
            rise = least_relative_rise(strictest)
        else:
            found = least_rise(strictest, self._varied)
            rise = found and found[0] * (found[0] > 1e-9 * strictest.reward_unit())
        learn_from(strictest, self.rewards)
        return None if rise is None else rounded_up(rise)

    def spread(self, smallest: float, unaided: Ending) -> list[float]:
        """Closer together at first, where the curve is steepest."""
        last = self._enough_for(unaided) or 2 * max(smallest, self.current or 0)
        last = min(max(last, smallest), 0.99 if self.relative else np.inf)
        steps = smallest + (last - smallest) * np.linspace(0, 1, _STEPS + 1)[1:-1] ** 2
        others = [*(rounded_up(step, 2) for step in steps), rounded_up(last, 3), self.current or 0]
        return [smallest, *(x for x in others if x > smallest and (x < 1 or not self.relative))]

    def _enough_for(self, unaided: Ending) -> float | None:
        """The epsilon that admits the weights that are worst when there are no experts."""
        if unaided.ceiling is None:
            return None
        weights, needs = unaided.ceiling.weights, [0.0]
        for c, varied in zip(self.rewards.conditions, self._varied, strict=True):
            assert c.planner is not None
            plan = c.planner.plan(weights)
            if plan.ray:
                return None
            best = float(weights @ plan.feature_expectations)
            regret = best - float(weights @ c.earned) - (c.epsilon - own_epsilon(c))
            if varied and regret > 1e-9 * self.rewards.reward_unit():
                needs.append(regret / max(abs(best), regret) if self.relative else regret)
        return max(needs)
