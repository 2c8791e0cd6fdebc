"""P_F, the polyhedron of the policies' feature expectations.

Methods see the world through this alone. With discount 1 it may be unbounded: its rays are loops,
and a best response is a ray if the weights make one gain.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.run import Run
from irl_opt.core.tolerances import LP_NOISE, MIXTURE_NOISE, OCCUPANCY_ROUNDING, PAIR_PREFERENCE
from irl_opt.mdp.model import Model
from irl_opt.mdp.planner import Plan, Planner
from irl_opt.mdp.scale import largest_by_column
from irl_opt.numerics.arithmetic import Array, FloatArray
from irl_opt.numerics.sparse import Sparse
from irl_opt.numerics.vectors import pack
from irl_opt.planning.tabular.evaluation import occupancy_of
from irl_opt.planning.tabular.policy_iteration import TabularPlanner
from irl_opt.programs.program import Rows, Solution, Variables
from irl_opt.sets.entering_loops import entering_occupancy
from irl_opt.sets.evidence import Blocks
from irl_opt.sets.optimality import bellman_blocks, values_entry
from irl_opt.sets.units import Units

_KEPT_STATES = 10_000  # in larger worlds, a policy's visits are found again rather than stored
Weighted: TypeAlias = Sequence[tuple[float, Plan]]


@dataclass(frozen=True, eq=False)
class PolicyPoint:
    """A point of P_F, as a mixture of plans or as an occupancy, and perhaps as a policy."""

    feature_expectations: FloatArray
    mixture: Weighted = ()  # the weights of the plans that are not rays sum to 1
    occupancy: FloatArray | None = None
    policy: FloatArray | None = None  # a probability for each pair

    @classmethod
    def mixing(cls, weights: FloatArray, plans: Sequence[Plan]) -> PolicyPoint:
        """From mixture weights as a solver gives them: a little below 0, or not summing to 1."""
        # A tiny weight still counts if its policy is very much longer than the others.
        sizes = np.abs([plan.feature_expectations for plan in plans]).max(axis=1)
        counts = np.maximum(weights, weights * sizes / (np.abs(weights) @ sizes or 1))
        used = [(weights[j], plans[j]) for j in np.flatnonzero(counts > MIXTURE_NOISE).tolist()]
        total = sum(weight for weight, plan in used if not plan.ray)
        mixture = [(float(weight / total), plan) for weight, plan in used]
        return cls(np.sum([x * plan.feature_expectations for x, plan in mixture], axis=0), mixture)


class Clash(NamedTuple):
    """Side constraints that leave P_F empty."""

    names: list[str]
    certificate: Mapping[str, object]


class PolicySet:
    """As far as a planner reveals it. `TabularPolicySet` also knows the transitions."""

    model: Model | None = None

    def __init__(self, planner: Planner, size: int) -> None:
        self.planner, self.size = planner, size

    @property
    def has_rays(self) -> bool | None:
        """None if that is not known."""
        return None

    @cached_property
    def clash(self) -> Clash | None:
        """None unless the set is empty."""
        return None

    def best_response(
        self, weights: FloatArray, good_enough: float | None = None, gap: float = 0.0
    ) -> Plan:
        """The best policy, or a ray that gains.

        It may instead be one that earns more than `good_enough`, or is within `gap` of its bound.
        """
        return self.planner.plan(weights, good_enough)

    def proper(self, plan: Plan) -> Plan:
        """This plan or, if it is a ray, some policy that ends."""
        return self.best_response(np.zeros(self.size)) if plan.ray else plan

    def compact(self, plan: Plan) -> Plan:
        """The plan without the arrays that would fill the memory if thousands were kept."""
        small = plan.visits is None or plan.ray or len(plan.visits) <= _KEPT_STATES
        return replace(plan, values=None, visits=plan.visits if small else None)

    def policy_for(self, point: PolicyPoint, fallback: Plan, rare: bool = False) -> PolicyPoint:
        """A policy for the point, evaluated afresh. It cannot earn loops that it never enters.

        `fallback` acts where the point never goes. With `rare`, even the rarest visits are counted.
        """
        mixture = [(weight, plan) for weight, plan in point.mixture if not plan.ray]
        return PolicyPoint(
            np.sum([x * p.feature_expectations for x, p in mixture], axis=0), mixture
        )

    def entering(self, point: PolicyPoint, run: Run) -> PolicyPoint | None:
        """The same point, as an occupancy that enters every loop in which it circles."""
        return None

    def magnitudes(self, point: PolicyPoint) -> tuple[FloatArray, FloatArray]:
        """A policy's expected total of each |feature|, and the most of each in one step."""
        totals = np.sum(
            [x * np.abs(plan.feature_expectations) for x, plan in point.mixture], axis=0
        )
        return totals, totals

    def is_only_best(self, plan: Plan, weights: FloatArray, allowed: float) -> bool:
        """Whether every other policy is known to lose more than `allowed` in some state."""
        return False

    def tabular(self, use: str) -> TabularPolicySet:
        raise InputError(f"{use} needs the world's transitions; use the method cuts")


class TabularPolicySet(PolicySet):
    """On a known model. In rationals it offers its blocks alone."""

    model: Model
    planner: TabularPlanner

    def __init__(self, model: Model, run: Run | None = None) -> None:
        super().__init__(TabularPlanner(model, run), model.features.width)
        self.model = model

    @property
    def has_rays(self) -> bool:
        return self.model.may_loop

    def tabular(self, use: str) -> TabularPolicySet:
        return self

    def value_blocks(self, units: Units) -> Blocks:
        """An LP whose minimum is the best return under `w`. Its duals are an occupancy."""
        return bellman_blocks(self.model, "", units.reward_in(self.model), cost=self.model.start)

    def occupancy_blocks(self, feature_units: FloatArray) -> Blocks:
        """Occupancies `x` and their feature expectations `mu`."""
        model, size = self.model, self.size
        variables = [
            Variables("x", model.pair_count, lower=np.zeros(model.pair_count)),
            Variables("mu", size, unit=feature_units),
        ]
        totals = {"mu": Sparse.identity(size), "x": -model.features.T}
        rows = [
            Rows("flow", {"x": model.bellman.T}, "==", model.start),
            Rows("totals", totals, "==", np.zeros(size)),
        ]
        return Blocks(variables, rows)

    def point_of(self, solution: Solution) -> PolicyPoint:
        """The point in a solution of either kind of blocks."""
        occupancy = solution.values["x"] if "x" in solution.values else solution.duals["bellman"]
        return PolicyPoint(self.model.features.rmatvec(occupancy), occupancy=occupancy)

    def pair_rewards(self, weights: FloatArray, units: Units) -> FloatArray:
        """Fw, less a tiny irregular cost, lest rounding choose among routes with equal features."""
        irregular = np.random.default_rng(0).random(self.model.pair_count)
        preference = PAIR_PREFERENCE * units.reward_in(self.model)
        return self.model.features @ weights - preference * irregular

    def occupancy(self, plan: Plan) -> FloatArray:
        return self.planner.occupancy(plan)

    def policy_for(self, point: PolicyPoint, fallback: Plan, rare: bool = False) -> PolicyPoint:
        model, fallback = self.model, self.proper(fallback)
        policy, mixture = model.choosing(self.greedy(fallback).policy), point.mixture
        if len(mixture) == 1 and _same_policy(mixture[0][1], fallback):
            occupancy = None if rare else self.occupancy(fallback)
        elif point.occupancy is None:
            if model.state_count > _KEPT_STATES:  # each plan's visits must be found again
                mixture = basic_mixture(mixture)
            mixed = sum((x * self.occupancy(plan) for x, plan in mixture), 0 * policy)
            policy = policy_from(model, mixed, policy, OCCUPANCY_ROUNDING)
            # A mixture's occupancy is its policy's, unless it has loops that it never enters.
            occupancy = None if rare or model.may_loop else mixed
        else:
            policy, occupancy = policy_from(model, point.occupancy, policy), None
        if occupancy is None:
            occupancy = occupancy_of(model, policy)
        return PolicyPoint(model.features.rmatvec(occupancy), (), occupancy, policy)

    def entering(self, point: PolicyPoint, run: Run) -> PolicyPoint | None:
        occupancy = entering_occupancy(self.model, point.feature_expectations, run)
        return None if occupancy is None else PolicyPoint(point.feature_expectations, (), occupancy)

    def magnitudes(self, point: PolicyPoint) -> tuple[FloatArray, FloatArray]:
        assert point.occupancy is not None
        features, occupancy = self.model.features, point.occupancy
        return abs(features).rmatvec(occupancy), largest_by_column(features, occupancy != 0)

    def is_only_best(self, plan: Plan, weights: FloatArray, allowed: float) -> bool:
        model = self.model
        if plan.values is None or plan.visits is None:
            return False
        tied = self.reduced_costs(plan, weights) <= allowed
        tied[plan.policy] = False
        return not np.any(plan.visits[model.pair_state[tied]] > 10 * OCCUPANCY_ROUNDING)

    def allows(self, occupancy: FloatArray) -> bool:
        """Whether it meets the side constraints."""
        return True

    def reduced_costs(self, plan: Plan, weights: FloatArray) -> FloatArray:
        """For each pair, what a unit of its occupancy loses against this best response."""
        model, values = self.planner.model, self.greedy(plan).values
        assert values is not None
        return values[model.pair_state] - model.action_values(model.features @ weights, values)

    def certificate(self, plan: Plan, weights: FloatArray) -> Mapping[str, object]:
        """The entries which prove that no policy earns more than this best response."""
        values = plan.values
        if values is None and not self.model.staged:
            values = TabularPlanner(self.model).plan(weights).values
        return {"values": values_entry(self.model, values)}

    def exact_certificate(self, solution: Mapping[str, Array]) -> Mapping[str, object]:
        """The same, from the values of the variables of `value_blocks`."""
        return {"values": pack(solution["V"])}

    def greedy(self, plan: Plan) -> Plan:
        """The deterministic plan whose values bound this best response."""
        return plan

    def prices(self, plan: Plan) -> Mapping[str, FloatArray]:
        """The values, for this best response, of the variables of `value_blocks` other than V."""
        return {}


def basic_mixture(mixture: Weighted) -> Weighted:
    """The same feature expectations from at most k + 1 of the plans (Caratheodory's theorem)."""
    columns = np.array([[*plan.feature_expectations, not plan.ray] for _, plan in mixture]).T
    if len(mixture) <= 2 * len(columns):
        return mixture
    from scipy.optimize import nnls

    weights = np.array([x for x, _ in mixture])
    sizes = np.abs(columns) @ weights
    rows = columns[sizes > 0] / sizes[sizes > 0, None]
    basic, residual = nnls(rows, rows @ weights, maxiter=100 * len(mixture))
    if residual > MIXTURE_NOISE:
        return mixture
    return [(float(basic[j]), mixture[j][1]) for j in np.flatnonzero(basic).tolist()]


def _same_policy(one: Plan, other: Plan) -> bool:
    return isinstance(one.policy, np.ndarray) and np.array_equal(one.policy, other.policy)


def policy_from(
    model: Model, occupancy: FloatArray, otherwise: FloatArray, noise: float = LP_NOISE
) -> FloatArray:
    """x(s, a) / x(s), or the policy `otherwise` where x(s) is noise. That one must surely end."""
    policy = model.policy_with(np.where(occupancy > noise, occupancy, 0), otherwise)
    if model.may_loop:  # an occupancy can circle in a loop that it never enters
        policy = np.where(model.never_ending(policy)[model.pair_state], otherwise, policy)
    return policy
