"""What a certificate's vectors prove about one MDP. B, F and d are as in `mdp.model`.

Each vector leaves a residual, which is charged in full. In rationals a residual is a refusal.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal, rounded
from irl_opt.checker.intervals import Expectations
from irl_opt.checker.residuals import feature_errors, value_error
from irl_opt.checker.stated_policy import stated_policy
from irl_opt.core.tolerances import COARSEST_TIE, NEGLIGIBLE
from irl_opt.mdp import reachability
from irl_opt.mdp.model import Model
from irl_opt.mdp.scale import least_positive, smallest_by_column, tie_tolerances
from irl_opt.numerics.arithmetic import Array, BoolArray, FloatArray, Scalar, sum_by
from irl_opt.numerics.vectors import cleared, quick_rmatvec

_UNEXPLAINED = "the certificate's visits do not follow from the policy and the instance"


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


def highest_advantages(model: Model, weights: Array, values: Array, audit: Audit) -> FloatArray:
    """Fw - BV in floats, plus its rounding error."""
    sizes = np.abs(values)
    terms = model.action_values(abs(model.features) @ np.abs(weights), sizes)
    return advantages(model, weights, values) + audit.rounding * (terms + sizes[model.pair_state])


def best_return(model: Model, weights: Array, proof: Part, audit: Audit) -> Scalar | None:
    """No policy earns more than d.V, plus its expected total of the excess of Fw over BV."""
    if model.staged and proof.content == {}:
        values = model.staged.best_values(model.features @ weights, model.discount)
    else:
        values = proof.vector(model.state_count)
    if audit.exact:
        (whole,), scale = cleared(values)
        return None if advantages(model, weights, values).max() > 0 else model.start @ whole / scale
    excess = highest_advantages(model, weights, values, audit)
    own = float(model.start @ np.abs(values))
    if not own:  # the start's value is 0, so only the smallest reward can say what is small
        own = least_positive(smallest_by_column(model.features) * np.abs(weights))
    enough = NEGLIGIBLE * audit.tolerance * own if audit.sharp else np.inf
    return model.start @ values + value_error(model, excess, episode_steps(model, audit), enough)


def imbalance(model: Model, flow: Array, start: Array, audit: Audit) -> Array:
    """A bound on |B'x - start| in each state; in rationals, a positive multiple of it."""
    (flow, start), _ = cleared(flow, start)
    leaving = sum_by(model.pair_state, flow, model.state_count)
    arriving = model.transitions.rmatvec(flow) * model.discount + start
    return np.abs(leaving - arriving) + (leaving + arriving) * audit.rounding


def flow_features(
    model: Model, flow: Array, mass: Scalar, audit: Audit, claim: str
) -> Expectations:
    """F'x for a flow x >= 0 with B'x = mass * d, which earns at most mass * the best return.

    With a mass of 0 it is a loop, and so gains nothing under weights that have a best return.
    """
    residual = imbalance(model, flow, model.start * mass, audit)
    if audit.exact:
        return _exactly(model, flow, residual, claim)
    # The flow is all but that of a policy: its own, with any action where it has none.
    policy = model.policy_with(flow, model.normalise(np.ones(model.pair_count)))
    reached = reachability.reachable(
        model.transitions, model.pair_state, policy != 0, residual != 0
    )
    policy = policy * reached[model.pair_state]
    return _within_errors(model, flow, policy, residual, episode_steps(model, audit), audit)


def policy_features(
    model: Model, policy: Array, proof: Part, audit: Audit, claim: str
) -> Expectations:
    """The feature expectations of a policy, from its discounted `visits` to each state."""
    return _evaluate(model, policy, model.reached_by(policy), proof, audit, claim)


def visits_in(model: Model, policy: Array, proof: Part) -> Array:
    """The certificate's or, over a horizon, those of a forward recursion. Neither is trusted."""
    if model.staged and "visits" not in proof:
        return model.staged.visits(policy, model.start, model.discount)
    return proof["visits"].amounts(model.state_count)


def _evaluate(
    model: Model, policy: Array, reached: BoolArray, proof: Part, audit: Audit, claim: str
) -> Expectations:
    if model.may_loop and np.any(reached & model.never_ending(policy)):
        raise Refusal(claim, "the policy may never end, which discount 1 does not allow")
    visits = visits_in(model, policy, proof)
    flow = np.where(reached, visits, visits * 0)[model.pair_state] * policy
    residual = imbalance(model, flow, model.start, audit)
    if audit.exact:
        return _exactly(model, flow, residual, claim)
    steps: Any = model.longest_episode
    if model.may_loop:
        steps = _lengths(model, policy, reached, proof["lengths"], audit, claim)
    if not np.sum(residual * steps) <= audit.tolerance * max(flow.sum(), 1):
        raise Refusal(claim, _UNEXPLAINED)
    return _within_errors(model, flow, policy * reached[model.pair_state], residual, steps, audit)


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


def _exactly(model: Model, flow: Array, residual: Array, claim: str) -> Expectations:
    if np.any(residual != 0):
        raise Refusal(claim, _UNEXPLAINED)
    return Expectations.of(quick_rmatvec(model.features, flow))


def _within_errors(
    model: Model, flow: Array, policy: Array, residual: Array, steps: Any, audit: Audit
) -> Expectations:
    totals = abs(model.features).rmatvec(flow)
    slight = np.pad(audit.slight, (0, len(totals) - len(audit.slight)))
    enough = NEGLIGIBLE * audit.tolerance * np.fmax(totals, slight) if audit.sharp else None
    errors = feature_errors(model, policy, residual, steps, enough)
    return Expectations.of(model.features.rmatvec(flow), errors, totals)


def even_among_best(model: Model, weights: Array, proof: Part, audit: Audit, who: str) -> Array:
    """The policy of a simulated expert, from the best `values` and the pairs marked `best`."""
    values = proof["values"].vector(model.state_count)
    best, gains = proof["best"].amounts(model.pair_count) != 0, advantages(model, weights, values)
    ties = np.zeros(len(best), int) if audit.exact else tie_tolerances(model, weights, values)
    tied, taken = np.abs(gains) <= 2 * ties, model.reached_by(best)[model.pair_state]
    optimal = np.all(gains <= 2 * ties) and model.states_with(tied).all()
    marked = np.where(best, tied, gains * 2 < -ties)[taken].all() and model.states_with(best).all()
    if not (optimal and marked):
        raise Refusal(
            "certificate", f"the policy that it gives {who} is not best for `optimal_for`"
        )
    policy = model.normalise(audit.arithmetic.full(len(best), 1) * best.astype(int))
    if not audit.exact and _too_coarse(model, weights, ties[taken & best & (policy < 1)]):
        raise Refusal("certificate", f"rounding errors hide which actions are best for {who}")
    return policy


def _too_coarse(model: Model, weights: FloatArray, ties: FloatArray) -> bool:
    rewards = np.abs(model.features @ weights)
    if not len(ties) or not rewards.any():
        return False
    return bool(ties.max() > COARSEST_TIE * np.quantile(rewards[rewards > 0], 0.1, method="lower"))


def returned_policy(model: Model, audit: Audit) -> Expectations:
    """Check the result's `policy` and `feature_expectations`, and return what the policy earns."""
    return returned_pairs(model, audit)[0]


def returned_pairs(model: Model, audit: Audit) -> tuple[Expectations, BoolArray]:
    """As `returned_policy`, and the pairs that the policy takes in the states that it reaches."""
    policy = stated_policy(model, audit)
    reached = model.reached_by(policy)
    earned = _evaluate(model, policy, reached, audit.certificate["policy"], audit, "policy")
    audit.check("policy", True, "it is valid, and visits the states as the certificate says")
    # A total of 0 may be stated as a rounding error, which is small beside any one step.
    sizes = rounded(earned.totals) + NEGLIGIBLE * smallest_by_column(model.features)
    audit.matches(
        "feature_expectations", model.mdp.features, earned.features, audit.tolerance * sizes
    )
    return earned, (policy != 0) & reached[model.pair_state]
