"""Kind `maxmin`, whichever method answered."""

from __future__ import annotations

from irl_opt.checker.audit import Audit, Refusal, rounded, show
from irl_opt.checker.bellman import (
    Earned,
    best_return,
    flow_features,
    returned_policy,
)
from irl_opt.checker.evidence import RewardFacts, expert_behaviour
from irl_opt.core.numbers import Array, Scalar
from irl_opt.instance.claims import reward_range
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import Model, resolve


def check_maxmin(instance: Instance, audit: Audit, baseline: Earned | None = None) -> None:
    """`baseline` replaces the instance's own, for a kind that is a special case of this one."""
    proof, facts = audit.certificate, RewardFacts.of(instance, audit)
    nothing = Earned(audit.arithmetic.full(len(instance.features), 0))
    if audit.result["status"] == "inconsistent":
        absurd = facts.least(nothing, proof["multipliers"], audit) > 0  # 0.w would exceed 0
        audit.no_optimum("inconsistent", absurd, "no reward fits the evidence")
        return
    model = resolve(instance.world, audit.arithmetic)
    if audit.result["status"] == "unbounded":
        _check_unbounded(model, facts, audit)
        return

    if baseline is None and instance.baseline is not None:
        baseline = expert_behaviour(instance.baseline, instance, proof["baseline"], audit)[0]
    baseline = baseline or nothing
    gains = returned_policy(model, audit) - baseline
    lower = facts.least(gains, proof["multipliers"], audit)
    weights, upper = None, None
    if "values" in proof:
        weights, upper = _check_weights(model, facts, baseline, audit)
    else:
        audit.notes.append("The run proved no upper bound, so its weights were not checked.")
    if "worst" in proof or weights is None:
        weights = _witness(facts, audit)

    # The policy's worst case lies between `lower` and what it earns under consistent weights.
    attained = gains.at_most(weights)
    least, most = reward_range(model, facts.lower, facts.upper)
    audit.set_scale(min(abs(lower), abs(attained)), max(-least.min(), most.max()))
    found = f"the policy's worst case is proven to lie in [{show(lower)}, {show(attained)}]"
    if show(lower, 9) == show(attained, 9):
        found = f"the policy's worst case is {show(attained, 9)}"
    audit.between("value", max(lower, attained), min(lower, attained), found)
    if not audit.checks[-1].holds and rounded(lower) <= audit.number("value") <= rounded(attained):
        audit.notes.append(
            "The value is not disproved, but the certificate does not pin it down. If the discount "
            "is very near 1 or a bound very wide, rounding error is the cause: solve with --exact, "
            "or verify with a larger tolerance."
        )
    audit.bounds(
        lower, upper, "under every consistent reward it earns", "the weights hold every policy to"
    )


def _check_weights(
    model: Model, facts: RewardFacts, baseline: Earned, audit: Audit
) -> tuple[Array, Scalar | None]:
    """The adversary's weights, and the upper bound that they give."""
    weights, proof = audit.claimed("weights", facts.features), audit.certificate
    if objection := facts.objection(weights, proof["expert_values"], audit):
        raise Refusal("weights", objection)
    audit.check("weights", True, "they are consistent with all the evidence")
    best = best_return(model, weights, proof["values"], audit)
    return weights, None if best is None else best - baseline.at_least(weights)


def _witness(facts: RewardFacts, audit: Audit) -> Array:
    """Consistent weights from the certificate, where the result's own will not serve."""
    proof = audit.certificate["worst"]
    weights = proof["weights"].vector(len(facts.features))
    if objection := facts.objection(weights, proof["expert_values"], audit):
        raise Refusal("certificate", f"its worst weights are not consistent: {objection}")
    return weights


def _check_unbounded(model: Model, facts: RewardFacts, audit: Audit) -> None:
    _witness(facts, audit)
    circling = audit.certificate["loop"].amounts(model.pair_count)
    loop = flow_features(model, circling, 0, audit, "status")
    gains = model.may_loop and facts.least(loop, audit.certificate["multipliers"], audit) > 0
    audit.no_optimum("unbounded", gains, "a loop gains for ever under every consistent reward")
