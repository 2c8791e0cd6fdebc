"""The worst regret of one policy: max over w in P_R of best(w) - w.mu.

That function is convex, so over a polyhedron around P_R it peaks at a vertex. The vertex with the
highest bound is planned for, or cut off, until it is consistent (Hoffman's outer approximation).
A new vertex inherits a bound from the ends of its edge, so most need no planning. The polyhedron
and the bounds on best(w) serve every later policy.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from irl_opt.core.run import Run
from irl_opt.core.tolerances import GAIN_ROUNDING, REGRET_TERMS
from irl_opt.mdp.planner import Plan
from irl_opt.numerics.arithmetic import Array, BoolArray, Scalar, as_floats
from irl_opt.numerics.double_description import DoubleDescription, orthants
from irl_opt.problems.regret.oracle import Halfspace, RewardOracle
from irl_opt.problems.regret.responses import respond
from irl_opt.sets.policy_set import TabularPolicySet

# Past these the search gives up: a minute or two of work, and a certificate of 250 MB at most.
MOST_VERTICES, MOST_PLANS, MOST_VALUES = 400_000, 20_000, 10_000_000
_MOST_CHOICES = 200_000_000  # states times steps times plans: 1 GB
_MOST_CORNERS = 14  # a box with more sides has too many corners to plan for
_MOST_ASCENTS, _CUTS_PER_WEIGHT = 20, 400


@dataclass(frozen=True, eq=False)
class Witness:
    """Consistent weights, or a direction in which they go on for ever, and the best response."""

    group: int
    weights: Array
    rival: Plan
    is_direction: bool = False

    def regret(self, expectations: Array) -> Scalar:
        return (self.rival.feature_expectations - expectations) @ self.weights

    def scale(self, expectations: Array) -> float:
        """What the regret is made of."""
        rival, own = as_floats(self.rival.feature_expectations), as_floats(expectations)
        terms = np.abs(rival - own) + REGRET_TERMS * (np.abs(rival) + np.abs(own))
        return float(terms @ np.abs(as_floats(self.weights)))


class OuterApproximation:
    """Of one group's weights in one orthant, with an upper bound on best(w) at each vertex."""

    def __init__(self, group: int, lower: Array, upper: Array) -> None:
        self.group, self.polyhedron = group, DoubleDescription(lower, upper)
        self.cuts: list[Halfspace | int] = []  # a number stands for that weight's bound
        self.plans: dict[int, Plan] = {}  # by vertex
        self._all_bounds = [self.polyhedron.far] * len(self.polyhedron.vertices)
        self._bounds = self.polyhedron.arithmetic.array(self._all_bounds)  # of the current ones

    def cut(self, by: Halfspace | int) -> None:
        polyhedron, bounds, first = self.polyhedron, self._all_bounds, len(self._all_bounds)
        kept = (
            polyhedron.cut_to_bound(by)
            if isinstance(by, int)
            else polyhedron.cut(by.normal, by.offset)
        )
        if kept.all():
            return
        self.cuts.append(by)
        bounds += [
            polyhedron.interpolated(n, bounds) for n in range(first, len(polyhedron.vertices))
        ]
        self._bounds = np.append(self._bounds[kept], np.array(bounds[first:], self._bounds.dtype))

    def record(self, place: int, plan: Plan) -> None:
        number = int(self.polyhedron.current[place])
        self.plans[number] = plan
        if plan.upper_bound is not None and not plan.ray:
            self._bounds[place] = self._all_bounds[number] = plan.upper_bound

    def prune(self) -> None:
        """Keep only the plans from which the current vertices have their bounds."""
        vertices, needed = self.polyhedron.vertices, set(self.polyhedron.current.tolist())
        kept = {}
        for number in reversed(range(len(vertices))):
            if number in needed:
                if (plan := self.plans.get(number)) is not None:
                    kept[number] = plan
                if plan is None or plan.ray:
                    needed.update(parent for parent, _ in vertices[number].parents)
        self.plans = kept

    def regrets(self, expectations: Array) -> Array:
        """An upper bound at each current vertex. Along a ray it is plus or minus infinity."""
        polyhedron = self.polyhedron
        rays: BoolArray = polyhedron.is_ray
        regrets = self._bounds - polyhedron.points @ expectations
        regrets[~(self._bounds < polyhedron.far)] = polyhedron.far
        if rays.any():
            terms = np.abs(polyhedron.points[rays]) @ np.abs(expectations)
            noise = 0 if polyhedron.arithmetic.exact else GAIN_ROUNDING * terms
            regrets[rays] = np.where(regrets[rays] > noise, polyhedron.far, -polyhedron.far)
        return regrets


class Adversary:
    def __init__(
        self, policies: TabularPolicySet, groups: Sequence[RewardOracle], run: Run
    ) -> None:
        self.policies, self.groups, self._run = policies, groups, run
        self.parts: list[OuterApproximation] = []
        self.complete = False  # whether the parts cover P_R
        self.exhausted = False  # whether the search has used up its budget
        # Over a horizon the certificate holds no values, so only the policies take up memory.
        most = _MOST_CHOICES if policies.model.staged else MOST_VALUES
        self._planned, self._most_kept = 0, most // policies.model.state_count + 100
        self._most_cuts = self._cuts() + _CUTS_PER_WEIGHT * policies.size * len(groups)

    @property
    def may_ascend(self) -> bool:
        """Large experts make P_R nearly round, and each LP over it then takes dozens of cuts."""
        return self._cuts() < self._most_cuts and not self._run.stopped

    def witness(self, group: int, weights: Array) -> Witness:
        weights = np.clip(weights, *self.groups[group].box)
        return Witness(group, weights, self.respond(weights))

    def respond(self, weights: Array) -> Plan:
        return respond(self.policies.best_response, weights, self.groups[0].units)

    def ascend(self, start: Witness, expectations: Array) -> Witness:
        """A local maximum of the regret, by turns over the weights and over the rival."""
        best, lp = start, self.groups[start.group].lp
        for _ in range(_MOST_ASCENTS):
            if lp is None or best.rival.ray or not self.may_ascend:
                break
            gains = best.rival.feature_expectations - expectations
            weights = lp.worst_case(-gains).weights
            if gains @ (weights - best.weights) <= self._run.tolerance * best.scale(expectations):
                break
            best = self.witness(start.group, weights)
        return best

    def upper_bound(self, expectations: Array) -> Scalar | None:
        """On the worst regret, as far as the search has come. None if it is infinite."""
        if not self.complete or (highest := self._highest(expectations)) is None:
            return None
        return highest[0] if highest[0] < highest[1].polyhedron.far else None

    def search(self, expectations: Array, level: Scalar) -> Witness | None:
        """The worst vertex. None if no regret is above `level`, or if the search must stop."""
        if not self.complete and not self.exhausted:
            self.parts = []
            self.complete = all(self._may_go_on() for _ in self._enclose())
        while self.complete and self._may_go_on() and (highest := self._highest(expectations)):
            regret, part, place = highest
            if regret <= level:
                break
            polyhedron, oracle = part.polyhedron, self.groups[part.group]
            weights, ray = polyhedron.points[place].copy(), bool(polyhedron.is_ray[place])
            plan = part.plans.get(int(polyhedron.current[place]))
            if plan is None:  # even if it must go: the new vertices inherit its bound
                plan, staged = self.respond(weights), self.policies.model.staged
                part.record(place, self.policies.compact(plan) if staged else plan)
                self._planned += 1
            elif cut := oracle.separate(weights, ray, polyhedron):
                part.cut(cut)
            else:
                return Witness(part.group, weights, plan, ray)
        return None

    def _enclose(self) -> Iterator[None]:
        """Cut each orthant down to the stated rows and the box, pausing after each step."""
        for group, oracle in enumerate(self.groups):
            lower, upper = oracle.box
            free = int(np.count_nonzero(lower < upper))
            rows = oracle.rewards.stated
            self.exhausted = len(oracle.split) > _MOST_CORNERS / 2 or free > (
                _MOST_CORNERS**2
                if any(np.count_nonzero(row.coefficients != 0) >= free for row in rows)
                else _MOST_CORNERS
            )
            yield
            for box in orthants(lower, upper, oracle.split):
                self.parts.append(part := OuterApproximation(group, *box))
                cuts: list[Halfspace | int] = [*oracle.stated(part.polyhedron)]
                for cut in cuts + part.polyhedron.free.tolist():
                    part.cut(cut)
                    yield

    def _highest(self, expectations: Array) -> tuple[Scalar, OuterApproximation, int] | None:
        found = []
        for part in self.parts:
            if not part.polyhedron.is_ray.all():  # with no vertex it is empty
                place = int(np.argmax(regrets := part.regrets(expectations)))
                found.append((regrets[place], part, place))
        return max(found, key=lambda one: one[0], default=None)

    def _may_go_on(self) -> bool:
        # The work on a vertex grows with the square of the dimension.
        vertices = sum(
            len(p.polyhedron.vertices) * max(len(p.polyhedron.free), 7) ** 2 for p in self.parts
        )
        if not self.exhausted and self._kept() > 1.25 * self._most_kept:
            for part in self.parts:
                part.prune()
            self.exhausted = self._kept() > self._most_kept
        self.exhausted |= vertices > MOST_VERTICES * 7**2 or self._planned > MOST_PLANS
        return not self.exhausted and not self._run.stopped

    def _kept(self) -> int:
        return sum(len(part.plans) for part in self.parts)

    def _cuts(self) -> int:
        return sum(len(oracle.lp.rewards.cuts) for oracle in self.groups if oracle.lp)
