"""The LP that Ng and Russell use with features, whether margins come from states or from policies.

    maximise the sum over groups of p(the least w.gap in the group),   p(x) = min(x, penalty * x)

Each group's margin is `gain - loss`, so that p is `gain - penalty * loss`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from irl_opt.core.errors import listing
from irl_opt.core.numbers import (
    FLOAT,
    Arithmetic,
    Array,
    FloatArray,
    IntArray,
    Scalar,
    as_floats,
    named,
    widest_of,
)
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.core.sparse import Sparse
from irl_opt.core.vectors import pack
from irl_opt.instance.claims import stated_constraints
from irl_opt.instance.instance import Instance
from irl_opt.inverse.duality import dual_bound, multipliers_of, topped_up
from irl_opt.programs.program import Labeller, Outcome, Program, Rows, Solution, Variables
from irl_opt.programs.session import solve_program
from irl_opt.rewards.blocks import stated_rows, weight_variables
from irl_opt.rewards.evidence import largest_features
from irl_opt.rewards.reward_set import RewardSet
from irl_opt.rewards.witnesses import Entry, fractions_by_name, heading


@dataclass(frozen=True, eq=False)
class SoftMargins:
    allowed: RewardSet  # bounds and stated rows only
    gaps: Array  # rows x features: what the expert has more of than a rival
    group: IntArray  # of each row, numbered from 0 with none left out
    penalty: Fraction
    row_label: Labeller = str
    group_label: Labeller = str

    @property
    def group_count(self) -> int:
        return int(self.group.max(initial=-1)) + 1

    def program(self) -> Program:
        arithmetic, count = self.allowed.arithmetic, self.group_count
        full = arithmetic.full
        unit = self.allowed.size_of(np.abs(as_floats(self.gaps)).max(axis=0, initial=0)) or 1.0
        parts = [
            Variables(name, count, full(count, 0), None, full(count, cost), None, unit, label)
            for name, cost in (("gain", 1), ("loss", -self.penalty))
            for label in [self.group_label]
        ]
        own = Sparse.selection(self.group, count, arithmetic)
        terms = {"w": Sparse.from_dense(self.gaps), "gain": -own, "loss": own}
        rivals = Rows("rivals", terms, ">=", full(len(self.group), 0), self.row_label)
        variables = [weight_variables(self.allowed), *parts]
        return Program(variables, [rivals, stated_rows(self.allowed)], maximise=True)

    def margins(self, weights: FloatArray) -> FloatArray:
        least = np.full(self.group_count, np.inf)
        np.minimum.at(least, self.group, self.gaps @ weights)
        return least

    def objective(self, weights: FloatArray) -> float:
        margins = self.margins(weights)
        return float(np.minimum(margins, float(self.penalty) * margins).sum())


@dataclass(frozen=True, eq=False)
class SoftFit:
    """Weights, their objective, and a bound from the multipliers. All None if there are none."""

    status: Status
    weights: Array | None = None
    value: Scalar = None
    upper_bound: Scalar = None
    amounts: dict[str, Array] = field(default_factory=dict)
    solution: Solution | None = None

    def result(self, allowed: RewardSet) -> Result:
        if self.weights is None:
            names = listing(dict.fromkeys(row.name for row in allowed.stated), 4)
            clash = f"No weights within their bounds meet {names}; widen the bounds or drop a row."
            return Result(status=self.status, notes=[clash] * (self.status is Status.INCONSISTENT))
        return Result(
            status=self.status,
            value=float(self.value),
            lower_bound=float(self.value),
            upper_bound=float(self.upper_bound),
            exact_value=str(self.value) if self.weights.dtype == object else None,
            weights=named(allowed.features, self.weights),
        )

    def entry(self, allowed: RewardSet, run: Run) -> Entry:
        """What the certificates of both kinds hold."""
        assert self.weights is not None
        exact = self.weights.dtype == object
        entry = heading(run, exact) | {
            name: pack(self.amounts[name]) for name in ("rivals", "stated")
        }
        if exact:
            entry["exact_weights"] = fractions_by_name(allowed.features, self.weights)
        return entry


def allowed_weights(instance: Instance, arithmetic: Arithmetic = FLOAT) -> RewardSet:
    """What `[weights]` says. Its default, [-1, 1], is the paper's bound."""
    largest = largest_features(instance)
    stated = stated_constraints(instance, arithmetic)
    return RewardSet(instance.features, *instance.box(arithmetic), largest, stated)


def fit_margins(soft: SoftMargins, run: Run) -> SoftFit:
    program, allowed = soft.program(), soft.allowed
    solution = solve_program(program, run)
    if not solution.solved:
        stopped = solution.outcome is Outcome.STOPPED
        return SoftFit(run.stopped or Status.TIME_LIMIT if stopped else Status.INCONSISTENT)
    weights, amounts = solution.values["w"], multipliers_of(program, solution)
    # The margins drop out of the bound once each group's multipliers sum to between 1 and penalty.
    rivals, group = topped_up(amounts["rivals"], soft.group), soft.group
    amounts["rivals"] = (
        rivals * np.minimum(float(soft.penalty) / np.bincount(group, rivals), 1)[group]
    )
    value, upper = soft.objective(weights), dual_bound(program, amounts, reach=0)
    widest = widest_of(allowed.lower, allowed.upper)
    proven = upper - value <= run.allowed_gap(value, float(max(widest * allowed.largest_features)))
    status = Status.OPTIMAL if proven else Status.STALLED
    return SoftFit(status, weights, value + 0.0, max(upper, value) + 0.0, amounts, solution)


def fit_exactly(soft: SoftMargins, run: Run, rough: SoftFit) -> SoftFit:
    """For margins in rationals. Raises `Stopped` if the run is."""
    from irl_opt.programs.exact import ExactSolver

    program, start = soft.program(), rough.solution
    if start is not None and len(start.duals["rivals"]) != len(soft.group):
        start = None  # rounding made a tie that the rationals do not
    solution = ExactSolver(program, run).solve(start)
    if not solution.solved:
        return SoftFit(Status.INCONSISTENT)
    amounts, value = multipliers_of(program, solution), solution.objective
    return SoftFit(Status.OPTIMAL, solution.values["w"], value, value, amounts)
