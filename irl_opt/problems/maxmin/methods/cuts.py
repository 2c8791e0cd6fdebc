"""`cuts`, the fast path: Kelley's cutting-plane method on the weights, with P_F as its oracle.

The master's weights jump about, and cuts made there say little about the optimum. So the oracle is
asked at a point between them and the best weights so far, the stability centre, and at the master's
own only when that finds no cut (in-out separation).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from irl_opt.core.result import Status
from irl_opt.core.tolerances import LP_NOISE
from irl_opt.mdp.planner import Plan
from irl_opt.numerics.arithmetic import FloatArray
from irl_opt.problems.maxmin.game import Candidate, Game
from irl_opt.problems.maxmin.methods.master import Master

# How far from the centre towards the master's weights the oracle is asked. Short games are
# quickest with the whole way, and the longer a game lasts the more a short step pays.
_PLAIN_ROUNDS, _SHORTEST_STEP = 15, 0.15


@dataclass
class _Centre:
    weights: FloatArray
    value: float = math.inf  # the best response's gain there
    response: Plan | None = None

    @property
    def upper_bound(self) -> float:
        return (
            math.inf if self.response is None or self.response.upper_bound is None else self.value
        )


class Cuts:
    def __init__(self, game: Game) -> None:
        self._game, self._master = game, Master(game)

    def solve(self, perturbation: FloatArray | None = None) -> Candidate | None:
        game, master, centre = self._game, self._master, _Centre(self._game.initial_weights)
        if perturbation is not None:
            master.perturb(perturbation)
            if not master.solve():
                return None
        step, status = 1.0, Status.ITERATION_LIMIT
        for number in game.run.rounds(game.settings.rounds):
            between = centre.weights + step * (master.weights - centre.weights)
            before = centre.upper_bound
            plan = self._query(master.weights if step == 1 else between, centre)
            if (violated := master.add(plan)) and not master.solve():
                return None
            if perturbation is None:
                game.run.record(master.value, centre.upper_bound)
            if not violated and step == 1 and not centre.upper_bound < before:
                status = Status.APPROXIMATE if plan.upper_bound is None else Status.STALLED
                break
            if centre.upper_bound - master.value <= game.target_gap(master.value) < math.inf:
                status = Status.STALLED
                break
            stable = violated and centre.response is not None
            step = min(max(_PLAIN_ROUNDS / number, _SHORTEST_STEP), 1) if stable else 1
        if (point := master.mixture()) is None:
            return game.first_candidate()
        return Candidate(point, centre.weights, centre.response, status)

    def _query(self, weights: FloatArray, centre: _Centre) -> Plan:
        """The best response. The weights become the centre if they hold the policies lower."""
        game, shifted = self._game, weights + self._master.shift
        offset, good_enough = float(shifted @ game.baseline), None
        if centre.response is not None:
            # Past this, the weights are no better than the centre, and the cut is deep enough.
            good_enough = max(centre.value, self._master.best_known(weights)) + offset
            good_enough += game.target_gap(good_enough)
        # A response this near to its bound either gives a cut or lowers the upper bound.
        # Weights that come up twice are likely to be the last, and deserve a nearer one.
        share = 0.01 if np.allclose(weights, centre.weights, LP_NOISE, 0) else 0.25
        gap = share * (centre.upper_bound - self._master.value)
        plan = game.policies.best_response(shifted, good_enough, gap)
        earned = float(shifted @ plan.feature_expectations)
        value = (earned if plan.upper_bound is None else plan.upper_bound) - offset
        finished = good_enough is None or earned <= good_enough
        if not plan.ray and finished and value <= centre.value:
            centre.weights, centre.value, centre.response = weights, value, plan
        return plan
