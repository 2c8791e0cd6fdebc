"""What a certificate's vectors prove about one MDP. B, F and d are as in `mdp.model`.

Each vector leaves a residual, which is counted in full at every step of an episode. In rationals
a residual is a refusal.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal, rounded
from irl_opt.checker.policy import stated_policy
from irl_opt.core.numbers import Array, Scalar, sum_by
from irl_opt.core.vectors import cleared, weighed
from irl_opt.mdp.model import Model

TIE = 1e-11  # in floats, actions this close, relative to the largest value, are equally good
_UNEXPLAINED = "the certificate's visits do not follow from the policy and the instance"


@dataclass(frozen=True, eq=False)
class Earned:
    """Feature expectations, which may be wrong by what some steps in some models can earn."""

    features: Array
    strays: tuple[tuple[float, Model], ...] = ()

    def __sub__(self, other: Earned) -> Earned:
        return Earned(self.features - other.features, self.strays + other.strays)

    def times(self, factor: Scalar) -> Earned:
        strays = tuple((steps * abs(factor), model) for steps, model in self.strays)
        return Earned(self.features * factor, strays)

    def error(self, weights: Array) -> Scalar:
        """The most by which the return can be wrong, for weights no larger than these."""
        return sum(steps * largest_reward(model, np.abs(weights)) for steps, model in self.strays)

    def at_least(self, weights: Array) -> Scalar:
        return self.features @ weights - self.error(weights)

    def at_most(self, weights: Array) -> Scalar:
        return self.features @ weights + self.error(weights)


def episode_steps(model: Model, audit: Audit) -> float:
    """A bound on the discounted length of any policy's episodes."""
    if model.may_loop:
        audit.assumed = True
        return audit.assumed_steps
    return model.longest_episode


def advantages(model: Model, weights: Array, values: Array) -> Array:
    """Fw - BV; in rationals, a positive multiple of it."""
    (weights, values), _ = cleared(weights, values)
    return model.action_values(model.features @ weights, values) - values[model.pair_state]


def best_return(model: Model, weights: Array, proof: Part, audit: Audit) -> Scalar | None:
    """No policy earns more than d.V, plus the most by which Fw exceeds BV at each step."""
    values = proof.vector(model.state_count)
    excess = advantages(model, weights, values).max()
    if audit.exact:
        (whole,), scale = cleared(values)
        return None if excess > 0 else model.start @ whole / scale
    noise = audit.rounding * (2 * np.abs(values).max() + largest_reward(model, np.abs(weights)))
    return model.start @ values + np.maximum(excess + noise, 0) * episode_steps(model, audit)


def largest_reward(model: Model, sizes: Array) -> Scalar:
    """The most that one step can pay or cost, for weights of at most these sizes."""
    return (replace(model.features, values=np.abs(model.features.values)) @ sizes).max()


def imbalance(model: Model, flow: Array, start: Array, audit: Audit) -> Array:
    """A bound on |B'x - start| in each state; in rationals, a positive multiple of it."""
    (flow, start), _ = cleared(flow, start)
    leaving = sum_by(model.pair_state, flow, model.state_count)
    arriving = model.transitions.weigh_rows(flow) * model.discount + start
    return np.abs(leaving - arriving) + (leaving + arriving) * audit.rounding


def flow_features(model: Model, flow: Array, amount: Scalar, audit: Audit, claim: str) -> Earned:
    """F'x for a flow x >= 0 with B'x = amount * d, which earns at most amount * the best return.

    With an amount of 0 it is a loop, and so gains nothing under weights that have a best return.
    """
    stray = imbalance(model, flow, model.start * amount, audit)
    steps = 0 if audit.exact else episode_steps(model, audit)
    return _earned(model, flow, stray, steps, claim)


def policy_features(model: Model, policy: Array, proof: Part, audit: Audit, claim: str) -> Earned:
    """The feature expectations of a policy, from its discounted `visits` to each state."""
    visits = proof["visits"].amounts(model.state_count)
    steps: Any = 0
    if model.may_loop:
        reached = model.reached_by(policy)
        if np.any(reached & model.never_ending(policy)):
            raise Refusal(claim, "the policy may never end, which discount 1 does not allow")
        visits = np.where(reached, visits, visits * 0)
        if not audit.exact:
            steps = _lengths(model, policy, reached, proof["lengths"], audit, claim)
    elif not audit.exact:
        steps = episode_steps(model, audit)
    flow = visits[model.pair_state] * policy
    earned = _earned(model, flow, imbalance(model, flow, model.start, audit), steps, claim)
    if not all(astray <= audit.tolerance * max(visits.sum(), 1) for astray, _ in earned.strays):
        raise Refusal(claim, _UNEXPLAINED)
    return earned


def _lengths(
    model: Model, policy: Array, reached: Array, proof: Part, audit: Audit, claim: str
) -> Array:
    """If T >= 0 falls by at least m in each step, episodes last at most T / m on average."""
    lengths = proof.amounts(model.state_count) * reached
    following = sum_by(model.pair_state, policy * (model.transitions @ lengths), len(lengths))
    fall = (lengths - following)[reached].min(initial=1) - 2 * audit.rounding * lengths.max()
    if not fall > 0.5:
        raise Refusal(claim, "the certificate does not bound the length of the policy's episodes")
    audit.assumed_steps = max(audit.assumed_steps, 10 * float(lengths.max() / fall))
    return lengths / fall


def _earned(model: Model, flow: Array, stray: Array, steps: Any, claim: str) -> Earned:
    """What strays into a state stays astray for at most `steps` steps."""
    features = weighed(model.features, flow)
    if not model.arithmetic.exact:
        return Earned(features, ((float(np.sum(stray * steps)), model),))
    if np.any(stray != 0):
        raise Refusal(claim, _UNEXPLAINED)
    return Earned(features)


def even_among_best(model: Model, weights: Array, proof: Part, audit: Audit, who: str) -> Array:
    """The policy of a simulated expert, from the best `values` and the pairs marked `best`."""
    values, marks = (
        proof["values"].vector(model.state_count),
        proof["best"].amounts(model.pair_count),
    )
    gains, best = advantages(model, weights, values), marks != 0
    tie = (
        0
        if audit.exact
        else TIE * max(np.abs(values).max(), np.abs(model.features @ weights).max())
    )
    ties_marked = np.all(np.abs(gains[best]) <= 2 * tie) and np.all(gains[~best] * 2 < -tie)
    if not ties_marked or not model.states_with(best).all():
        raise Refusal(
            "certificate", f"the policy that it gives {who} is not best for `optimal_for`"
        )
    return model.normalise(audit.arithmetic.full(len(best), 1) * best.astype(int))


def returned_policy(model: Model, audit: Audit) -> Earned:
    """Check the result's `policy` and `feature_expectations`, and return what the policy earns."""
    earned = policy_features(
        model, stated_policy(model, audit), audit.certificate["policy"], audit, "policy"
    )
    audit.check("policy", True, "it is valid, and visits the states as the certificate says")
    allowed = audit.tolerance * (np.abs(rounded(earned.features)) + model.largest_features)
    audit.matches("feature_expectations", model.mdp.features, earned.features, allowed)
    return earned
