"""`cuts`, the fast path: a cutting-plane method on the weights, with the planner as its oracle.

    minimise t    over w in P_R    with t >= w.(mu_j - baseline) for the policies j found so far

This master LP has about k columns however large the world is. Its duals mix the policies.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from irl_opt.core.numbers import FloatArray
from irl_opt.core.result import Status
from irl_opt.core.sparse import Sparse
from irl_opt.maxmin.game import Candidate, Game
from irl_opt.planning.planner import Plan
from irl_opt.programs.program import Rows, Solution

_KEPT_STATES = 100_000  # in larger worlds, a policy's visits are found again rather than stored


class Cuts:
    def __init__(self, game: Game) -> None:
        self._game = game
        self._master = game.adversary()
        self._plans: list[Plan] = []
        self._gains = np.empty((0, len(game.baseline)))  # mu_j - baseline, or a loop's features
        assert game.opening_weights is not None
        self._weights = game.opening_weights

    def solve(self, tilt: FloatArray | None = None) -> Candidate | None:
        game = self._game
        shift = np.zeros(len(game.baseline)) if tilt is None else tilt
        self._hold(shift)
        weights, response = self._weights, None
        lower, upper = -math.inf, math.inf
        shares, status = None, Status.ITERATION_LIMIT
        if self._plans:
            if not (solution := self._solve_master()).solved:
                self._hold(None)
                return None
            weights, lower, shares = (
                solution.values["w"],
                solution.objective,
                solution.duals["plans"],
            )

        for _ in game.run.rounds(game.settings.rounds):
            query = weights + shift
            known = self._best_known(query)
            good_enough = None
            if math.isfinite(known):
                good_enough = known + query @ game.baseline + game.target_gap(known)
            plan = game.planner.plan(query, good_enough)
            if plan.upper_bound is not None and plan.upper_bound - query @ game.baseline < upper:
                upper = plan.upper_bound - query @ game.baseline
                self._weights, response = weights, plan

            if self._is_news(plan, query, known):
                self._add(plan, shift)
                if not (solution := self._solve_master()).solved:
                    self._hold(None)
                    return None
                weights = solution.values["w"]
                if not all(plan.ray for plan in self._plans):
                    lower, shares = solution.objective, solution.duals["plans"]
            else:
                status = Status.STALLED if plan.upper_bound is not None else Status.APPROXIMATE
                if response is None or plan.upper_bound is None:
                    self._weights, response = weights, None if plan.ray else plan
            if tilt is None:
                game.run.record(lower, upper)
            if (
                status is not Status.ITERATION_LIMIT
                or upper - lower <= game.target_gap(lower) < math.inf
            ):
                break

        self._hold(None)
        if shares is None:  # stopped with nothing but loops
            return Candidate.mixing(np.ones(1), [game.planner.plan(0 * weights)], weights)
        final = status is Status.STALLED or not game.run.stopped
        return Candidate.mixing(
            shares, self._plans, self._weights, response if final else None, status
        )

    def _solve_master(self) -> Solution:
        self._master.session.set_costs(t=float(not all(plan.ray for plan in self._plans)))
        return self._master.solve()

    def _best_known(self, weights: FloatArray) -> float:
        policies = [not plan.ray for plan in self._plans]
        return float((self._gains[policies] @ weights).max(initial=-math.inf))

    def _is_news(self, plan: Plan, weights: FloatArray, known: float) -> bool:
        """Whether the plan beats the rows that the master has. A loose solver may violate those."""
        game = self._game
        if plan.ray:
            loops = self._gains[[other.ray for other in self._plans]]
            return not any(np.allclose(loop, plan.feature_expectations, 1e-9, 0) for loop in loops)
        earned = float(weights @ (plan.feature_expectations - game.baseline))
        return earned > known + 0.5 * game.target_gap(earned)

    def _add(self, plan: Plan, shift: FloatArray) -> None:
        gains = plan.feature_expectations - (0 if plan.ray else self._game.baseline)
        small = plan.visits is None or plan.ray or len(plan.visits) <= _KEPT_STATES
        self._plans.append(replace(plan, values=None, visits=plan.visits if small else None))
        self._gains = np.vstack([self._gains, gains])
        terms = {"t": Sparse.identity(1) * (not plan.ray), "w": Sparse.from_dense(-gains)}
        self._master.session.add_rows(Rows("plans", terms, ">=", np.array([gains @ shift])))

    def _hold(self, shift: FloatArray | None) -> None:
        """Set the rows for weights shifted by a tilt or, for None, let the adversary off them.

        That a loop of the world must not gain is a condition on the upper bound, not part of P_R.
        """
        if self._plans:
            loops = np.array([plan.ray for plan in self._plans])
            bounds = self._gains @ shift if shift is not None else None
            if bounds is None:
                if not loops.any():
                    return
                slackest = [self._game.rewards.least_in_box(-gains) for gains in self._gains]
                bounds = np.where(loops, 2 * np.minimum(slackest, 0) - self._game.largest_reward, 0)
            self._master.session.set_rhs("plans", bounds)
