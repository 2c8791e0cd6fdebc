"""P_F for the policies that meet side constraints Gx <= c.

By Lagrangian duality the best return under w is the least, over prices y >= 0, of c.y plus the best
return for the rewards Fw - G'y. A best response is found by column generation:

    minimise t + c.y    with t + y.g_j >= w.mu_j for each known policy j (and no t for a ray)

The duals mix those policies within the constraints. The policies are kept for the next weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irl_opt.core.errors import SolverError
from irl_opt.core.run import Run
from irl_opt.core.tolerances import CUT_ROUNDING, LP_FEASIBILITY
from irl_opt.evidence.policy_constraints import PolicyConstraints
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import Model
from irl_opt.mdp.planner import Plan
from irl_opt.numerics.arithmetic import Array, FloatArray, as_floats
from irl_opt.numerics.sparse import Sparse
from irl_opt.numerics.vectors import pack
from irl_opt.planning.tabular.policy_iteration import TabularPlanner
from irl_opt.programs.program import Program, Rows, SolverStatus, Variables
from irl_opt.programs.session import Session, solve_program
from irl_opt.sets.evidence import Blocks
from irl_opt.sets.optimality import values_entry
from irl_opt.sets.policy_set import Clash, PolicyPoint, TabularPolicySet, Weighted
from irl_opt.sets.units import Units

# The next prices to try are these shares of the best so far, of the LP's, and of the mean of those
# that gave the policies in its mixture. The last is the secant method's guess.
_SHARES = np.array([0.4, 0.35, 0.25])
_BARELY_FEASIBLE = "the constraints can be met only to within rounding error; loosen one a little"


@dataclass(frozen=True, eq=False)
class _Priced:
    """The policy of a best response: a mixture, and the prices and the plan that bound it."""

    mixture: Weighted
    prices: FloatArray
    greedy: Plan


def policy_set_of(instance: Instance, model: Model, run: Run | None = None) -> TabularPolicySet:
    """The policies of the world, or of a part of it, that meet the instance's constraints."""
    if constraints := PolicyConstraints.of(instance, model):
        return ConstrainedPolicySet(model, constraints, run)
    return TabularPolicySet(model, run)


class ConstrainedPolicySet(TabularPolicySet):
    def __init__(
        self, model: Model, constraints: PolicyConstraints, run: Run | None = None
    ) -> None:
        super().__init__(model)
        self.constraints, self._run = constraints, run
        self.planner = TabularPlanner(constraints.priced, run)
        self._prices: FloatArray | None = None  # of the last response
        self._plans: list[Plan] = []
        self._points = np.empty((0, constraints.priced.features.width))  # rows (mu_j, g_j)
        self._found_at = np.empty((0, len(constraints.limits)))  # the prices that gave each

    def best_response(
        self, weights: FloatArray, good_enough: float | None = None, gap: float = 0.0
    ) -> Plan:
        if self.clash:
            raise SolverError(_BARELY_FEASIBLE)
        size, upper, best = self.size, np.inf, None
        while True:
            returns = self._points[:, :size] @ weights
            scale = float(np.abs(self._points[:, :size]).min(axis=0) @ np.abs(weights))
            scale = scale or float(np.abs(returns).max()) or 1.0
            self._master.set_rhs("plans", returns / scale)
            solution = self._master.solve()
            if solution.status is SolverStatus.INFEASIBLE:
                return self._gaining_ray(returns / scale)
            if not solution.solved:
                raise SolverError(_BARELY_FEASIBLE)
            point = PolicyPoint.mixing(solution.duals["plans"], self._plans)
            earned = float(weights @ point.feature_expectations[:size])
            prices = solution.values["prices"] * scale
            if (upper - earned <= gap and best) or (
                good_enough is not None and earned > good_enough
            ):
                break
            # In-out separation: prices near the best so far give deeper cuts than the LP's own.
            centre = best.prices if best else self._prices
            secant = self._secant(solution.duals["plans"])
            for trial in (
                [prices] if centre is None else [_SHARES @ [centre, prices, secant], prices]
            ):
                plan, spent = (
                    self.planner.plan(np.append(weights, -trial)),
                    self.constraints.limits @ trial,
                )
                if (
                    plan.upper_bound is not None
                    and not plan.ray
                    and plan.upper_bound + spent < upper
                ):
                    upper, best = float(plan.upper_bound + spent), _Priced((), trial, plan)
                if added := self._add(plan, np.append(weights, -prices), trial):
                    break
            if not added or (best and self._run and self._run.stopped):
                break
        best = best or _Priced((), prices, point.mixture[0][1])
        self._prices = best.prices if upper < np.inf else self._prices
        bound = upper if upper < np.inf else None
        return Plan(replace(best, mixture=point.mixture), point.feature_expectations[:size], bound)

    @cached_property
    def clash(self) -> Clash | None:
        """Constraints that no policy meets, though one meets any fewer of them."""
        names = list(dict.fromkeys(row.name for row in self.constraints.rows))
        if proof := self._infeasibility(names):
            for name in list(names):
                if fewer := self._infeasibility([other for other in names if other != name]):
                    names.remove(name)
                    proof = fewer
            return Clash(names, proof)
        self._master.set_bounds("prices", 0.0, np.inf)
        return None

    def value_blocks(self, units: Units) -> Blocks:
        constraints, ((values,), (bellman,)) = self.constraints, super().value_blocks(units)
        zeros = self.model.arithmetic.full(len(constraints.limits), 0)
        unit = values.unit / self._sizes
        prices = Variables(
            "prices", len(zeros), zeros, None, constraints.limits, unit=unit, label=self._label
        )
        return Blocks(
            [values, prices],
            [replace(bellman, terms={**bellman.terms, "prices": constraints.costs})],
        )

    def occupancy_blocks(self, feature_units: FloatArray) -> Blocks:
        (variables, rows), constraints = super().occupancy_blocks(feature_units), self.constraints
        limits = Rows("constraints", {"x": constraints.costs.T}, "<=", constraints.limits)
        return Blocks(variables, [*rows, limits])

    def occupancy(self, plan: Plan) -> FloatArray:
        flows = (weight * self.planner.occupancy(part) for weight, part in plan.policy.mixture)
        return sum(flows, np.zeros(self.model.pair_count))

    def greedy(self, plan: Plan) -> Plan:
        return plan.policy.greedy

    def prices(self, plan: Plan) -> Mapping[str, FloatArray]:
        return {"prices": plan.policy.prices}

    def allows(self, occupancy: FloatArray) -> bool:
        costs, limits = self.constraints.costs, self.constraints.limits
        sizes = abs(costs).rmatvec(occupancy) + np.abs(limits)
        return bool(np.all(costs.rmatvec(occupancy) <= limits + LP_FEASIBILITY * sizes))

    def reduced_costs(self, plan: Plan, weights: FloatArray) -> FloatArray:
        return super().reduced_costs(plan, np.append(weights, -plan.policy.prices))

    def certificate(self, plan: Plan, weights: FloatArray) -> Mapping[str, object]:
        return self.exact_certificate({"V": plan.policy.greedy.values, **self.prices(plan)})

    def exact_certificate(self, solution: Mapping[str, Array]) -> Mapping[str, object]:
        return {
            "values": values_entry(self.model, solution["V"]),
            "prices": pack(solution["prices"]),
        }

    def compact(self, plan: Plan) -> Plan:
        return replace(
            plan, policy=replace(plan.policy, greedy=super().compact(plan.policy.greedy))
        )

    def _label(self, row: int) -> str:
        return self.constraints.rows[row].name

    @cached_property
    def _sizes(self) -> FloatArray:
        """Of each row's total, for a typical policy."""
        limits = np.abs(as_floats(self.constraints.limits))
        steps = self.constraints.priced.largest_features[self.size :]
        return np.where(limits > 0, limits, np.where(steps > 0, steps, 1))

    @cached_property
    def _master(self) -> Session:
        limits = self.constraints.limits
        prices = Variables("prices", len(limits), 0 * limits, cost=limits, unit=1 / self._sizes)
        return Session(Program([Variables("t", 1, cost=np.ones(1)), prices], []), Run())

    def _secant(self, mixture: FloatArray) -> FloatArray:
        shares = np.maximum(mixture, 0)
        return shares @ self._found_at / shares.sum()

    def _add(self, plan: Plan, priced: FloatArray, found_at: FloatArray) -> bool:
        """Add the plan's row, unless a known policy earns as much under `priced`."""
        point, rays = (
            plan.feature_expectations,
            np.array([known.ray for known in self._plans], bool),
        )
        noise = CUT_ROUNDING * float(np.abs(priced) @ np.abs(point))
        if priced @ point <= (self._points @ priced)[rays == plan.ray].max(initial=-np.inf) + noise:
            return False
        self._plans.append(TabularPolicySet.compact(self, plan))
        self._points = np.vstack([self._points, point])
        self._found_at = np.vstack([self._found_at, found_at])
        terms = {
            "t": Sparse.identity(1) * (not plan.ray),
            "prices": Sparse.from_dense(point[self.size :]),
        }
        self._master.add_rows(Rows("plans", terms, ">=", np.zeros(1)))
        return True

    def _infeasibility(self, names: list[str]) -> Mapping[str, object] | None:
        """Phase 1: prices, on these constraints alone, at which every policy overspends."""
        counted = np.array([row.name in names for row in self.constraints.rows])
        self._master.set_bounds("prices", 0.0, counted / self._sizes)
        priced = np.zeros(self._points.shape[1])
        plan = self.planner.plan(priced)
        self._add(plan, priced, priced[self.size :])
        while (solution := self._master.solve()).solved and solution.objective < -LP_FEASIBILITY:
            priced[self.size :] = -(prices := solution.values["prices"])
            plan, spent = self.planner.plan(priced), self.constraints.limits @ prices
            if (
                not plan.ray
                and plan.values is not None
                and (plan.upper_bound or 0) + spent < 0.5 * solution.objective
            ):
                return self.exact_certificate({"V": plan.values, "prices": prices})
            if not self._add(plan, priced, 0 * prices):
                break
        return None

    def _gaining_ray(self, returns: FloatArray) -> Plan:
        """No prices stop the known rays, so some mixture of them gains and spends nothing."""
        rays = np.flatnonzero([plan.ray for plan in self._plans])
        rows = [
            Rows(
                "spent",
                {"x": Sparse.from_dense(self._points[rays, self.size :].T)},
                "<=",
                0 * self._sizes,
            ),
            Rows("total", {"x": Sparse.from_dense(np.ones(len(rays)))}, "==", np.ones(1)),
        ]
        mixture = Variables("x", len(rays), np.zeros(len(rays)), cost=returns[rays])
        solution = solve_program(Program([mixture], rows, maximise=True), Run())
        if not solution.solved:
            raise SolverError(_BARELY_FEASIBLE)
        parts = [(x, self._plans[j]) for x, j in zip(solution.values["x"], rays, strict=True) if x]
        direction = solution.values["x"] @ self._points[rays, : self.size]
        return Plan(_Priced(parts, 0 * self._sizes, parts[0][1]), direction, ray=True)
