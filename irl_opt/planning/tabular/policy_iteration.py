"""The planner for a known model: policy iteration, warm from its last answer.

On a large model, each improvement is a few compiled Gauss-Seidel sweeps, and each evaluation is
only as accurate as the next improvement needs. With a horizon it is backward induction instead.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.run import Run
from irl_opt.core.tolerances import (
    ASSUMED_STEPS,
    GAIN_ROUNDING,
    LARGEST_RETURN,
    RAREST_VISITS,
    SOLVE_ROUNDING,
    SPREAD,
)
from irl_opt.mdp.model import Model
from irl_opt.mdp.planner import Plan
from irl_opt.mdp.scale import value_scale
from irl_opt.mdp.stages import StagedFeatures
from irl_opt.numerics.arithmetic import FloatArray, IntArray
from irl_opt.planning.tabular import proper_policies
from irl_opt.planning.tabular.backward_induction import BackwardInduction
from irl_opt.planning.tabular.evaluation import (
    COMPILED_ENTRIES,
    Chain,
    largest_magnitude,
)
from irl_opt.planning.tabular.extrapolation import ValueHistory
from irl_opt.planning.tabular.improvement import CompiledModel, Improvement, improve
from irl_opt.planning.tabular.topological import TopologicalSolver

_UNCOMPILED_WORK = 4_000_000  # takes about as long as loading numba
_THREAD_ENTRIES = 50_000  # a smaller plan is mostly Python, which holds the interpreter's lock
_USUAL_ROUNDS = 16
_FAR_SIGHTED = 500  # steps; a plan that looks less far ahead gains nothing from a warm start


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where policy iteration ended: a pair for each state, and bounds on the best return."""

    policy: IntArray
    values: FloatArray
    earned: float = -math.inf  # by the policy, as it was last evaluated
    lower_bound: float = -math.inf  # on what the policy earns
    upper_bound: float | None = None
    finished: bool = True  # rather than cut short
    # The share of time in each state of a loop that gains for ever or, if not `finished`, of a
    # policy that gains by lasting too long to be evaluated.
    loop: FloatArray | None = None
    # From a direct method, whose only errors are those of rounding: the steps over which they add.
    steps: float = math.inf


class TabularPlanner:
    """Plans on a floating-point model. A plan's policy is the pair chosen in each state.

    On a large model it stops within `gap` of the best return, relative to the values at the
    start. The default is a small part of the run's tolerance, or without a run 0.
    """

    def __init__(
        self,
        model: Model,
        run: Run | None = None,
        *,
        gap: float | None = None,
        compiled: bool = False,
    ) -> None:
        self.model = model
        self.calls = 0
        self.work = 0  # entries handled in all rounds: the transitions, or LU factors if larger
        self._run = run
        self._gap = gap if gap is not None else 0.001 * run.tolerance if run else 0.0
        self._large = compiled or model.transitions.entry_count > COMPILED_ENTRIES
        self._induction = None
        if self._large and model.staged:
            self._induction = BackwardInduction(model.staged, model.discount)
        self._rounds = 0
        self._may_mix = self._large and model.mdp.horizon is None and not model.mdp.terminal.any()
        self._choice: IntArray | None = None
        self._chain: Chain | None = None
        self._values = np.zeros(model.state_count)
        self._visits: tuple[IntArray, FloatArray, FloatArray] | None = None
        self._solved: tuple[FloatArray, Plan] | None = None

    @property
    def by_induction(self) -> bool:
        return self._induction is not None

    @property
    def worth_a_thread(self) -> bool:
        return self.model.transitions.entry_count >= _THREAD_ENTRIES

    def plan(self, weights: FloatArray, good_enough: float | None = None) -> Plan:
        if self._solved is not None and np.array_equal(weights, self._solved[0]):
            return self._solved[1]
        history = self._history
        if history and (guess := history.extrapolate(weights)) is not None:
            self._values = guess
        optimum = self.optimise(self.rewards(weights), good_enough)
        if history and optimum.finished and optimum.steps == math.inf:
            history.add(weights, optimum.values)
        plan = self.describe(optimum)
        self._solved = (weights.copy(), plan) if optimum.finished else None
        return plan

    def rewards(self, weights: FloatArray) -> FloatArray:
        """What `optimise` takes: Fw, and for one step alone if all steps pay alike."""
        features = self.model.features
        if self._induction and isinstance(features, StagedFeatures):
            features = features.one_step
        return features @ weights

    def plan_for_rewards(self, rewards: FloatArray) -> Plan:
        """The best policy for a reward on each pair."""
        return self.describe(self.optimise(rewards))

    def describe(self, optimum: Optimum) -> Plan:
        """Add the policy's visits and feature expectations, which take one more linear solve."""
        choice = optimum.policy
        if optimum.loop is not None:
            return Plan(choice, self._features(choice, optimum.loop), ray=True, visits=optimum.loop)
        if self._visits is None or self._visits[0] is not choice:
            self._visits = choice, *self._follow(choice, optimum.values)
        _, visits, expectations = self._visits
        return Plan(choice, expectations, optimum.upper_bound, values=optimum.values, visits=visits)

    def _follow(self, choice: IntArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A choice's visits and feature expectations."""
        features, start = self.model.features, self.model.start
        if self._induction:
            visits, use = self._induction.visits(choice, start)
            if isinstance(features, StagedFeatures):
                return visits, features.one_step.rmatvec(use)
            return visits, self._features(choice, visits)
        chain, guess = self._chain_of(choice), None if self._visits is None else self._visits[1]
        # Where a few states have huge values, even their rarest visits count.
        usual = 10 * abs(start @ values) if not self._may_mix and self._topological else math.inf
        uneven = min(SPREAD * value_scale(start, values, values), usual) < largest_magnitude(values)
        visits = chain.visits(start, None, RAREST_VISITS) if uneven else chain.visits(start, guess)
        visits = np.maximum(visits, 0)
        return visits, self._features(choice, visits)

    def occupancy(self, plan: Plan) -> FloatArray:
        """A plan's discounted use of each pair. Its visits are found again if they were dropped."""
        visits = plan.visits
        if visits is None and self._induction:
            visits = self._induction.visits(plan.policy, self.model.start)[0]
        elif visits is None:
            visits = np.maximum(self._chain_of(plan.policy).visits(self.model.start), 0)
        return self._on_pairs(plan.policy, visits)

    def probabilities(self, plan: Plan | Optimum) -> FloatArray:
        """A plan's policy as a probability for each pair."""
        return self.model.choosing(plan.policy)

    def optimise(self, rewards: FloatArray, good_enough: float | None = None) -> Optimum:
        """The best choice for a reward on each pair, or the first that earns over `good_enough`."""
        self.calls += 1
        largest_reward = largest_magnitude(rewards)
        if not largest_reward * min(self.model.longest_episode, 1_000_000) < LARGEST_RETURN:
            raise InputError(
                f"mdps.{self.model.mdp.name}: weights times features add up to more than "
                f"{LARGEST_RETURN:g} over an episode, which overflows; use larger units"
            )
        if self._induction:
            return self._settled(*self._induction.optimise(rewards), self.model.longest_episode)
        if self._may_mix and largest_reward:
            self._choice = self._first_choice(rewards) if self._choice is None else self._choice
            if optimum := self._iterate_values(rewards):
                self._values = optimum.values
                return optimum
            self._may_mix = False
        if optimum := self._by_components(rewards):
            return optimum
        if self._choice is None:
            self._choice = self._first_choice(rewards)
        if largest_reward == 0:
            return Optimum(self._choice, np.zeros(self.model.state_count), 0.0, 0.0, 0.0)
        optimum = self._iterate_policies(rewards, good_enough)
        if optimum.loop is None:
            self._values = optimum.values
        return optimum

    def resume(self, rewards: FloatArray, last: Optimum | None) -> Optimum:
        """Optimise from the optimum of another model with the same states and pairs."""
        if last is not None:
            self._choice, self._values, self._rounds = last.policy, last.values, 1
        return self.optimise(rewards)

    def _by_components(self, rewards: FloatArray) -> Optimum | None:
        if self._may_mix or not self._topological:
            return None
        if (found := self._topological.optimise(rewards, self._choice)) is None:
            self._topological = None
            return None
        (choice, self._values, stay), steps = found, self.model.longest_episode
        if self._choice is None or not np.array_equal(choice, self._choice):
            self._choice = choice
        if self.model.may_loop:
            steps = max(ASSUMED_STEPS, 20 * stay)
        return self._settled(self._choice, self._values, steps)

    def _settled(self, choice: IntArray, values: FloatArray, steps: float) -> Optimum:
        earned = float(self.model.start @ values)
        return Optimum(choice, values, earned, earned, earned, steps=steps)

    def _iterate_policies(self, rewards: FloatArray, good_enough: float | None) -> Optimum:
        model, values = self.model, self._values
        assert self._choice is not None
        # The residual that the next evaluation may leave.
        slack = 0.01 * largest_magnitude(rewards[self._choice])
        highest: FloatArray | None = None  # the values that accurate rounds have reached
        earlier, coarsest = self._rounds, 0.0
        while True:
            self._rounds += 1
            factored = self._chain.factor_entries if self._chain else 0
            self.work += max(model.transitions.entry_count, factored)
            number = self._rounds - earlier
            if model.may_loop or not self._compiled:
                slack = 0.0  # with discount 1, an error could close a loop that gains nothing
            values, threshold = self._evaluate(rewards, values, slack)
            earned = float(model.start @ values)
            lower = earned - (slack * self.model.longest_episode if slack else 0.0)
            accurate = values.copy() if slack <= threshold else None

            choice = self._choice.copy()
            if self._needs_warm_start(number):
                self._compiled_model.warm_start(rewards, values, choice)
                self._choice, highest = choice, None
                continue
            switches, residual = self._improve(rewards, threshold, values, choice, number)
            if switches and model.may_loop:
                if loop := self._loops.find(
                    rewards, threshold, values, choice, self._choice, self._chain_of
                ):
                    return Optimum(loop.choice, values, finished=loop.closed, loop=loop.time)
                switches = int(np.count_nonzero(choice != self._choice))

            finished = accurate is not None and not switches
            if accurate is not None and switches:
                # Each accurate round must raise a value, or it is rounding errors that switch.
                least = np.maximum(threshold, GAIN_ROUNDING * np.abs(accurate)) / 10
                if highest is None or threshold < 0.1 * coarsest:
                    highest, coarsest = None, threshold
                finished = highest is not None and not np.any(accurate > highest + least)
                highest = accurate if highest is None else np.maximum(highest, accurate)
                coarsest = max(coarsest, threshold)
            if switches and not finished:
                self._choice = choice
            enough = good_enough is not None and lower > good_enough
            if finished or enough or (self._run and self._run.stopped):
                upper = self._upper_bound(values, residual, finished)
                return Optimum(self._choice, values, earned, lower, upper, finished)
            slack = max(min(slack, 0.03 * residual) if switches else 0.0, 0.3 * threshold)

    def _evaluate(
        self, rewards: FloatArray, guess: FloatArray, slack: float
    ) -> tuple[FloatArray, float]:
        """The current choice's values, and the least gain for which a state changes its choice."""
        assert self._choice is not None
        chain, own, start = self._chain_of(self._choice), rewards[self._choice], self.model.start
        values = chain.values(own, guess, slack)
        scale = value_scale(start, values, rewards)
        resolved = largest_magnitude(values) if self._compiled and not slack else 0.0
        while scale < 0.1 * resolved:  # the rounding errors of huge values hide those that matter
            values, resolved = chain.values(own, values, SOLVE_ROUNDING * scale), scale
            scale = value_scale(start, values, rewards)
        if not self._compiled:
            return values, GAIN_ROUNDING * scale
        return values, max(GAIN_ROUNDING * scale, self._allowed(float(start @ np.abs(values))))

    def _iterate_values(self, rewards: FloatArray) -> Optimum | None:
        """None if the model mixes slowly, or its values are too uneven for one threshold."""
        assert self._choice is not None
        choice, steps = self._choice.copy(), self.model.longest_episode

        def threshold_for(largest: float, typical: float) -> float:
            return max(GAIN_ROUNDING * largest, self._allowed(typical))

        # Before the values are known, the rewards say roughly how large they will be.
        own = rewards[choice] * steps
        threshold = threshold_for(largest_magnitude(own), abs(float(own.mean())))
        found = self._compiled_model.iterate_values(rewards, threshold, self._values, choice)
        if found is None:
            return None
        (values, residual), start = found, self.model.start
        scale = value_scale(start, values, rewards)
        if threshold > 4 * threshold_for(scale, float(start @ np.abs(values))):
            return None
        if not np.array_equal(choice, self._choice):
            self._choice = choice
        earned = float(start @ values)
        lower = earned - (residual + 0.1 * threshold) * steps
        return Optimum(self._choice, values, earned, lower, earned + residual * steps)

    def _allowed(self, size: float) -> float:
        """The gain that each step may forgo, if the values at the start have this size."""
        return self._gap * size / self.model.longest_episode

    def _upper_bound(self, values: FloatArray, residual: float, finished: bool) -> float | None:
        """d.V plus the most that the Bellman residual can add up to over an episode."""
        bound = float(self.model.start @ values)
        if not self.model.may_loop:
            return bound + residual * self.model.longest_episode
        # No length bounds an episode here, so only a residual that is rounding error will do.
        return bound if finished else None

    def _first_choice(self, rewards: FloatArray) -> IntArray:
        if self.model.may_loop:
            return proper_policies.ending_choice(self.model)
        if self._compiled:
            return self._compiled_model.myopic_choice(rewards)
        return self.model.best_pairs(rewards)

    def _needs_warm_start(self, number: int) -> bool:
        """A warm start may do harm, so each leaves twice as many rounds as the one before."""
        if not self._large or self.model.may_loop or self.model.mdp.horizon is not None:
            return False
        if self._rounds == 1:
            return self.model.longest_episode >= _FAR_SIGHTED
        return number >= _USUAL_ROUNDS and number.bit_count() == 1

    def _improve(
        self,
        rewards: FloatArray,
        threshold: float,
        values: FloatArray,
        choice: IntArray,
        number: int,
    ) -> Improvement:
        if self._compiled:
            assert self._chain is not None
            # Slow progress may mean that neighbours lie far apart in the states' own order.
            flow = self._chain.flow if number > _USUAL_ROUNDS else None
            return self._compiled_model.improve(rewards, threshold, values, choice, flow)
        return improve(self.model, rewards, threshold, values, choice)

    def _chain_of(self, choice: IntArray) -> Chain:
        if self._chain is None or self._chain.rows is not choice:
            self._chain = None  # frees the old factors first
            self._chain = Chain(self.model.transitions, self.model.discount, choice, self._compiled)
        return self._chain

    def _features(self, choice: IntArray, visits: FloatArray) -> FloatArray:
        return self.model.features.rmatvec(self._on_pairs(choice, visits))

    def _on_pairs(self, choice: IntArray, visits: FloatArray) -> FloatArray:
        spread = np.zeros(self.model.pair_count)
        spread[choice] = visits
        return spread

    @property
    def _compiled(self) -> bool:
        return self._large or self.work > _UNCOMPILED_WORK

    @cached_property
    def _topological(self) -> TopologicalSolver | None:
        return TopologicalSolver.suiting(self.model) if self._large else None

    @cached_property
    def _history(self) -> ValueHistory | None:
        """Only iterative methods have a use for a guess."""
        if not self._large or self._induction or self.model.may_loop:
            return None
        return ValueHistory(self.model.largest_features, self.model.state_count)

    @cached_property
    def _loops(self) -> proper_policies.LoopFinder:
        return proper_policies.LoopFinder(self.model)

    @cached_property
    def _compiled_model(self) -> CompiledModel:
        return CompiledModel(self.model)
