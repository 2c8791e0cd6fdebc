"""The evidence that experts are nearly optimal: factor * best(w) <= w.earned + epsilon.

It is either cuts from a planner (Algorithm 1), or a compact form: best(w) <= d.V exactly when some
values V satisfy BV >= Fw. Condition i then has the blocks `V_i`, `bellman_i` and `regret_i`,
counted from 1. Conditions in one MDP share the first two, which are named after the first of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from irl_opt.core.errors import InputError
from irl_opt.core.threads import map_in_threads
from irl_opt.core.tolerances import (
    CLEAR_VIOLATION,
    CLOSE_FIT,
    CUT_ROUNDING,
    FLOW_RIDGE,
    FLOW_WEIGHT,
    LP_FEASIBILITY,
)
from irl_opt.evidence.constraints import ExpertConstraint
from irl_opt.mdp.model import Model
from irl_opt.mdp.planner import Plan
from irl_opt.mdp.reachability import reachable
from irl_opt.numerics.arithmetic import Array, FloatArray, Scalar
from irl_opt.numerics.lu import factorise
from irl_opt.numerics.sparse import Sparse
from irl_opt.numerics.vectors import pack
from irl_opt.planning.routing.route_planner import RoutePlanner
from irl_opt.planning.tabular.policy_iteration import TabularPlanner
from irl_opt.programs.program import Rows, Variables
from irl_opt.sets.evidence import Blocks, Cut, Evidence, Inequality, Multipliers
from irl_opt.sets.units import Units


def bellman_blocks(model: Model, suffix: str, unit: float, cost: Array | None = None) -> Blocks:
    """Values `V<suffix>` and the rows `bellman<suffix>`, BV - Fw >= 0, whose duals are a flow."""
    name = f"V{suffix}"
    values = Variables(name, model.state_count, cost=cost, unit=unit, label=model.state_label)
    terms = {name: model.bellman, "w": -model.features}
    zeros = model.arithmetic.full(model.pair_count, 0)
    return Blocks([values], [Rows(f"bellman{suffix}", terms, ">=", zeros, model.pair_label)])


def values_entry(model: Model, values: Array | None) -> Mapping[str, object]:
    """Values in a certificate. Over a horizon the checker's own recursion finds them."""
    if model.staged:
        return {}
    assert values is not None
    return pack(values)


def cut_of(condition: ExpertConstraint, plan: Plan, index: int) -> Cut:
    """What the existence of this policy, or of this ray, says about the weights."""
    if plan.ray:
        return Cut(-plan.feature_expectations, 0.0, index, plan)
    coefficients = condition.earned - condition.factor * plan.feature_expectations
    return Cut(coefficients, -condition.epsilon, index, plan)


@dataclass(frozen=True, eq=False)
class OptimalityEvidence(Evidence):
    conditions: Sequence[ExpertConstraint]
    compact: Collection[int] = ()  # those that the blocks hold

    def separate(self, weights: FloatArray, units: Units) -> Cut | None:
        cuts = (self.cut(index, weights, units) for index in range(len(self.conditions)))
        return next(filter(None, cuts), None)

    def cuts(self, weights: FloatArray, slack: FloatArray, units: Units) -> Iterator[Cut]:
        asked = [index for index in range(len(self.conditions)) if index not in self.compact]
        # A planner keeps its last plan, so the large ones can make theirs side by side first.
        planners = dict.fromkeys(self.conditions[index].planner for index in asked)
        large = [own for own in planners if type(own) is TabularPlanner and own.worth_a_thread]
        map_in_threads(lambda planner: planner.plan(weights), large if large[1:] else [])
        for index in asked:
            if cut := self.cut(index, weights, units, slack[index]):
                yield cut

    def cut(self, index: int, weights: FloatArray, units: Units, slack: float = 0.0) -> Cut | None:
        """Algorithm 1 for one expert: a cut, if the weights leave it more than `slack` short."""
        condition = self.conditions[index]
        sizes = np.maximum(np.abs(weights), units.weights)
        rounding = CUT_ROUNDING * float(np.abs(condition.earned) @ sizes)

        def noise(coefficients: FloatArray) -> float:
            return LP_FEASIBILITY * units.size_of(coefficients) + rounding

        if isinstance(condition.planner, RoutePlanner):  # routes that are known may suffice
            allowed = weights @ condition.earned + condition.epsilon + slack
            cut = cut_of(
                condition, condition.planner.plan(weights, allowed / condition.factor), index
            )
            if cut.violation(weights) > slack + CLEAR_VIOLATION * noise(cut.coefficients):
                return cut
        cut = cut_of(condition, plan := condition.best_response(weights), index)
        return cut if plan.ray or cut.violation(weights) > slack + noise(cut.coefficients) else None

    def closely_fits(self, weights: FloatArray, units: Units) -> bool:
        """Whether experts in known MDPs are satisfied, on the scale of these very weights.

        `separate` allows for an LP's noise, which is large beside weights far below their units.
        """
        sizes = np.abs(weights) + 0.01 * units.weights
        return all(
            cut_of(condition, condition.best_response(weights), index).violation(weights)
            <= CLOSE_FIT * (np.abs(condition.earned) @ sizes + 0.01 * units.reward_in(model))
            for index, condition in enumerate(self.conditions)
            if (model := condition.model) is not None
        )

    def leaders(self, indices: Iterable[int]) -> dict[int, int]:
        """For each of these conditions, the first among them with its MDP."""
        first: dict[Model | None, int] = {}
        return {index: first.setdefault(self.conditions[index].model, index) for index in indices}

    def blocks(self, units: Units) -> Blocks:
        variables, rows = list[Variables](), list[Rows]()
        for index, leader in self.leaders(self.compact).items():
            condition = self.conditions[index]
            if (model := condition.model) is None:
                raise InputError(
                    "this instance is too large for one linear program, which for "
                    f"{condition.name} would need a copy of the network for each goal; use the "
                    "method cuts, and drop --exact: `verify` checks floating point too"
                )
            if index == leader:
                shared = bellman_blocks(model, f"_{index + 1}", units.reward_in(model))
                variables, rows = [*variables, *shared.variables], [*rows, *shared.rows]
            terms = {
                "w": Sparse.from_dense(condition.earned),
                f"V_{leader + 1}": Sparse.from_dense(model.start * -condition.factor),
            }
            allowed = model.arithmetic.full(1, -condition.epsilon)
            rows.append(
                Rows(f"regret_{index + 1}", terms, ">=", allowed, [condition.name].__getitem__)
            )
        return Blocks(variables, rows)

    def flows(self, duals: Mapping[str, Array]) -> dict[int, Array]:
        """Each compact condition's part of its leader's flow, in proportion to what it sends in."""
        led = self.leaders(i for i in range(len(self.conditions)) if f"regret_{i + 1}" in duals)
        sent = {i: duals[f"regret_{i + 1}"][0] * self.conditions[i].factor for i in led}
        totals: dict[int, Scalar] = defaultdict(int)
        for index, leader in led.items():
            totals[leader] += sent[index]
        return {
            index: duals[f"bellman_{leader + 1}"]
            * (sent[index] / totals[leader] if totals[leader] else int(index == leader))
            for index, leader in led.items()
        }

    def condition_multipliers(self, multipliers: Multipliers) -> Array:
        """Each condition's own, or the total of its cuts'."""
        duals, count = multipliers.duals, len(self.conditions)
        own = [duals.get(f"regret_{i + 1}", [0])[0] for i in range(count)]
        totals: Array = np.array(own, duals["stated"].dtype)
        for multiplier, cut in multipliers.cuts:
            if cut.relaxed_by is not None:
                totals[cut.relaxed_by] += multiplier
        return totals

    def inequalities(self, multipliers: Multipliers) -> Iterator[Inequality]:
        flows = self.flows(multipliers.duals)
        for index, total in enumerate(self.condition_multipliers(multipliers)):
            condition = self.conditions[index]
            normal, offset = 0 * condition.earned, 0.0
            if index in flows and condition.model is not None:
                normal = total * condition.earned - condition.model.features.rmatvec(flows[index])
                offset = -total * condition.epsilon
            yield Inequality(normal, offset, total * np.abs(condition.earned))

    def certificate(self, multipliers: Multipliers) -> Mapping[str, object]:
        totals, flows = self.condition_multipliers(multipliers), self.flows(multipliers.duals)
        entries = [
            pack(flows[index])
            if multipliers.weights is None
            else self._flow_entry(index, flows.get(index), totals[index], multipliers)
            for index in range(len(self.conditions))
        ]
        return {"conditions": pack(totals), "flows": entries}

    def _flow_entry(
        self, index: int, flow: FloatArray | None, total: float, multipliers: Multipliers
    ) -> Mapping[str, object]:
        """In floats. The policies and rays behind a condition's cuts add up to one flow."""
        condition = self.conditions[index]
        model, planner = condition.model, condition.planner
        cuts = [(y, cut.plan) for y, cut in multipliers.cuts if cut.plan and cut.condition == index]
        if model is None:  # on a network, each cut lists its routes
            routes = [{"loop": bool(plan.ray), "routes": plan.policy()} for _, plan in cuts]
            return {"amounts": pack(np.array([y for y, _ in cuts])), "cuts": routes}
        assert isinstance(planner, TabularPlanner) and multipliers.weights is not None
        if flow is not None:
            greedy = model.choosing(planner.plan(multipliers.weights).policy)
            return pack(_balanced(model, flow, total * condition.factor, greedy))
        flows = (planner.occupancy(plan) * y * (plan.ray or condition.factor) for y, plan in cuts)
        return pack(sum(flows, np.zeros(model.pair_count)))

    def values(self, weights: FloatArray) -> list[Mapping[str, object]]:
        """The optimal values in each expert's MDP, which show that the weights are consistent."""
        found = ((c.model, c.best_response(weights).values) for c in self.conditions)
        return [
            {} if m is None or values is None else values_entry(m, values) for m, values in found
        ]


def _balanced(model: Model, flow: FloatArray, mass: float, greedy: FloatArray) -> FloatArray:
    """Remove an LP solver's error from B'y = mass * d, by the least relative change in y.

    The checker charges for that error at every step of the longest episode. Where the flow stops
    short, the policy `greedy` carries it on.
    """
    if not flow.any() and not mass:
        return flow
    bellman, usable = model.bellman.to_scipy(), model.policy_with(flow, greedy) != 0
    sources = model.states_with(flow != 0) | (model.start * mass != 0)
    usable &= reachable(model.transitions, model.pair_state, usable, sources)[model.pair_state]
    for _ in range(2):
        weighted = sp.diags_array(flow / (flow.max() or 1) + FLOW_WEIGHT * usable) @ bellman
        normal = bellman.T @ weighted
        normal += sp.diags_array(FLOW_RIDGE * normal.diagonal() + FLOW_WEIGHT**2)
        missing = mass * model.start - flow @ bellman
        refined = np.maximum(flow + weighted @ factorise(normal.tocsc()).solve(missing), 0)
        if np.abs(mass * model.start - refined @ bellman).sum() < np.abs(missing).sum():
            flow = refined
    return flow
