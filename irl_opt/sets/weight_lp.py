"""Linear optimisation over P_R: the adversary's side of the game.

Small experts sit in the LP in compact form. The others are asked, after each solve, for a cut.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from irl_opt.core.errors import SolverError
from irl_opt.core.run import Run
from irl_opt.core.tolerances import LP_FEASIBILITY
from irl_opt.mdp.model import Model
from irl_opt.numerics.arithmetic import FloatArray
from irl_opt.numerics.sparse import Sparse
from irl_opt.programs.program import Program, Rows, Solution, Variables
from irl_opt.programs.session import Session
from irl_opt.sets.evidence import Cut, Evidence, Inequality, Multipliers
from irl_opt.sets.reward_set import RewardSet

BARELY_CONSISTENT = (
    "the evidence is consistent only to within rounding error; raise the experts' epsilon a little"
)
# The pairs up to which one expert, and all of them, are quicker in compact form than by cuts.
SMALL_EXPERT, SMALL_EXPERTS = 1000, 3000
_FEW_WEIGHTS = 400  # with more, the optimum is usually too degenerate to show a basis
Side = FloatArray | float


@dataclass(frozen=True, eq=False)
class WorstCase:
    """The least of direction.w over P_R."""

    weights: FloatArray
    value: float
    bound: float  # proven by the multipliers and the box, whatever the solver's accuracy
    multipliers: Multipliers = field(repr=False)
    reduced_costs: FloatArray = field(repr=False)  # the value's slope in each bound that binds
    terms: FloatArray = field(repr=False)  # the size of the rows' terms in each reduced cost
    groups: Mapping[str, WorstCase] = field(default_factory=dict, repr=False)  # each one's own


class WeightLP:
    """An LP over the weights `w`, to which a method may add rows and objectives of its own.

    Besides `w` it has a free variable `t` in units of reward, and a `margin` and a `slack` for each
    condition and then each stated row, which are 0 except within `bounded`.
    It ignores time limits, because even a stopped run needs its worst case.
    """

    def __init__(self, rewards: RewardSet, backend: str = "highs", compact: bool | None = None):
        self.rewards, units, count = rewards, rewards.units, len(rewards.conditions)
        self._compact = _small_conditions(rewards) if compact is None else range(count * compact)
        self._evidence = rewards.evidence(self._compact)
        self.slack_units = np.array(
            [units.reward_in(condition.model) for condition in rewards.conditions]
            + [units.size_of(row.coefficients) or 1.0 for row in rewards.stated]
        )
        (weights, *values), rows = rewards.blocks(compact=self._compact)
        zeros = np.zeros(len(self.slack_units))
        variables = [
            weights,
            Variables("t", 1, unit=units.reward),
            Variables("margin", 1, np.zeros(1), np.zeros(1)),
            Variables("slack", len(zeros), zeros, zeros, unit=self.slack_units),
            *values,
        ]
        slacks: dict[str, Sequence[int | None]] = {f"regret_{i + 1}": [i] for i in self._compact}
        slacks["stated"] = range(count, len(zeros))
        rows = [self._relaxed(r, slacks[r.name]) if r.name in slacks else r for r in rows]
        self._equations = {block.name for block in rows if block.sense == "=="}
        few = len(rewards.features) <= _FEW_WEIGHTS
        self._session = Session(Program(variables, rows, interior_start=few), Run(backend=backend))
        self.add_rows, self.set_rhs = self._session.add_rows, self._session.set_rhs
        self._cuts: list[Cut] = []
        # The rows (coefficients, bound) of the cuts so far, by condition and by slack.
        self._alike: dict[tuple[int | None, int | None], FloatArray] = defaultdict(
            lambda: np.empty((0, len(rewards.features) + 1))
        )
        self._options = backend, compact
        self._seen = 0  # how many of the reward set's cuts have been looked at

    @cached_property
    def groups(self) -> Mapping[str, WeightLP]:
        return {name: WeightLP(own, *self._options) for name, own in self.rewards.groups.items()}

    def solve(self, **costs: Side) -> Solution:
        """Minimise these costs, or the last ones, adding cuts until the weights are consistent."""
        if costs:
            self._session.set_costs(**costs)
        while True:
            self._add_known_cuts()
            solution = self._session.solve()
            if not solution.solved or not self._find_cuts(solution):
                return solution

    @contextmanager
    def bounded(self, **sides: tuple[Side, Side]) -> Iterator[None]:
        """Give `w`, `margin` or `slack` other bounds for a while."""
        for name, (lower, upper) in sides.items():
            self._session.set_bounds(name, lower, upper)
        try:
            yield
        finally:
            for name in sides:
                usual = (self.rewards.lower, self.rewards.upper) if name == "w" else (0.0, 0.0)
                self._session.set_bounds(name, *usual)

    def minimise(self, direction: FloatArray) -> WorstCase | None:
        """The consistent weights with the least direction.w; None if there are none."""
        if self.groups:
            return self._worst_group(direction)
        if not (solution := self.solve(w=direction)).solved:
            return None
        return worst_case_from(self.rewards, self._evidence, direction, self.multipliers(solution))

    def _worst_group(self, direction: FloatArray) -> WorstCase | None:
        found = {name: own for name, lp in self.groups.items() if (own := lp.minimise(direction))}
        if len(found) < len(self.groups):
            return None
        return replace(
            min(found.values(), key=lambda own: own.value),
            bound=min(own.bound for own in found.values()),
            multipliers=Multipliers({}, groups={name: x.multipliers for name, x in found.items()}),
            groups=found,
        )

    def worst_case(self, direction: FloatArray) -> WorstCase:
        """As `minimise`, where some weights are already known to be consistent."""
        if (worst := self.minimise(direction)) is None:
            raise SolverError(BARELY_CONSISTENT)
        return worst

    def nearest(self, weights: FloatArray) -> FloatArray | None:
        """Consistent weights within a rounding error of these, if there are any."""
        rewards = self.rewards
        for radius in 10.0 ** np.arange(-10, -3):
            reach = radius * np.maximum(rewards.units.weights, np.abs(weights))
            lower, upper = np.clip([weights - reach, weights + reach], rewards.lower, rewards.upper)
            with self.bounded(w=(lower, upper)):
                if (found := self.solve(w=0.0)).solved:
                    return found.values["w"]
        return None

    def multipliers(self, solution: Solution) -> Multipliers:
        duals = {
            name: block if name in self._equations else np.maximum(block, 0)
            for name, block in solution.duals.items()
        }
        of_cuts = duals.get("cuts", np.empty(0))
        used = [(float(of_cuts[row]), self._cuts[row]) for row in np.flatnonzero(of_cuts)]
        return Multipliers(duals, used, solution.values["w"])

    def combination(self, multipliers: Multipliers) -> Inequality:
        return _combination(self._evidence, multipliers)

    def _relaxed(self, rows: Rows, slacks: Sequence[int | None]) -> Rows:
        """Add slack number `slacks[i]` to row i."""
        entries = [(row, slack) for row, slack in enumerate(slacks) if slack is not None]
        row, column = np.array(entries, dtype=int).reshape(-1, 2).T
        shape = len(slacks), len(self.slack_units)
        slack = Sparse.from_triplets(row, column, np.ones(len(row)), shape)
        return replace(rows, terms={**rows.terms, "slack": slack})

    def _add_known_cuts(self) -> None:
        """Add the cuts that this or any other LP has found since the last solve."""
        new = [cut for cut in self.rewards.cuts[self._seen :] if cut.condition not in self._compact]
        self._seen = len(self.rewards.cuts)
        if new:
            terms = {"w": Sparse.from_dense(np.array([cut.coefficients for cut in new]))}
            rows = Rows("cuts", terms, ">=", np.array([cut.bound for cut in new]))
            self.add_rows(self._relaxed(rows, [cut.relaxed_by for cut in new]))
            self._cuts += new
            for cut in new:
                key, row = (cut.condition, cut.relaxed_by), np.append(cut.coefficients, cut.bound)
                self._alike[key] = np.vstack([self._alike[key], row])

    def _find_cuts(self, solution: Solution) -> bool:
        weights, slack, units = solution.values["w"], solution.values["slack"], self.rewards.units
        found = (cut for evidence in self._evidence for cut in evidence.cuts(weights, slack, units))
        new = [cut for cut in found if self._is_deeper(cut, weights)]
        self.rewards.cuts += new
        own = [rows for evidence in self._evidence for rows in evidence.violated_rows(solution)]
        for rows in own:
            self.add_rows(rows)
        return bool(new or own)

    def _is_deeper(self, cut: Cut, weights: FloatArray) -> bool:
        """A solver that leaves a known cut violated would be handed the same one for ever."""
        known = self._alike[cut.condition, cut.relaxed_by]
        leads = (np.append(cut.coefficients, cut.bound) - known) @ np.append(-weights, 1)
        noise = 0.1 * LP_FEASIBILITY * self.rewards.units.size_of(cut.coefficients)
        return bool(np.all(leads > noise))


def worst_case_from(
    rewards: RewardSet, evidence: Sequence[Evidence], direction: FloatArray, found: Multipliers
) -> WorstCase:
    """What an LP's weights attain, and what its multipliers prove."""
    assert found.weights is not None
    normal, offset, terms = _combination(evidence, found)
    value, reduced = float(direction @ found.weights), direction - normal
    bound = min(float(offset + rewards.least_in_box(reduced)), value)
    return WorstCase(found.weights, value, bound, found, reduced, terms)


def _combination(evidence: Sequence[Evidence], multipliers: Multipliers) -> Inequality:
    """The rows of P_R, each times its multiplier, added up."""
    parts = [part for source in evidence for part in source.inequalities(multipliers)]
    for y, cut in multipliers.cuts:
        parts.append(Inequality(y * cut.coefficients, y * cut.bound, y * abs(cut.coefficients)))
    return Inequality(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _small_conditions(rewards: RewardSet) -> Sequence[int]:
    """Cuts need ever more rounds as features are added; the compact form, as states are."""
    sizes: dict[int, dict[Model | None, float]] = defaultdict(dict)
    for condition in rewards.conditions:
        model = condition.model
        suits = model is not None and rewards.units.suit(model)
        sizes[condition.expert][model] = model.pair_count if model and suits else np.inf
    features = len(rewards.features)
    most = max(SMALL_EXPERT, 8 * features**2)
    small = {expert for expert, own in sizes.items() if sum(own.values()) <= most}
    # The LP's time grows faster than its size, so many small experts are quicker by cuts too.
    together = {model: size for expert in small for model, size in sizes[expert].items()}
    if sum(together.values()) > max(SMALL_EXPERTS, 400 * features, most):
        return []
    return [
        index for index, condition in enumerate(rewards.conditions) if condition.expert in small
    ]
