"""The planner for a known model: policy iteration, warm from its last answer.

On a large model, each improvement is a few compiled Gauss-Seidel sweeps, and each evaluation is
only as accurate as the next improvement needs.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from irl_opt.core.numbers import FloatArray, IntArray
from irl_opt.core.run import Run
from irl_opt.mdp.model import Model
from irl_opt.planning.linear import COMPILED_ENTRIES, Chain, unsigned
from irl_opt.planning.loops import best_loop, ending_choice, stuck_states
from irl_opt.planning.planner import Plan

PRECISION = 1e-13  # gains below this share of the largest value are rounding errors
_UNCOMPILED_ROUNDS = 500  # by then a small model has spent as long as loading numba takes
_SWEEPS = 4


class TabularPlanner:
    """Plans on a floating-point model. A plan's policy is the pair chosen in each state."""

    def __init__(
        self,
        model: Model,
        run: Run | None = None,
        *,
        precision: float = PRECISION,
        compiled: bool = False,
    ) -> None:
        self.model = model
        self.calls = 0
        self._run, self._precision = run, precision
        self._rounds = 0
        self._large = compiled or len(model.transitions.values) > COMPILED_ENTRIES
        self._choice: IntArray | None = None
        self._chain: Chain | None = None
        self._values = np.zeros(model.state_count)
        self._visits: tuple[Chain, FloatArray, FloatArray] | None = None
        self._solved: tuple[FloatArray, Plan] | None = None

    def plan(self, weights: FloatArray, good_enough: float | None = None) -> Plan:
        if self._solved is not None and np.array_equal(weights, self._solved[0]):
            return self._solved[1]
        self.calls += 1
        plan, finished = self._iterate(self.model.features @ weights, good_enough)
        self._solved = (weights.copy(), plan) if finished else None
        return plan

    def plan_for_rewards(self, rewards: FloatArray) -> Plan:
        """The best policy for a reward on each pair."""
        self.calls += 1
        return self._iterate(rewards, None)[0]

    def occupancy(self, plan: Plan) -> FloatArray:
        """A plan's discounted use of each pair. Its visits are found again if they were dropped."""
        model, visits = self.model, plan.visits
        if visits is None:
            visits = np.maximum(self._chain_of(plan.policy).visits(model.start), 0)
        occupancy = np.zeros(model.pair_count)
        occupancy[plan.policy] = visits
        return occupancy

    def probabilities(self, plan: Plan) -> FloatArray:
        """A plan's policy as a probability for each pair."""
        policy = np.zeros(self.model.pair_count)
        policy[plan.policy] = 1
        return policy

    @property
    def _compiled(self) -> bool:
        return self._large or self._rounds > _UNCOMPILED_ROUNDS

    def _iterate(self, rewards: FloatArray, good_enough: float | None) -> tuple[Plan, bool]:
        """The plan, and whether it is final rather than cut short."""
        model = self.model
        if self._choice is None or self._chain is None:
            self._choice = ending_choice(model) if model.may_loop else model.best_pairs(rewards)
            self._chain = self._chain_of(self._choice)
        largest_reward = max(float(rewards.max()), -float(rewards.min()))
        if largest_reward == 0:
            return self._answer(0.0, np.zeros(model.state_count)), True

        values = self._values
        slack = 1e-3 * largest_reward  # the residual that the next evaluation may leave
        accurate_total = -math.inf
        while True:
            self._rounds += 1
            if model.may_loop or not self._compiled:
                slack = 0.0  # an error in the values could close a loop that gains nothing
            values = self._chain.values(rewards[self._choice], values, slack)
            threshold = self._precision * max(values.max(), -values.min(), largest_reward)
            accurate, total = slack <= threshold, float(values.sum())
            earned = float(model.start @ values)

            choice = self._choice.copy()
            switches, rise = self._improve(rewards, threshold, values, choice)
            if switches and model.may_loop and (stuck := stuck_states(model, choice)).any():
                shares = best_loop(model, choice, stuck, rewards)
                if shares @ rewards[choice] > threshold:
                    return Plan(
                        choice, self._features(choice, shares), ray=True, visits=shares
                    ), True
                choice[stuck] = self._choice[stuck]
                switches = int(np.count_nonzero(choice != self._choice))
            # Each accurate round must raise the values, or it is rounding errors that switch.
            finished = accurate and (not switches or total <= accurate_total)
            if switches and not finished:
                self._choice, self._chain = choice, self._chain_of(choice)
            accurate_total = total if accurate else accurate_total

            error = slack * self._longest if slack else 0.0
            enough = good_enough is not None and earned - error > good_enough
            if finished or enough or (self._run is not None and self._run.stopped):
                self._values = values
                return self._answer(self._bound(values, rise, finished), values.copy()), finished
            slack = max(min(slack, 0.01 * rise) if switches else 0.0, 0.1 * threshold)

    def _improve(
        self, rewards: FloatArray, threshold: float, values: FloatArray, choice: IntArray
    ) -> tuple[int, float]:
        """Improve `values` and `choice` in place. Returns the switches, and the residual left."""
        model = self.model
        if not self._compiled:
            scores = model.action_values(rewards, values)
            best = np.maximum.reduceat(scores, model.first_pair[:-1])
            better = best > scores[choice] + threshold
            if better.any():
                tied = scores >= best[model.pair_state] - 0.5 * threshold
                choice[better] = model.best_pairs(tied)[better]
            rise = max(float((best - values).max()), 0.0)
            values[:] = best
            return int(better.sum()), rise

        from irl_opt.planning.kernels import sweep

        total = 0
        for number in range(_SWEEPS):
            order = self._orders[number % 2]
            switches, rise = sweep(
                *self._arrays, rewards, order, threshold, values, unsigned(choice)
            )
            total += switches
            if not switches:
                break
        return total, rise

    def _bound(self, values: FloatArray, residual: float, finished: bool) -> float | None:
        """d.V plus the most that the Bellman residual can add up to over an episode."""
        bound = float(self.model.start @ values)
        if not self.model.may_loop:
            return bound + residual * self._longest
        # No length bounds an episode here, so only a residual that is rounding error will do.
        return bound if finished else None

    def _answer(self, bound: float | None, values: FloatArray) -> Plan:
        assert self._choice is not None and self._chain is not None
        if self._visits is None or self._visits[0] is not self._chain:
            guess = None if self._visits is None else self._visits[1]
            visits = np.maximum(self._chain.visits(self.model.start, guess), 0)
            self._visits = self._chain, visits, self._features(self._choice, visits)
        _, visits, expectations = self._visits
        return Plan(self._choice, expectations, bound, values=values, visits=visits)

    def _features(self, choice: IntArray, visits: FloatArray) -> FloatArray:
        occupancy = np.zeros(self.model.pair_count)
        occupancy[choice] = visits
        return self.model.features.weigh_rows(occupancy)

    def _chain_of(self, choice: IntArray) -> Chain:
        return Chain(self.model.transitions, self.model.discount, choice, self._compiled)

    @cached_property
    def _longest(self) -> float:
        """A bound on the discounted length of an episode."""
        mdp = self.model.mdp
        by_discount = math.inf if mdp.discount == 1 else float(1 / (1 - mdp.discount))
        return by_discount if mdp.horizon is None else min(by_discount, mdp.horizon + 1)

    @cached_property
    def _orders(self) -> tuple[Any, Any]:
        forward = np.arange(self.model.state_count, dtype=np.uint32)
        return forward[::-1].copy(), forward

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        from irl_opt.planning.kernels import find_stays

        model, moves = self.model, self.model.transitions
        indices = unsigned(model.first_pair), unsigned(moves.offsets), unsigned(moves.columns)
        stays = np.empty(model.pair_count)
        find_stays(*indices, moves.values, model.discount, stays)
        return *indices, moves.values, model.discount, stays
