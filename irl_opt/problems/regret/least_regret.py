"""Minimax regret by constraint generation: the master proposes, and the adversary finds fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from irl_opt.core.result import Status
from irl_opt.core.run import Run
from irl_opt.core.tolerances import DEFAULT_TOLERANCE, SPREAD, SUM_ROUNDING
from irl_opt.numerics.arithmetic import Array, Scalar, as_floats
from irl_opt.problems.regret.adversary import Adversary, Witness
from irl_opt.problems.regret.affine_bound import AffineBound, affine_bound, expert_bound
from irl_opt.problems.regret.oracle import FEW_WEIGHTS, RewardOracle
from irl_opt.problems.regret.regret_master import Equilibrium, Master
from irl_opt.sets.policy_set import PolicyPoint, TabularPolicySet

_RESTARTS, _MOST_LOCAL_ROUNDS = 8, 60


@dataclass(frozen=True, eq=False)
class WorstRegret:
    """A policy's worst regret lies between `attained`, against the witness, and `upper`."""

    witness: Witness
    attained: Scalar
    upper: Scalar | None  # None if no finite bound is proven
    affine: Sequence[AffineBound] = ()  # for each group, if the bound is theirs

    @property
    def infinite(self) -> bool:
        return self.witness.is_direction or self.witness.rival.ray


@dataclass(frozen=True, eq=False)
class RegretSolution:
    """With the status `unbounded` it has a `loop` or an infinite `equilibrium`, and no policy."""

    status: Status
    equilibrium: Equilibrium | None = None
    point: PolicyPoint | None = None
    worst: WorstRegret | None = None
    loop: Witness | None = None


class MinimaxRegret:
    """In one world, which must allow some policy. Each group must allow some weights.

    The oracles keep what they learn of P_R, and may be shared with other worlds.
    """

    def __init__(
        self, policies: TabularPolicySet, groups: Sequence[RewardOracle], run: Run
    ) -> None:
        self.policies, self.groups, self.run = policies, groups, run
        self.adversary = Adversary(policies, groups, run)
        self.master = Master(self.adversary, run)
        self.exact = policies.model.arithmetic.exact
        self.free = max(int(np.count_nonzero(g.box[0] < g.box[1])) for g in groups)
        self._random = np.random.default_rng(run.seed)
        for group, oracle in enumerate(groups):
            assert oracle.some_weights is not None
            self.master.add(self.adversary.witness(group, oracle.some_weights))

    def solve(self, experts: Sequence[PolicyPoint] = ()) -> RegretSolution:
        """`experts` are the occupancies of those who act in this world."""
        master, run, local_rounds = self.master, self.run, 0
        while True:
            if loop := next((w for w in master.witnesses if w.rival.ray), None):
                return RegretSolution(Status.UNBOUNDED, loop=loop)
            if (found := master.solve()).infinite:
                return RegretSolution(Status.UNBOUNDED, found)
            # An expert's regret is epsilon all over a side of P_R, so every vertex would be needed.
            for point, worst in self._imitations(found, experts, only_unbeaten=True):
                if self._is_proven(found, point, worst):
                    return RegretSolution(Status.OPTIMAL, found, point, worst)
            expectations = found.point.feature_expectations
            if self.free > FEW_WEIGHTS and local_rounds < _MOST_LOCAL_ROUNDS:
                local_rounds += 1
                if self._search_locally(expectations, [witness for _, witness in found.mixture]):
                    run.record(found.bound, None)
                    continue
            witness = self.adversary.search(expectations, self._level(expectations))
            run.record(found.bound, self.adversary.upper_bound(expectations))
            if witness is None or not self._add(witness, expectations):
                break
        point = self.policies.policy_for(found.point, found.response, rare=True)
        worst = self.worst_regret(point)
        if not (closed := self._is_proven(found, point, worst)):
            point, worst = min(
                [(point, worst), *self._imitations(found, experts)],
                key=lambda one: np.inf if one[1].upper is None else one[1].upper,
            )
            closed = self._is_proven(found, point, worst)
        short = Status.APPROXIMATE if self.adversary.exhausted else Status.STALLED
        return RegretSolution(
            Status.OPTIMAL if closed else run.stopped or short, found, point, worst
        )

    def worst_regret(self, point: PolicyPoint) -> WorstRegret:
        """Of any policy."""
        expectations, adversary = point.feature_expectations, self.adversary
        found = next((w for w in self.master.witnesses if w.rival.ray), None)
        found = found or adversary.search(expectations, self._level(expectations))
        if found is not None and (found.is_direction or found.rival.ray):
            return WorstRegret(found, np.inf, None)
        if found is not None:
            self._add(found, expectations)
        upper, affine = adversary.upper_bound(expectations), list[AffineBound]()
        if not self.exact and (adversary.exhausted or self.run.stopped):
            self._search_locally(expectations, [self._worst_known(expectations)])
            bounds = [
                affine_bound(self.policies, oracle, point, not self.run.stopped)
                for oracle in self.groups
            ]
            affine = [bound for bound in bounds if bound is not None]
            highest = max(bound.value if bound else np.inf for bound in bounds)
            if highest < (np.inf if upper is None else upper):
                upper = highest
            else:
                affine = []
        witness = self._worst_known(expectations)
        lp = self.groups[0].lp
        if lp and witness.regret(expectations) <= self._gap(witness, expectations):
            for sign in 1, -1:  # a regret of 0 is judged beside what the policy can earn
                self.master.add(adversary.witness(0, lp.worst_case(sign * expectations).weights))
            witness = self._worst_known(expectations)
        return WorstRegret(witness, witness.regret(expectations), upper, affine)

    def is_closed(self, lower: Scalar, worst: WorstRegret, expectations: Array) -> bool:
        allowed = 0 if self.exact else self.run.tolerance * worst.witness.scale(expectations)
        return worst.upper is not None and bool(worst.upper - max(lower, 0) <= allowed)

    def _is_proven(self, found: Equilibrium, point: PolicyPoint, worst: WorstRegret) -> bool:
        expectations = point.feature_expectations
        closed = self.is_closed(found.bound, worst, expectations)
        return closed and not self._cancels(worst, expectations)

    def _imitations(
        self, found: Equilibrium, experts: Sequence[PolicyPoint], only_unbeaten: bool = False
    ) -> Iterator[tuple[PolicyPoint, WorstRegret]]:
        """The experts' own policies, or those whose known regret is within the lower bound."""
        for expert in experts:
            expectations = expert.feature_expectations
            witness = self._worst_known(expectations)
            beaten = witness.regret(expectations) > found.bound + self._gap(witness, expectations)
            if beaten and only_unbeaten:
                continue
            point = self.policies.policy_for(expert, found.response, rare=True)
            bounds = [b for g in self.groups if (b := expert_bound(self.policies, g, point))]
            if len(bounds) == len(self.groups):
                attained = witness.regret(point.feature_expectations)
                yield point, WorstRegret(witness, attained, max(b.value for b in bounds), bounds)

    def _cancels(self, worst: WorstRegret, expectations: Array) -> bool:
        """Whether the two returns are so large that their rounding hides the regret, or a step."""
        if self.exact:
            return False
        returns = float(np.abs(worst.witness.weights) @ np.abs(expectations))
        resolved = self.run.tolerance * max(worst.attained, self.groups[0].units.reward)
        return bool(SUM_ROUNDING * returns > resolved)

    def _worst_known(self, expectations: Array) -> Witness:
        """Of those that tie, the one that best shows the scale: not near 0, nor at a wide bound."""
        known = [w for w in self.master.witnesses if not w.is_direction and not w.rival.ray]
        regrets = [witness.regret(expectations) for witness in known]
        tied = [
            witness
            for witness, regret in zip(known, regrets, strict=True)
            if regret >= max(regrets) - self._gap(witness, expectations)
        ]
        reach = SPREAD * self.groups[0].units.weights
        usual = [witness for witness in tied if np.all(np.abs(as_floats(witness.weights)) <= reach)]
        return (max if usual else min)(usual or tied, key=lambda w: w.scale(expectations))

    def _gap(self, witness: Witness, expectations: Array) -> Scalar:
        """What the search aims for: well inside the tolerance, unless that is loose."""
        share = 0.01 if self.run.tolerance <= 10 * DEFAULT_TOLERANCE else 0.3
        return 0 if self.exact else share * self.run.tolerance * witness.scale(expectations)

    def _level(self, expectations: Array) -> Scalar:
        """A witness counts if it shows more regret than this."""
        worst = self._worst_known(expectations)
        return worst.regret(expectations) + self._gap(worst, expectations)

    def _add(self, witness: Witness, expectations: Array) -> bool:
        """False if it is nothing new."""
        if witness.is_direction or witness.rival.ray:
            new = all(known.rival is not witness.rival for known in self.master.witnesses)
        else:
            new = bool(witness.regret(expectations) > self._level(expectations))
        if new:
            self.master.add(witness)
        return new

    def _search_locally(self, expectations: Array, starts: list[Witness]) -> bool:
        """Climb from these witnesses and, if that finds nothing, from random vertices."""
        ascend = self.adversary.ascend
        tops = [ascend(start, expectations) for start in starts if not start.is_direction]
        if sum(self._add(top, expectations) for top in tops):
            return True
        for group, oracle in enumerate(self.groups):
            for _ in range(_RESTARTS):
                if oracle.lp is None or not self.adversary.may_ascend:
                    break
                direction = self._random.normal(size=len(expectations)) / oracle.units.weights
                start = self.adversary.witness(group, oracle.lp.worst_case(direction).weights)
                if self._add(ascend(start, expectations), expectations):
                    return True
        return False
