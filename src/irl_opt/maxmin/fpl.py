"""`fpl`: Algorithm 3. Agent and adversary each follow the perturbed leader.

    mu_t = the planner's answer to    w_1 + ... + w_(t-1) + p_t
    w_t  = the consistent weights with the least    w.(mu_1 + ... + mu_(t-1) + q_t)

The answer is a uniform mixture of the agent's policies. Its worst case is a lower bound, and the
best response to the adversary's mean is an upper one, so the gap is measured as the run goes.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from irl_opt.core.numbers import FloatArray
from irl_opt.core.result import Status
from irl_opt.core.run import DEFAULT_TOLERANCE
from irl_opt.maxmin.adversary import Adversary
from irl_opt.maxmin.game import Candidate, Game
from irl_opt.maxmin.moves import Moves
from irl_opt.maxmin.nearest import NUDGES, against
from irl_opt.planning.planner import Plan

USUAL_ROUNDS, MOST_ROUNDS = 1000, 50_000
USUAL_GAP = 0.01  # unless told otherwise, play on after the usual rounds until this is proven
RISK = 0.05  # Theorem 2's xi


def theorem_2_bound(features: int, rounds: int, risk: float = RISK) -> float:
    """What the mixture may lose, with probability 1 - 2 risk, in the paper's units."""
    return features**2 * (6 + 4 * math.sqrt(math.log(1 / risk))) / math.sqrt(rounds)


class _Unbounded(Exception):
    """Some loop gains under all the consistent weights."""


class Fpl:
    def __init__(self, game: Game) -> None:
        self._game, rewards = game, game.rewards
        self._adversary = Adversary(game)
        self._random = np.random.default_rng(game.run.seed)
        self._as_printed = game.settings.perturbation == "paper"
        self._limit = game.settings.rounds or (USUAL_ROUNDS if self._as_printed else MOST_ROUNDS)
        # The paper takes weights and features to be at most 1; these are their real sizes.
        self._weight_size = float(np.abs([rewards.lower, rewards.upper]).max())
        self._feature_size = float(rewards.largest_features.max())

        self._weights, self._gains = Moves(len(game.baseline)), Moves(len(game.baseline))
        self._played: list[Plan] = []
        self._distinct: dict[bytes, Plan] = {}
        self._lower, self._upper = -math.inf, math.inf
        self._mixture: list[tuple[float, Plan]] = []
        self._mixed_rounds = 0, 0
        assert game.opening_weights is not None
        self._holding = game.opening_weights  # the weights that give the upper bound
        self._response: Plan | None = None

    def solve(self, tilt: FloatArray | None = None) -> Candidate | None:
        try:
            self._play()
        except _Unbounded:
            return None
        game, rounds = self._game, len(self._played)
        shares, plans = zip(*self._mixture, strict=True)
        candidate = Candidate.mixing(
            np.array(shares), plans, self._holding, self._response, Status.APPROXIMATE
        )
        bound = theorem_2_bound(len(game.baseline), rounds)
        details = {
            "rounds": rounds,
            "mixed_rounds": list(self._mixed_rounds),
            "perturbation": game.settings.perturbation,
            "gap": max(self._upper - self._lower, 0.0) if self._upper < math.inf else None,
            "theorem_2_bound": bound * self._weight_size * self._feature_size,
            "theorem_2_confidence": 1 - 2 * RISK,
        }
        return replace(candidate, details=details)

    def _play(self) -> None:
        self._weights.add(self._holding)
        measured = 0
        for number in self._game.run.rounds(self._limit):
            plan = self._plan(self._leader(self._weights, self._weight_size))
            gains = plan.feature_expectations - self._game.baseline
            past = self._leader(self._gains, self._feature_size) if self._played else gains
            self._weights.add(self._respond(past)[0])
            self._gains.add(gains)
            key = gains.tobytes()
            self._played.append(self._distinct.setdefault(key, self._game.slimmed(plan)))
            if number >= min(1.25 * measured, measured + 500) or number == USUAL_ROUNDS:
                measured = number
                self._measure()
                if self._close_enough():
                    return
        if measured < len(self._played):
            self._measure()

    def _leader(self, moves: Moves, size: float) -> FloatArray:
        """The other side's perturbed total, as a mean: that changes no best response."""
        count = len(moves.total)
        if self._as_printed:
            reach = size * count * math.sqrt(self._limit)  # 1 / delta
            return (moves.total + self._random.uniform(0, reach, count)) / len(moves)
        return moves.forecast(self._random.uniform(-1, 1, count))

    def _plan(self, weights: FloatArray) -> Plan:
        """The best policy, for weights moved just enough that no loop gains."""
        game = self._game
        if not self._as_printed:
            weights = np.clip(weights, game.rewards.lower, game.rewards.upper)
        nudges = list(NUDGES)
        while True:
            weights = self._adversary.without_gain(weights)
            plan = game.planner.plan(weights)
            if not plan.ray:
                return plan
            is_news = self._bar(plan)
            if game.run.stopped or not (is_news or nudges):
                return game.planner.plan(0 * weights)
            if not is_news:
                weights = against(plan, weights, game.rewards.units, nudges.pop(0))

    def _bar(self, loop: Plan) -> bool:
        """Bar a loop, and forget the adversary's moves that let it gain."""
        if not self._adversary.bar(loop):
            return False
        features = loop.feature_expectations
        rounding = 1e-12 * self._game.rewards.size_of(features)
        self._weights.keep(self._weights.table @ features <= rounding)
        if not len(self._weights):
            self._weights.add(self._respond(features)[0])
        return True

    def _respond(self, gains: FloatArray) -> tuple[FloatArray, FloatArray]:
        answer = self._adversary.respond(gains)
        if answer is None:
            raise _Unbounded
        return answer

    def _measure(self) -> None:
        self._measure_upper()
        self._measure_lower()
        proven = None if self._response is None else self._response.upper_bound
        offset = float(self._holding @ self._game.baseline)
        self._game.run.record(self._lower, None if proven is None else proven - offset)

    def _measure_lower(self) -> None:
        gains = self._gains
        stretch = slice(0, len(gains)) if self._as_printed else gains.best_stretch(self._weights, 1)
        mean = gains.table[stretch].mean(axis=0)
        weights, amounts = self._respond(mean)
        self._weights.remember(weights)
        if weights @ mean > self._lower or self._as_printed:
            self._lower, self._mixed_rounds = (
                float(weights @ mean),
                (stretch.start + 1, stretch.stop),
            )
            counts = Counter(self._played[stretch])
            self._mixture = [(count / counts.total(), plan) for plan, count in counts.items()]
            self._mixture += zip(amounts.tolist(), self._adversary.loops, strict=True)

    def _measure_upper(self) -> None:
        game, moves = self._game, self._weights
        stretch = slice(None) if self._as_printed else moves.best_stretch(self._gains, -1)
        weights = np.clip(moves.table[stretch].mean(axis=0), game.rewards.lower, game.rewards.upper)
        plan = game.planner.plan(weights)
        if plan.ray:
            self._bar(plan)
            return
        gains = plan.feature_expectations - game.baseline
        self._gains.remember(gains)
        if self._response is not None:  # an inexact planner may since have found better
            self._upper = max(self._upper, float((self._gains.table @ self._holding).max()))
        earned = float(weights @ gains)
        if earned < self._upper and (self._response is None or not game.run.stopped):
            self._upper, self._holding, self._response = earned, weights, plan

    def _close_enough(self) -> bool:
        game, gap = self._game, self._upper - self._lower
        if gap <= 0.9 * game.run.allowed_gap(self._lower, game.typical_reward):
            return True
        if game.settings.rounds or game.run.tolerance != DEFAULT_TOLERANCE:
            return False
        size = max(min(abs(self._lower), abs(self._upper)), 0.01 * game.typical_reward)
        return len(self._played) >= USUAL_ROUNDS and gap <= USUAL_GAP * size
